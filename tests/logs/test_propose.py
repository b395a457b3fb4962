"""What is proposed for a file that nobody has described, and how `inspect` shows it."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from omegaconf import OmegaConf
from typer.testing import CliRunner

from leafclick.cli.logs import app
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.inference.propose import dataset_yaml, propose
from leafclick.schema import InputError

N = 4000


@pytest.fixture
def log():
    random = np.random.default_rng(0)
    click = random.random(N) < 0.2
    return pd.DataFrame(
        {
            "row": np.arange(N),
            "ts": 1_767_225_600 + 90 * np.arange(N),
            "request": [f"r{n:x}" for n in random.permutation(N)],
            "userId": random.integers(0, 300, N),
            "ad_id": random.integers(0, 40, N),
            "f1": random.choice(random.integers(0, 10**7, 150), N),
            "f2": random.geometric(0.02, N) ** 2,
            "f3": np.where(random.random(N) < 0.1, np.nan, random.normal(size=N)),
            "f4": random.normal(40, 8, N).astype(int),
            "mobile": random.integers(0, 2, N),
            "version": 3,
            "click": click.astype(int),
            "f5": (~click).astype(int),
            "f6": np.where(click & (random.random(N) < 0.05), random.random(N), 0),
            "f7": random.normal(size=N) + 4 * click,
        }
    )


def saved(log, tmp_path):
    log.to_csv(tmp_path / "log.csv", index=False)
    return tmp_path / "log.csv"


def test_ids_quantities_and_useless_columns_are_told_apart(log, tmp_path):
    dataset = propose(saved(log, tmp_path)).dataset
    assert (dataset.label, dataset.time.column, dataset.time.format) == ("click", "ts", "seconds")
    assert dataset.features == {
        **dict.fromkeys(["userId", "ad_id", "f1", "mobile"], "categorical"),
        **{"f2": "count", "f3": "numeric", "f4": "numeric"},
    }
    assert (dataset.user, dataset.item) == ("userId", "ad_id")
    assert ("userId", "ad_id") in dataset.entities


def test_each_column_that_gives_the_label_away_is_named(log, tmp_path):
    warnings = propose(saved(log, tmp_path)).warnings
    assert [w.split("'")[1] for w in warnings if "label away" in w] == ["f5", "f6", "f7"]


def test_opaque_names_still_get_a_history_and_row_order_is_announced(log, tmp_path):
    opaque = log[["userId", "ad_id", "click"]].set_axis(["p", "q", "r"], axis=1)
    proposal = propose(saved(opaque, tmp_path))
    assert proposal.dataset.entities == (("p",), ("q",), ("p", "q"))
    assert (proposal.dataset.label, proposal.dataset.user, proposal.dataset.time) == (
        "r",
        "p",
        None,
    )
    assert "file order" in proposal.warnings[0]


def test_an_unclear_label_or_time_is_asked_for(log, tmp_path):
    log = log.assign(other=log["ts"] + 5).rename(columns={"click": "outcome", "ts": "one"})
    path = saved(log, tmp_path)
    with pytest.raises(InputError, match=r"--label.*'mobile', 'outcome', 'f5'"):
        propose(path)
    with pytest.raises(InputError, match=r"--time.*'one', 'other'"):
        propose(path, label="outcome")
    assert propose(path, label="Outcome", time="one").dataset.columns["other"] == "ignore"
    assert propose(path, label="outcome", time="none").dataset.time is None


def test_text_among_numbers_is_never_passed_over_in_silence(log, tmp_path):
    log = log.astype({"f3": object, "f4": object})
    log.loc[5, ["f3", "f4"]] = ["12 kg", "?"]
    proposal = propose(saved(log, tmp_path))
    assert proposal.dataset.missing_in == {"f4": ("?",)}
    assert all(value in " ".join(proposal.warnings) for value in ("'12 kg'", "'?'"))


def test_a_file_with_no_header_keeps_its_first_row(log, tmp_path):
    log[["click", "f4"]].to_csv(tmp_path / "log.csv", index=False, header=False)
    result = CliRunner().invoke(app, ["inspect", str(tmp_path / "log.csv"), "--json"])
    assert json.loads(result.stdout)["rows"] == N


ODD_NAMES = ['a"b; drop table x', "[/bold]<script>", "=1+1", "no", "1e3", "${x}", "é: #\n\x1b[2J"]


@pytest.fixture
def odd(log, tmp_path):
    columns = dict.fromkeys(ODD_NAMES, log["ad_id"])
    return saved(log[["click", "ts"]].assign(**columns), tmp_path)


def test_the_dataset_file_reads_back_as_proposed(odd):
    proposal = propose(odd)
    text = dataset_yaml(proposal)
    assert list(proposal.dataset.columns) == ODD_NAMES
    assert Dataset(**yaml.safe_load(text)) == proposal.dataset
    assert OmegaConf.to_container(OmegaConf.create(text), resolve=False) == yaml.safe_load(text)


def test_inspect_prints_names_as_text(odd):
    shown = CliRunner().invoke(app, ["inspect", str(odd)], env={"COLUMNS": "200"}).stdout
    assert "[/bold]<script>" in shown
    assert "\x1b[2J" not in shown


def test_inspect_counts_as_pandas_does(log, tmp_path):
    log["tags"] = [[1, row % 3] for row in range(N)]
    log.to_parquet(tmp_path / "log.parquet")
    result = CliRunner().invoke(app, ["inspect", str(tmp_path / "log.parquet"), "--json"])
    found = json.loads(result.stdout)
    assert (found["rows"], found["clicks"], found["days"]) == (N, log["click"].sum(), 5)
    log["tags"] = log["tags"].map(tuple)
    assert {name: (c["distinct"], c["missing"]) for name, c in found["columns"].items()} == {
        name: (log[name].nunique(), log[name].isna().sum()) for name in log
    }
