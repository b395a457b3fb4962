import contextlib
import re

import pytest
import yaml
from dvc.repo import Repo
from hypothesis import given, settings
from hypothesis import strategies as st
from projects import ROOT, contents, edit, leafclick, read, run_until, unpack_release

from leafclick import config
from leafclick.migration.changes import KEEPS_RESULTS, base_file
from leafclick.migration.merge import merge, overlay
from leafclick.migration.rewrite import rewrite
from leafclick.schema import InputError


@pytest.fixture(params=[1, 2], ids="format {}".format)
def format(request):
    return request.param


@pytest.fixture
def old(tmp_path, format):
    with contextlib.chdir(unpack_release("project", tmp_path, format)):
        yield tmp_path


def values(path):
    return yaml.safe_load(path.read_text())


def replace(path, before, after):
    assert before in path.read_text()
    path.write_text(path.read_text().replace(before, after, 1))


def leaves(mapping, prefix=""):
    for name, value in mapping.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


@pytest.mark.slow
def test_an_old_project_asks_for_the_upgrade_and_then_keeps_its_results(old, format):
    released = read(old / "reports/metrics.json")["models"]
    with pytest.raises(InputError, match="Run `leafclick upgrade`"):
        run_until(old, "check")
    leafclick("upgrade")
    now = read(run_until(old, "evaluate") / "reports/metrics.json")["models"]
    for model, metrics in released.items():
        if format == 2:  # its intervals were over whole days, however few
            metrics = {k: v for k, v in metrics.items() if not k.endswith(("_low", "_high"))}
        assert {name: now[model][name] for name in metrics} == pytest.approx(metrics, rel=1e-6)


def test_every_line_of_the_settings_stays_and_every_new_key_arrives(old, format):
    before, dataset = (
        (old / name).read_text() for name in ("params.yaml", "conf/datasets/clicks.yaml")
    )
    printed = leafclick("upgrade")
    after = (old / "params.yaml").read_text().splitlines()
    assert [line for line in before.splitlines() if line not in after] == before.splitlines()[:1]
    assert "+format: 3" in printed and "To check" not in printed
    settings, defaults = (dict(leaves(values(root / "params.yaml"))) for root in (old, ROOT))
    kept = dict(pair for lacking in range(format, 3) for pair in leaves(KEEPS_RESULTS[lacking]))
    changes = {key for key in defaults if key.startswith(("best.trees.", "study.trees."))}
    assert settings.keys() >= defaults.keys() - changes >= kept.keys()
    assert all(settings[key] == value for key, value in kept.items())
    assert (old / "conf/datasets/clicks.yaml").read_text() == dataset
    for path in [ROOT / "dvc.yaml", ROOT / "stage.sh", *ROOT.glob("conf/studies/*")]:
        assert (old / path.relative_to(ROOT)).read_text() == path.read_text()


@pytest.mark.parametrize("style", ["as written", "in blocks"])
def test_format_2_gains_no_setting_that_could_change_its_results(tmp_path, style):
    params = unpack_release("project", tmp_path, 2) / "params.yaml"
    if style == "in blocks":  # as `dvc exp run` may leave it
        params.write_text(yaml.safe_dump(values(params), sort_keys=False))
    before = dict(leaves(values(params)))
    with contextlib.chdir(tmp_path):
        assert "To check" not in leafclick("upgrade")
    added = dict(leaves(KEEPS_RESULTS[2])) | {"format": 3, "serving.lateness": "6h"}
    assert dict(leaves(values(params))) == before | added


def test_a_key_that_the_new_file_has_within_braces_is_written_in_a_block():
    text = rewrite({"a": {"b": 1, "c": 2}}, "a:\n  b: 1\n", "a: {b: 1, c: 2}\n", "a: {b: 1}\n")
    assert text == "a:\n  b: 1\n  c: 2\n"


def test_a_dry_run_and_a_second_run_change_nothing(old):
    before = contents(old)
    assert "+format: 3" in leafclick("upgrade", "--dry-run")
    assert contents(old) == before
    leafclick("upgrade")
    after = contents(old)
    assert "up to date" in leafclick("upgrade")
    (old / "params.yaml").write_bytes(before["params.yaml"])  # as if killed before the last write
    leafclick("upgrade")
    assert contents(old) == after


def test_own_stages_dependencies_and_comments_survive_even_when_dvc_reformats_the_file(old):
    replace(
        old / "dvc.yaml", "    params: [split]", "      - notes.txt  # ours\n    params: [split]"
    )
    replace(old / "dvc.yaml", "  features:\n", "  # Slow on Mondays.\n  features:\n")
    with Repo.init(no_scm=True, force=True) as repo:
        repo.stage.add(name="ship", deps=["artifacts/model"], cmd="echo shipped")
    own = values(old / "dvc.yaml")["stages"]["ship"]
    assert "To check" not in leafclick("upgrade")
    expected = values(ROOT / "dvc.yaml")
    expected["stages"]["ship"] = own
    expected["stages"]["split"]["deps"].append("notes.txt")
    assert values(old / "dvc.yaml") == expected
    assert {"# ours", "# Slow on Mondays."} <= set(
        re.findall("#.*", (old / "dvc.yaml").read_text())
    )


def test_an_edited_study_keeps_the_edit_and_a_deleted_one_stays_deleted(old):
    edit(old / "conf/studies/structure.yaml", {"question": "Ours?"})
    (old / "conf/studies/outage.yaml").unlink()
    leafclick("upgrade")
    expected = values(ROOT / "conf/studies/structure.yaml") | {"question": "Ours?"}
    assert values(old / "conf/studies/structure.yaml") == expected
    assert not (old / "conf/studies/outage.yaml").exists()


def test_where_both_sides_changed_the_users_value_stays_and_is_named(old):
    edit(old / "dvc.yaml", {"stages.evaluate.deps": "${my_inputs}"})
    assert "Your version of stages.evaluate.deps stays" in leafclick("upgrade")
    assert values(old / "dvc.yaml")["stages"]["evaluate"]["deps"] == "${my_inputs}"


def test_a_layout_that_cannot_be_kept_leaves_a_copy(old):
    text = "# Ours.\n" + yaml.safe_dump(values(old / "params.yaml"), default_flow_style=True)
    (old / "params.yaml").write_text(text)
    assert "params.yaml.before-upgrade" in leafclick("upgrade")
    assert (old / "params.yaml.before-upgrade").read_text() == text
    assert config.load().values["trees"].items() >= yaml.safe_load(text)["trees"].items()


def test_a_file_that_cannot_be_read_stops_the_upgrade_before_any_change(old):
    (old / "dvc.yaml").write_text("stages: [")
    before = contents(old)
    with pytest.raises(InputError, match=r"dvc\.yaml cannot be read"):
        leafclick("upgrade")
    assert contents(old) == before


SETTINGS = st.recursive(
    st.integers(0, 2) | st.lists(st.sampled_from(["x", "y # z"]), unique=True),
    lambda inner: st.dictionaries(st.sampled_from("abc"), inner, min_size=1),
    max_leaves=6,
).map(lambda value: {"top": value, "last": 0})


@settings(max_examples=60)
@given(SETTINGS, SETTINGS, SETTINGS, st.sampled_from([2, 4]))
def test_the_rewritten_text_holds_the_merged_values_and_every_comment(base, new, user, indent):
    lines = yaml.safe_dump(user, indent=indent).splitlines()
    text = "".join(f"{line}  # note {k}.\n" for k, line in enumerate(lines) if "#" not in line)
    merged, _ = merge(base, new, yaml.safe_load(text))
    written = rewrite(merged, text, yaml.safe_dump(new), yaml.safe_dump(base))
    assert yaml.safe_load(written) == merged
    assert all(note in written for note in re.findall(r"# note \d+\.", text))


def test_the_base_of_the_merge_is_what_the_release_wrote(old, format):
    params = base_file(format, "params.yaml")
    for path in params.parent.rglob("*.base"):
        if path != params:
            assert (old / path.relative_to(params.parent).with_suffix("")).read_text() == (
                path.read_text()
            )
    ours = values(old / "params.yaml")
    assert overlay(values(params), ours) == ours
