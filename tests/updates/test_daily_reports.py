"""A report with a row for each ad and day, whose counts grow as the day is exported again."""

import numpy as np
import pandas as pd
import pytest
import yaml
from projects import SMALL, edit, leafclick, run_until

from leafclick import load_model


def report(days, ads=40):
    rng = np.random.default_rng(0)
    rows = pd.MultiIndex.from_product(
        [pd.date_range("2025-03-20", periods=days).strftime("%F"), range(ads)], names=["day", "ad"]
    ).to_frame(index=False)
    shown = rng.integers(500, 1500, len(rows))
    clicks = rng.binomial(shown, 0.02 + rows["ad"] / 1000)
    tags = np.array(["[a, b]", "[b]", "[a, c]"])[rows["ad"] % 3]
    return rows.assign(ad="ad" + rows["ad"].astype(str), tags=tags, shown=shown, clicks=clicks)


@pytest.mark.slow
def test_a_day_of_the_training_log_can_be_sent_again_with_its_final_counts(tmp_path, write, caplog):
    final = report(days=16)
    trained_on = final[: 14 * 40].copy()
    trained_on.loc[13 * 40 :, ["shown", "clicks"]] //= 2  # exported at noon
    options = "--label clicks --impressions shown --time day --zone Europe/Berlin"
    options += " --row-id day --row-id ad"
    leafclick("init", tmp_path / "project", "--data", write(trained_on), *options.split())
    project = tmp_path / "project"
    name = yaml.safe_load((project / "params.yaml").read_text())["dataset"]
    assert yaml.safe_load((project / f"conf/datasets/{name}.yaml").read_text())["row_id"] == [
        "day",
        "ad",
    ]
    edit(project / "params.yaml", SMALL | {"serving.refresh": "1d", "best.recipes": ["lr"]})
    leafclick(
        "deploy", run_until(project, "package") / "artifacts/model", live := tmp_path / "live"
    )

    caplog.clear()
    leafclick("update", live, write(final[13 * 40 : 15 * 40]))
    final[15 * 40 :].assign(day=lambda rows: pd.to_datetime(rows["day"])).to_parquet(
        tmp_path / "last.parquet"
    )
    leafclick("update", live, tmp_path / "last.parquet")
    assert "warning" not in caplog.text
    with pytest.raises(ValueError, match="40 rows that the model has seen"):
        leafclick("update", live, write(final[15 * 40 :]))
    model = load_model(live)
    column = [feature.name for feature in model.featurizer.features].index("ad: impressions")
    counted = model.features(final[:40].assign(day="2025-04-05"))[:, column]
    assert counted.tolist() == final.groupby("ad", sort=False)["shown"].sum().tolist()
