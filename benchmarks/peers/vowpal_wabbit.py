"""Vowpal Wabbit's online logistic regression, which learns each label when a refresh would."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import log_loss
from vowpalwabbit import Workspace

from benchmarks.peers.problem import Log, search

FIXED = "--loss_function logistic --link logistic -b 22 --quiet"
# u is the user, i the item, and c every other column.
GRID = {
    "rule": [
        *(f"-l {rate}" for rate in (0.1, 0.03, 0.3, 1)),
        *(f"--ftrl --ftrl_alpha {rate} --ftrl_beta 1" for rate in (0.03, 0.1, 0.3)),
        "--coin",
    ],
    "pairs": ["", "-q ui", "-q uc -q ic", "-q cc"],
    "bins": ["", "--ignore b"],
}
BINS = 16


def predict(log: Log) -> tuple[np.ndarray, dict]:
    """One pass scores the validation rows and then the test rows. Only the former choose."""
    validation = len(log.y[log.split.validation])
    with tempfile.TemporaryDirectory() as temporary:
        rows, cache, scores = (Path(temporary, name) for name in ("rows", "cache", "scores"))
        asked = _write_stream(log, rows)

        def fit(settings: dict) -> tuple[float, np.ndarray]:
            files = ["-d", str(rows), "--cache_file", str(cache), "-p", str(scores)]
            Workspace(arg_list=" ".join([FIXED, *settings.values()]).split() + files).finish()
            p = np.loadtxt(scores)[asked].clip(1e-6, 1 - 1e-6)  # it prints six decimals
            return log_loss(log.y[log.split.validation], p[:validation]), p[validation:]

        best = search(fit, GRID)
    return best.result, best.settings


def _write_stream(log: Log, path: Path) -> np.ndarray:
    """A row appears without its label when it is served, and with it once that is known.
    Returns which lines are of the first kind."""
    lines, known, asked, learnt = _lines(log), _known_rows(log), [], 0
    with path.open("w") as file:
        for row in range(log.split.validation_start, len(lines)):
            due = range(learnt, known[row])
            file.writelines(f"{2 * log.y[k] - 1} {lines[k]}\n" for k in due)
            file.write(f"{lines[row]}\n")
            asked += [False] * len(due) + [True]
            learnt += len(due)
    return np.array(asked)


def _known_rows(log: Log) -> np.ndarray:
    """For each row, how many rows the model has learnt by then. Like any other model, it starts
    the validation and the test rows having learnt all that precede them."""
    known = np.searchsorted(log.times, log.cutoffs)
    for part in (log.split.validation, log.split.test):
        known[part] = np.maximum(known[part], part.start)
    return known


def _lines(log: Log) -> list[str]:
    """A number enters both as its quantile bin and as a standardized logarithm."""
    spaces: dict[str, list] = {name: [] for name in "uicb"}
    for k, (name, column) in enumerate(log.x.items()):
        if name in log.categorical:
            space = {log.user: "u", log.item: "i"}.get(name, "c")
            spaces[space].append([f"f{k}_{code}" for code in column.cat.codes])
        elif len(seen := column[log.split.train].dropna()):
            edges = np.unique(np.quantile(seen, np.arange(1, BINS) / BINS))
            bins = np.where(column.isna(), -1, np.searchsorted(edges, column))
            spaces["b"].append([f"f{k}_{code}" for code in bins])
            mean, spread = np.arcsinh(seen).mean(), np.arcsinh(seen).std() or 1
            scaled = ((np.arcsinh(column) - mean) / spread).fillna(0)
            spaces["c"].append([f"f{k}:{value:.3f}" for value in scaled])
    cells = [
        part for name, columns in spaces.items() for part in ([f"|{name}"] * len(log.y), *columns)
    ]
    return [" ".join(row) for row in zip(*cells, strict=True)]
