"""The page in a real browser, if one is installed."""

import json
import os
import shutil
import subprocess

import pytest

from leafclick.report.blocks import Paragraph, Section, Verdict, documents

CLICK = """<script>
document.querySelector(".claim a").click();
const open = document.querySelector("#study details").open;
parent.postMessage(`open: ${open}, scrolled: ${scrollY > 0}`, "*");
</script>"""
# As MLflow shows an HTML artifact.
FRAME = """<iframe sandbox="allow-scripts"></iframe><script>
onmessage = (message) => document.body.append(message.data);
const page = new Blob([%s], {type: "text/html"});
document.querySelector("iframe").src = URL.createObjectURL(page);
</script>"""
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.mark.slow
def test_links_work_in_a_sandboxed_frame(tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH; `apt-get install chromium` adds it")
    opening = [Verdict("replicated", "A claim", "", link="study"), *[Paragraph("Text.")] * 50]
    study = Section("study", "Why?", [Paragraph("Because."), Paragraph("See.")], is_study=True)
    page = documents("Title", opening, [study])["index.html"] + CLICK
    (tmp_path / "frame.html").write_text(FRAME % json.dumps(page).replace("</", "<\\/"))
    options = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", *OFFLINE]
    options += [f"--user-data-dir={tmp_path / 'profile'}", "--virtual-time-budget=5000"]
    options += ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [chromium, *options, "--dump-dom", (tmp_path / "frame.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert "open: true, scrolled: true" in shown
