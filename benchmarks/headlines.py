"""Choosing a headline on the Upworthy Research Archive, in weeks that the project was not given.

`python -m benchmarks.headlines FILE [VECTORS]`. FILE has a row for each arm of each test, with the
columns week, test_id, headline, image_id, impressions and clicks. VECTORS has the columns headline
and embedding. Both are Parquet. Without FILE, it is upworthy/headlines.parquet in LEAFCLICK_DATA.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from leafclick import load_model
from leafclick.evaluation.metrics import log_losses
from leafclick.schema import Array

HELD_BACK = 0.2  # of the weeks
FEWER_HELD_BACK = 13  # weeks, for a second cut that leaves more to learn from
RESAMPLES = 2000
NAMED = "--label clicks --impressions impressions --time week --slate test_id"


def later_scores(arms: pd.DataFrame, is_later: pd.Series) -> Array:
    """From the default model of a new project, which has only the earlier weeks."""
    with tempfile.TemporaryDirectory() as temporary:
        log, project = Path(temporary, "arms.parquet"), Path(temporary, "project")
        arms[~is_later].to_parquet(log)
        init = ["leafclick", "init", project, "--data", log, *NAMED.split()]
        subprocess.run(init, stdout=2, check=True)
        subprocess.run(["dvc", "repro", "package"], cwd=project, stdout=2, check=True)
        with warnings.catch_warnings(action="ignore"):  # the model is not updated, and says so
            return load_model(project / "artifacts/model").predict_proba(arms[is_later])[:, 1]


def click_rates(arms: pd.DataFrame, p: Array) -> tuple[pd.Series, pd.Series]:
    """For each test with several headlines, the click rate of the top-scored one and the mean of
    them all. A headline's arms are added up, and a tie counts as a random choice."""
    headlines = arms.assign(expected=p * arms["impressions"]).groupby(["test_id", "headline"])
    sums = headlines[["impressions", "clicks", "expected"]].sum()
    sums = sums[sums.groupby("test_id").transform("size") > 1]
    rates = sums["clicks"] / sums["impressions"]
    scores = (sums["expected"] / sums["impressions"]).round(12)
    is_top = scores == scores.groupby("test_id").transform("max")
    return rates[is_top].groupby("test_id").mean(), rates.groupby("test_id").mean()


def excess(ours: pd.Series, theirs: pd.Series) -> str:
    """How much higher one sum over the tests is, with a 95% interval from resampling the tests."""
    drawn = np.random.default_rng(0).integers(len(ours), size=(RESAMPLES, len(ours)))
    ratios = ours.to_numpy()[drawn].sum(axis=1) / theirs.to_numpy()[drawn].sum(axis=1)
    low, high = 100 * (np.quantile(ratios, [0.025, 0.975]) - 1)
    return f"{ours.sum() / theirs.sum() - 1:.2%} ({low:.2f} to {high:.2f})"


def compare(file: Path, vectors: Path | None = None) -> None:
    arms, rng = pd.read_parquet(file), np.random.default_rng(0)
    weeks = np.sort(arms["week"].unique())
    is_later = arms["week"] >= weeks[round((1 - HELD_BACK) * len(weeks))]
    later, plain = arms[is_later], arms.drop(columns="headline")
    logs = {"No headline": plain, "The headline": arms}
    if vectors:
        logs["The headline and its vector"] = arms.merge(pd.read_parquet(vectors), how="left")
    logs["Shuffled headlines"] = arms.assign(headline=rng.permutation(arms["headline"]))
    random = rng.normal(size=(len(arms), 384)).astype(np.float32)
    logs["Random vectors"] = plain.assign(embedding=list(random))

    print("| The log has | Clicks over a random headline | NE over that with no headline |")
    print("|---|--:|--:|")
    losses = {}
    for name, log in logs.items():
        p = later_scores(log, is_later)
        by_arm = later["impressions"] * log_losses(later["clicks"] / later["impressions"], p)
        losses[name] = by_arm.groupby(later["test_id"]).sum()
        chosen, mean = click_rates(later, p)
        cells = name, excess(chosen, mean), excess(losses[name], losses["No headline"])
        print(f"| {' | '.join(cells)} |", flush=True)
    first, last = (week.date() for week in (later["week"].min(), later["week"].max()))
    print(
        f"\nFrom {first} to {last}: {len(chosen):,} of {len(losses[name]):,} tests have a choice."
    )
    is_last = arms["week"] >= weeks[-FEWER_HELD_BACK]
    chosen, mean = click_rates(arms[is_last], later_scores(arms, is_last))
    print(f"With {FEWER_HELD_BACK} weeks held back: {excess(chosen, mean)} in {len(chosen)} tests.")


def main() -> None:
    file = Path(os.environ.get("LEAFCLICK_DATA", "data"), "upworthy/headlines.parquet")
    if file.exists():
        compare(file)
    else:
        print(f"Skipping the headlines: there is no {file}.", file=sys.stderr)


if __name__ == "__main__":
    compare(*map(Path, sys.argv[1:])) if sys.argv[1:] else main()
