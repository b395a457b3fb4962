"""A log in list form, with a planted column and a random one, from raw rows to the page."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml
from pages import assert_page_stands_alone, text_of
from projects import configure, leafclick, read, run_stages, run_until
from scipy.special import expit, logit

from leafclick import load_model

SLATES, SIZE, ITEMS, USERS = 5000, 4, 150, 100
HOSTILE = "=<b>gold</b>"
PLANTED = {HOSTILE: 1.2, "silver": 0.0, "bronze": -1.2}
QUICK = {"normalizations": ["standard"], "trees.tuning": [], "study.names": []}


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    hours = np.sort(rng.uniform(0, 240, SLATES))
    users, plans = rng.integers(USERS, size=SLATES), rng.choice(list(PLANTED), SLATES)
    items = np.array([rng.choice(ITEMS, SIZE, replace=False) for _ in range(SLATES)])
    prices, on_sale = rng.uniform(1, 9, items.shape).round(2), rng.random(SLATES) < 0.5
    of_slate = pd.Series(plans).map(PLANTED).to_numpy() + 0.5 * on_sale + 0.3 * np.sin(hours / 3.82)
    of_slate += rng.normal(0, 0.6, USERS)[users]
    log_odds = of_slate[:, None] + rng.normal(0, 0.5, ITEMS)[items] - 0.25 * prices
    clicked = rng.random(items.shape) < expit(log_odds - 0.2 * np.arange(SIZE))
    return pd.DataFrame(
        {
            "at": pd.Timestamp("2024-03-04") + pd.to_timedelta(hours.round(3), "h"),
            "user": users,
            "base": plans,
            "tags": [["new", "sale" if sale else str(k % 5)] for k, sale in enumerate(on_sale)],
            "price": prices.tolist(),
            "noise": rng.integers(2000, size=items.shape).tolist(),
            "items": items.tolist(),
            "clicked": [row[mask].tolist() for row, mask in zip(items, clicked, strict=True)],
        }
    )


@pytest.fixture(scope="module")
def folder(log, tmp_path_factory):
    folder = configure(tmp_path_factory.mktemp("columns"), QUICK)
    log[:-100].to_parquet(folder / "log.parquet")
    roles = dict.fromkeys(["user", "base", "noise"], "categorical")
    dataset = {
        "files": [str(folder / "log.parquet")],
        "label": "clicked",
        "shown": "items",
        "time": {"column": "at"},
        "columns": roles | {"tags": "multi", "price": "numeric"},
        "entities": ["user", "items"],
        "user": "user",
    }
    (folder / "conf/datasets/simulated.yaml").write_text(yaml.safe_dump(dataset))
    run_stages(run_until(folder, "evaluate"), "first_report", "report")
    return folder


def test_the_planted_column_is_first_and_the_random_one_last(folder, log):
    columns = ["at", "user", "base", "tags", "price", "noise", "items", "position"]
    explained = load_model(folder / "artifacts/model").explain(log[-100:])
    assert sorted(explained) == sorted([*columns, "slate", "base_"])
    by_hand = explained[columns].abs().mean().sort_values(ascending=False).index
    in_report = pd.read_csv(folder / "reports/columns.csv").query("column != 'slate'")["column"]
    for ranking in (list(by_hand), list(in_report)):
        assert (ranking[0], ranking[-1]) == ("base", "noise")


def test_slates_in_list_form_add_up_through_the_command(folder, log, tmp_path):
    log[-100:].drop(columns="clicked").to_parquet(tmp_path / "rows.parquet")
    model = folder / "artifacts/model"
    for command in ("predict", "explain"):
        leafclick(command, model, tmp_path / "rows.parquet", "-o", tmp_path / f"{command}.csv")
    explained, scores = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("explain", "predict"))
    assert len(explained) == 100 * SIZE
    np.testing.assert_allclose(explained.sum(axis=1), logit(scores["p_click"]), atol=1e-6)
    # A standing in the slate counts toward the column that it compares. Every slate has one size.
    assert explained["slate"].std() < 0.1 * explained["items"].std()


def test_each_direction_is_the_planted_one(folder):
    said = pd.read_csv(folder / "reports/columns.csv").set_index("column")["direction"]
    assert re.match(f"Clicks are likeliest for “{HOSTILE}” .* least likely for “bronze”", said.base)
    assert said.price.startswith("Clicks fall as price goes up")
    assert said.position.startswith("Clicks fall as position goes up")
    assert said.user.startswith("Users with a higher past click rate click more")
    assert said["items"].startswith("Items with a higher past click rate get more clicks")
    assert said.tags.startswith("Clicks are likeliest for “tags has sale”")


def test_a_categorys_click_rates_are_those_of_its_test_rows(folder, log):
    first = read(folder / "artifacts/columns.json")["ranked"][0]
    test = log[read(folder / "reports/split.json")["test_start"] // SIZE : -100]
    rates = (test["clicked"].map(len) / SIZE).groupby(test["base"]).mean()
    for group in first["pattern"]["groups"]:
        assert group["observed"] == pytest.approx(rates[group["label"]])
        assert group["rate"] == pytest.approx(rates[group["label"]], abs=0.04)


@pytest.mark.parametrize("page", ["index.html", "models.html"])
def test_the_page_names_the_leaders_though_no_study_ran(folder, page):
    html = (folder / "reports" / page).read_text()
    first, second, third = pd.read_csv(folder / "reports/columns.csv")["column"][:3]
    text = text_of(html)
    assert f"The columns that matter most are {first}, {second} and {third}" in text
    assert "not causes" in text and HOSTILE in text and HOSTILE not in html
    assert all(f'alt="Click rate by {name}"' in html for name in (first, second, third))
    assert_page_stands_alone(folder)
