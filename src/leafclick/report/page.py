"""One account of the results, rendered as a self-contained page and as Markdown."""

import base64
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from leafclick.report.figures import reliability_figure, study_figure

MODELS = {
    "lr": "logistic regression on the features",
    "trees": "LightGBM",
    "hybrid": "LR on the leaves, as in the paper",
    "best": "the recipe that did best on validation rows",
}


@dataclass(frozen=True)
class Results:
    dataset: str
    summary: dict[str, Any]
    split: dict[str, Any]
    metrics: dict[str, Any]
    reliability: dict[str, pd.DataFrame]
    rules: list[dict[str, Any]]
    studies: list[dict[str, Any]]

    @property
    def verdicts(self) -> list[dict[str, Any]]:
        verdicts = [verdict for study in self.studies for verdict in study["verdicts"]]
        return sorted(verdicts, key=lambda verdict: verdict["section"] or "~")

    @property
    def source(self) -> str:
        plainly = not self.summary["simulated"] or "simulated" in self.dataset
        return self.dataset if plainly else f"{self.dataset} (simulated)"


def render(results: Results) -> tuple[dict[str, str], dict[str, str]]:
    """The two documents by file name, and the figures by name."""
    figures = {"reliability": reliability_figure(results.reliability, results.source)}
    sections = []
    for study in results.studies:
        table, shown = pd.DataFrame(study["rows"]), []
        for number, spec in enumerate(study["figures"], 1):
            if svg := study_figure(table, spec, spec["data"] or results.source):
                figures[f"{study['name']}_{number}"] = svg
                shown.append(
                    {"name": f"{study['name']}_{number}", "alt": f"{spec['y']}. {spec['x']}."}
                )
        sections.append(study | {"shown": shown, "sentences": _sentences(study)})
    context = {
        "results": results,
        "models": MODELS,
        "sections": sections,
        "tally": _tally(results.verdicts),
        "headline": _headline(results.metrics),
        "warnings": results.summary["warnings"],
        "inline": {name: base64.b64encode(svg.encode()).decode() for name, svg in figures.items()},
    }
    pages = {
        "index.html": _templates(autoescape=True).get_template("index.html.j2"),
        "README.md": _templates(finalize=_markdown).get_template("README.md.j2"),
    }
    return {name: page.render(context) for name, page in pages.items()}, figures


def _templates(**escaping: Any) -> Environment:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **escaping,
    )
    templates.filters |= {"percent": percent, "measured": measured, "words": words}
    templates.filters["commas"] = "{:,}".format
    return templates


def _markdown(value: object) -> str:
    r"""Keep text from being read as markup.

    >>> print(_markdown("<b>|a_b _c_"))
    &lt;b>\|a_b \_c\_
    """
    text = re.sub(r"&(?=[\w#]+;)", "&amp;", re.sub(r"\s", " ", str(value))).replace("<", "&lt;")
    return re.sub(r"[\\`*|\[\]~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def percent(share: float) -> str:
    return f"{share:.2%}" if abs(share) < 0.1 else f"{share:.1%}"


def words(verdict: str) -> str:
    return verdict.replace("_", " ")


def measured(verdict: dict[str, Any]) -> str:
    if verdict["estimate"] is None:
        return "not measured"
    estimate, low, high = (percent(verdict[key]) for key in ("estimate", "low", "high"))
    return f"{estimate} ({low} to {high})"


def _tally(verdicts: list[dict[str, Any]]) -> str:
    counts = Counter(verdict["verdict"] for verdict in verdicts).most_common()
    listed = ", ".join(f"{count} {words(word)}" for word, count in counts)
    return f"Of {len(verdicts)} claims: {listed}." if verdicts else "No study with a claim was run."


def _headline(metrics: dict[str, Any]) -> str:
    def against(other: str) -> str:
        gap = metrics["differences"][f"best_vs_{other}"]
        side, sign = ("below", 1) if gap["gain"] >= 0 else ("above", -1)
        low, high = sorted((sign * gap["gain_low"], sign * gap["gain_high"]))
        doubt = "" if low > 0 else ", which could be chance"
        size = f"{percent(sign * gap['gain'])} {side} {other}"
        return f"{size} ({percent(low)} to {percent(high)}{doubt})"

    ne = metrics["models"]["best"]["ne"]
    return f"The saved model has NE {ne:.4f}: {against('trees')}, and {against('lr')}."


def _sentences(study: dict[str, Any]) -> list[str]:
    sentences = [
        f"{v['says'] or v['claim']}: {words(v['verdict'])}."
        + (
            f" Measured {measured(v)}, against {v['sense']} {percent(v['paper'])}."
            if v["estimate"] is not None
            else ""
        )
        + f" {v['note']}".rstrip()
        for v in study["verdicts"]
    ]
    told = {verdict["note"] for verdict in study["verdicts"]}
    for row in study["rows"]:
        if row["metric"] == "not_applicable" and row["note"] not in told:
            what = ", ".join(filter(None, (row["series"], row["variant"]))) or "this study"
            sentences.append(f"Not applicable to {what}: {row['note']}")
    return sentences + study["notes"]
