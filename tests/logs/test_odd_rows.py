"""Rows given to a saved model are read rightly, refused, or warned of."""

import json
import subprocess
import sys
import warnings
from enum import Enum

import pandas as pd
import pyarrow as pa
import pytest
from projects import ROOT, leafclick

from leafclick import load_model
from leafclick.logs.datasets.arrivals import Export, merge_exports, raw_exports
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.known import KnownCategories
from leafclick.logs.datasets.rows import (
    KEPT,
    labelled_batches,
    labelled_file,
    labelled_frame,
    typed_batches,
    typed_frame,
)
from leafclick.schema import InputError

COLUMNS = {"ad": "categorical", "device.os": "categorical", "tags": "multi", "bid": "numeric"}
KEYS = {"files": "x", "label": "click", "columns": COLUMNS}
FLAT = Dataset(**KEYS, common_values={"tags": ["sale", "free shipping"]})
LISTED = Dataset(**KEYS, shown="ad")
TIMED = Dataset(**KEYS, time={"column": "t"}, slate="page")
ROW = {"ad": "a", "device": {"os": "ios"}, "tags": ["sale"], "bid": 1}


def from_jsonl(rows, dataset, folder):
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return pa.concat_tables(typed_batches(folder / "rows.jsonl", dataset, []))


@pytest.mark.parametrize("tags", ["[free shipping]", "{free shipping}", "[free shipping, null]"])
def test_a_list_as_athena_writes_it_is_cut_only_at_commas(tags):
    [typed] = typed_frame([ROW | {"tags": tags}], FLAT, []).to_pylist()
    assert (typed["tags=free shipping"], typed["tags#count"]) == (1, 1)


@pytest.mark.parametrize("good_rows", [0, 2])
@pytest.mark.parametrize(
    "odd",
    [
        {"device": "{os=ios}"},
        {"device": "{'os': 'ios'}"},
        {"device": "ios"},
        {"device": ["ios"]},
        {"tags": {"list": [{"element": "sale"}]}},
        {"tags": "{list=[{element=sale}]}"},
        {"tags": [["sale"]]},
        {"tags": [{"name": "sale"}]},
        {"tags": '["sale", "ne'},
        {"bid": [1]},
    ],
    ids=str,
)
def test_a_cell_of_the_wrong_shape_is_refused(tmp_path, odd, good_rows):
    rows, [name] = [ROW] * good_rows + [ROW | odd], odd
    with pytest.raises(InputError, match=f"column '{name}"):
        typed_frame(rows, FLAT, [])
    with pytest.raises(InputError, match=f"row {len(rows)}, column '{name}"):
        from_jsonl(rows, FLAT, tmp_path)


def deep(depth):
    return {"os": deep(depth - 1)} if depth else "ios"


@pytest.mark.parametrize("name", ["ad", "device", "tags", "bid"])
@pytest.mark.parametrize(
    "value",
    [bytes(range(240, 256)), "\ud800", 10**400, deep(600), object(), 1j],
    ids=["bytes", "surrogate", "huge", "deep", "object", "complex"],
)
def test_a_value_that_no_file_could_hold_is_refused_with_its_place(name, value):
    with pytest.raises(InputError, match=f"row 2, column '{name}'"):
        typed_frame([ROW, ROW | {name: value}], FLAT, [])


def test_a_field_that_is_not_read_may_hold_anything():
    row = ROW | {"device": {"OS": "ios", "token": b"\xff", "session": object(), "more": deep(600)}}
    assert typed_frame([row], FLAT, [])["device.os"].to_pylist() == ["ios"]


def test_an_enum_is_its_value_and_a_negative_zero_is_zero():
    device = Enum("Device", {"PHONE": "phone"}, type=str)
    rows = [ROW | {"ad": ad} for ad in (device.PHONE, -0.0, "x")]
    assert typed_frame(rows, FLAT, [])["ad"].to_pylist() == ["phone", "0", "x"]


def test_a_field_may_have_a_dot_in_its_key(tmp_path):
    dataset = Dataset(**KEYS | {"columns": {"tags.http.method": "categorical"}})
    typed = from_jsonl([{"tags": {"http.method": "GET"}}], dataset, tmp_path)
    assert typed.to_pydict() == {"tags.http.method": ["GET"]}


def test_listed_items_take_their_order_unless_the_row_states_positions(tmp_path):
    stated = [{"position": 1}, {}, {"position": None}]
    rows = [ROW | {"ad": ["a", "b"]} | own for own in stated]
    for typed in (typed_frame(rows, LISTED, []), from_jsonl(rows, LISTED, tmp_path)):
        assert typed["position"].to_pylist() == [1, 1, 1, 2, 1, 2]
    rows[0]["position"] = [4, 3]
    assert typed_frame(rows, LISTED, [])["position"].to_pylist() == [4, 3, 1, 2, 1, 2]


@pytest.mark.parametrize("shown", ["ad", "items.id"])
def test_an_empty_list_of_items_gives_no_rows(tmp_path, shown):
    columns = {"items.price": "numeric", "tags": "multi"}
    dataset = Dataset(**KEYS | {"columns": columns}, shown=shown)
    rows = [ROW | {"ad": [], "items": []}]
    for form in (rows, pd.DataFrame(rows)):
        assert len(typed_frame(form, dataset, [])) == 0
    assert len(from_jsonl(rows, dataset, tmp_path)) == 0


UNDER_A_CAP = """
import resource, sys, time
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.rows import typed_frame

dataset = Dataset(files="x", label="y", columns={"tags": "multi", "q": "categorical"}, shown="ad")
many = [f"value{k}" for k in range(10_000)]
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
for row in ({"tags": many, "q": ""}, {"tags": [], "q": "x" * 200_000}):
    try:
        typed_frame([row | {"ad": many}], dataset, [])
    except ValueError as error:
        print(error)
print(len(typed_frame([{"ad": many[:1000], "tags": many, "q": ""}] * 20, dataset, [])))
"""


def test_items_times_tags_are_limited_and_below_the_limit_are_not_multiplied():
    done = subprocess.run([sys.executable, "-c", UNDER_A_CAP], capture_output=True, text=True)
    tags, text, rows = done.stdout.splitlines()
    assert "column 'tags'" in tags and "over 10,000,000, the limit" in tags
    assert "column 'q'" in text and rows == "20000"


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "parquet"])
def test_a_kept_column_is_as_it_was_written(tmp_path, end):
    notes = [" pad ", "a\rb", "a\r\nb", "a\nb", 'a, "b"', "  "]
    frame = pd.DataFrame({"bid": 1, "note": notes, "ad": notes})
    path = tmp_path / "rows"
    if end == "parquet":
        frame.to_parquet(path)
    else:
        cells = [n if n.strip() != n else '"' + n.replace('"', '""') + '"' for n in notes]
        lines = ["bid,note,ad", *(f"1,{cell},{cell}" for cell in cells)]
        path.write_bytes(end.join(lines).encode())
    dataset = Dataset(**KEYS | {"columns": {"ad": "categorical"}})
    typed = pa.concat_tables(typed_batches(path, dataset, [], keep=["note"]))
    assert typed[KEPT + "note"].to_pylist() == notes
    if end != "parquet":  # a category does not depend on the file's line ends
        assert typed["ad"].to_pylist() == ["pad", "a\nb", "a\nb", "a\nb", 'a, "b"', None]


def merged(path):
    [raw] = raw_exports([path], TIMED, by_file=False)
    export = Export(raw.name, labelled_batches(raw.batches, TIMED, [], raw.files))
    return list(merge_exports([export], TIMED).tables)


def readers(frame, path):
    return {
        "predict": lambda: list(typed_batches(path, TIMED, [])),
        "update": lambda: merged(path),
        "evaluate": lambda: list(labelled_file(path, TIMED, [])),
        "Model.update": lambda: labelled_frame(frame, TIMED, []),
    }


@pytest.fixture
def week():
    """Slates of two rows, of which half have a click."""
    rows = pd.DataFrame({"page": [n // 2 for n in range(1400)], "ad": "a", "device.os": "ios"})
    times = pd.Timestamp("2026-01-01") + pd.to_timedelta(rows["page"] * 864, "s")
    return rows.assign(t=times.astype(str), tags="a", bid=1.0, click=[1, 0, 0, 0] * 350)


@pytest.mark.parametrize(
    ("fault", "warning", "needs_labels"),
    [
        (lambda rows: rows.assign(page=rows["page"] % 100), "span more than an hour", False),
        (lambda rows: rows.assign(page=rows.index), "Every slate has one row", False),
        (lambda rows: rows.assign(ad="1.00002E+19"), "a spreadsheet rounded", False),
        (lambda rows: rows.assign(bid=None), "'bid' is missing on every row", False),
        (lambda rows: rows.replace({"2026-01-01 00:00:00": "2016-01-01"}), "long before", False),
        (lambda rows: rows.assign(click=[1, 0] * 700), "Every slate has a click", True),
        (
            lambda rows: rows.assign(click=rows["click"].mask(rows.index < 200, 0)),
            "missing on",
            True,
        ),
    ],
)
def test_later_commands_warn_of_what_inspect_does(week, save, fault, warning, needs_labels):
    with warnings.catch_warnings(action="error"):
        for read in readers(week, save(week)).values():
            read()
    for name, read in readers(fault(week), save(fault(week))).items():
        if name != "predict" or not needs_labels:
            with pytest.warns(match=warning):
                read()


def test_a_slate_id_that_two_files_of_a_folder_share_is_warned_of(week, save):
    save(week[:200], "log/monday.csv")
    path = save(week[200:400].assign(page=week["page"] % 100), "log/tuesday.csv")
    for read in (merged, lambda folder: list(labelled_file(folder, TIMED, []))):
        with pytest.warns(match="100 of 100 slates span more than an hour"):
            read(path.parent)


def test_a_title_above_the_header_is_quoted_when_scoring(week, tmp_path):
    (tmp_path / "rows.csv").write_text("Weekly export\n" + week.to_csv(index=False))
    with pytest.warns(match="not read: 'Weekly export'"):
        list(typed_batches(tmp_path / "rows.csv", TIMED, []))


SAVED = ROOT / "tests/release/format_1"


@pytest.fixture(scope="module")
def model():
    return load_model(SAVED / "model")


@pytest.fixture
def requests():
    return pd.read_csv(SAVED / "rows.csv", dtype=str)[:5].assign(click=0).to_dict("records")


@pytest.mark.parametrize("device", ["Phone", "phone.", "\uff50\uff48\uff4f\uff4e\uff45", "[phone]"])
def test_another_spelling_of_a_known_category_is_named(model, requests, device):
    with warnings.catch_warnings(action="error"):
        model.predict_proba([requests[0] | {"device": "watch"}])
    requests[1]["device"] = device
    for call in (model.predict_proba, model.predict_proba, model.update):
        with pytest.warns(match="'device', .* is new to the model, which knows 'phone'"):
            call(requests)


@pytest.mark.parametrize("device", [["phone"], {"kind": "phone"}, "{kind=phone}", '["phone"]', []])
def test_a_list_or_a_record_never_becomes_an_unseen_category(model, requests, tmp_path, device):
    requests[1]["device"] = device
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, requests)))
    [table] = typed_batches(tmp_path / "rows.jsonl", model.dataset, model.side_tables)
    calls = [
        (model.predict_proba, requests),
        (model.update, requests),
        (model.predict_typed, table),
    ]
    for call, rows in calls:
        with pytest.raises(InputError, match=r"'device'.* is a list or a record"):
            call(rows)


def test_lists_stay_categories_for_a_model_that_was_trained_on_them():
    column = pa.chunked_array([['["c"]']])
    KnownCategories(['["a", "b"]', "x"], []).check("tags", column)
    KnownCategories(["x"], looked_up=[column]).check("tags", column)
    with pytest.raises(InputError):
        KnownCategories(["[deleted]", "[18-24]"], []).check("tags", column)


def test_the_commands_print_these_warnings(requests, save, tmp_path, caplog):
    requests[1] |= {"device": "Phone", "click": 1}
    path = save(requests)
    for command, *more in (
        ("predict", "-o", tmp_path / "p"),
        ("update", "-o", tmp_path / "m"),
        ["evaluate"],
    ):
        caplog.clear()
        leafclick(command, SAVED / "model", path, *more)
        assert "which knows 'phone'" in caplog.text
