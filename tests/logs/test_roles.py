"""A new role is one class and one line of `ROLES`, and then works everywhere."""

import json
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from projects import configure, run_until

from leafclick import load_model
from leafclick.features.fast_path import FastPath
from leafclick.features.keyed import KeyedRows
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.defaults import with_defaults
from leafclick.logs.datasets.roles import ROLES
from leafclick.logs.datasets.roles.role import ColumnRole
from leafclick.logs.datasets.rows import typed_frame
from leafclick.logs.datasets.sides.reading import load_side_tables
from leafclick.logs.io import cells
from leafclick.tracking.results import dataset_entity


class Word(ColumnRole):
    """A word's first letter, its length, and whether it is the log's first word."""

    tracked_as = "binary"

    def features(self):
        kinds = {"initial": "categorical", "length": "count", "is first": "numeric"}
        return {f"{self.name} {what}": kind for what, kind in kinds.items()}

    def read(self, batch):
        return batch.categories(self.name, self.dataset.read, self.missing)

    def to_features(self, column):
        [first] = self.dataset.common_values[self.name]
        numbers = [pc.utf8_length(column), pc.equal(column, first)]
        return [pc.utf8_slice_codeunits(column, 0, 1), *(n.cast("float64") for n in numbers)]

    def read_cell(self, cell):
        if (word := cells.category(cell, self.missing)) is None:
            return [None, np.nan, np.nan]
        return [word[0], len(word), word in self.dataset.common_values[self.name]]

    def lacks_defaults(self):
        return self.name not in self.dataset.common_values

    def with_defaults(self, dataset, first_rows):
        own = {self.name: (first_rows[0].as_py(),)}
        return dataset.model_copy(update={"common_values": dataset.common_values | own})


@pytest.fixture
def declared(monkeypatch, save):
    """A log in which long queries are clicked, with a title in a side table."""
    monkeypatch.setitem(ROLES, "word", Word)
    rng = np.random.default_rng(0)
    lengths = np.r_[3, rng.integers(1, 9, 1999)]
    log = {"query": ["q" * n for n in lengths], "ad": np.arange(2000) % 2 + 1}
    log["click"] = rng.random(2000) < np.where(lengths > 4, 0.8, 0.1)
    return {
        "files": [str(save(log))],
        "side_tables": [
            {"file": str(save({"ad": [1, 2], "title": ["cars", "tea"]}, "ads.csv")), "key": "ad"}
        ],
        "label": "click",
        "columns": {"query": "word", "title": "word"},
    }


ROWS = [{"query": "qqq", "ad": 2}, {"query": "qqqqqqq", "ad": 1}, {"query": None, "ad": 9}]


def test_a_new_role_has_defaults_and_is_read_from_rows_and_side_tables_on_both_paths(declared):
    dataset = with_defaults(Dataset(**declared))
    assert dataset.common_values == {"query": ("qqq",), "title": ("cars",)}
    sides = load_side_tables(dataset)
    table = typed_frame(ROWS, dataset, sides)
    assert table.to_pydict() == {
        "query initial": ["q", "q", None],
        "query length": [3, 7, None],
        "query is first": [1, 0, None],
        "title initial": ["t", "c", None],
        "title length": [3, 4, None],
        "title is first": [0, 1, None],
    }
    general = KeyedRows.of(table.append_column("@time", pa.repeat(0, 3)), dataset.meaning, 0)
    fast = FastPath(dataset, sides, 0).keyed(ROWS, now=0)
    np.testing.assert_array_equal(fast.keys, general.keys)
    np.testing.assert_array_equal(fast.numbers, general.numbers)


def test_a_role_with_no_reader_of_cells_leaves_requests_to_the_general_path(declared, monkeypatch):
    monkeypatch.delattr(Word, "read_cell")
    dataset = with_defaults(Dataset(**declared))
    assert FastPath(dataset, load_side_tables(dataset), 0).keyed(ROWS, now=0) is None


def test_an_unknown_role_is_refused_with_the_known_ones():
    with pytest.raises(
        ValueError, match=r"categorical, numeric, count, multi, timestamp, .* or ignore"
    ):
        Dataset(files="x", label="y", columns={"a": "word"})


@pytest.mark.slow
def test_a_model_learns_from_a_new_role_and_is_saved_scored_and_tracked(declared, tmp_path):
    folder = configure(tmp_path / "project", {"dataset": "words", "trees.tuning": []})
    (folder / "conf/datasets/words.yaml").write_text(json.dumps(declared))
    model = load_model(run_until(folder, "package") / "artifacts/model")
    p = model.predict_proba(ROWS)[:, 1]
    assert p[:2] == pytest.approx([0.1, 0.8], abs=0.1)
    np.testing.assert_array_equal(model.predict_proba(pa.Table.from_pylist(ROWS))[:, 1], p)
    results = SimpleNamespace(dataset="words", declared=declared, summary={"rows": 2000})
    columns = json.loads(dataset_entity(results, "0").schema)["mlflow_colspec"]
    assert columns[0] == {"name": "query", "type": "binary"}
