"""A log gives the same result however it was saved, or a message that names the cause."""

import csv
import gzip
import io
import json
import random
import unicodedata
from datetime import UTC, datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from leafclick.logs.datasets.ingest import ingest
from leafclick.logs.inference.propose import propose
from leafclick.logs.io import delimited
from leafclick.logs.io.batch import file_batches
from leafclick.logs.io.layout import MAX_COLUMNS, MAX_LINE, fold
from leafclick.logs.io.options import Reading
from leafclick.schema import InputError

ROWS = [
    {
        "time": datetime(2026, 1, 9, tzinfo=UTC) + timedelta(hours=3 * row),
        "user id": f"{row % 10:05d}",
        "city": ["Köln", "東京", 'Paris, "TX"', None][row % 4],
        "price": 990.25 + 1.5 * row,
        "click": int(row % 3 == 0),
    }
    for row in range(60)
]
EXPECTED = {
    "@label": [row["click"] for row in ROWS],
    "@time": [int(row["time"].timestamp()) * 10**6 for row in ROWS],
    **{fold(name): [row[name] for row in ROWS] for name in ("user id", "city", "price")},
}


def as_csv(rows=ROWS, delimiter=",", quoting=csv.QUOTE_MINIMAL, names=None, **spell):
    names = names or list(rows[0])
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator="\n")
    writer.writerow(names)
    writer.writerows([spell.get(n, lambda value: value)(row[n]) for n in names] for row in rows)
    return text.getvalue()


def read(path, tmp_path, **hints):
    ingest(propose(path, **hints).dataset, tmp_path / "log.parquet")
    return {fold(k): v for k, v in pq.read_table(tmp_path / "log.parquet").to_pydict().items()}


def raw(path):
    return pa.concat_tables(batch.table for batch in file_batches(path, Reading()))


def saved(tmp_path, content, name="clicks.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


def german(price):
    return f"{price:,}".translate(str.maketrans(",.", ".,"))


CLEAN = as_csv()
JSONL = "".join(json.dumps(row, default=str) + "\n" for row in ROWS)
FORMS = {
    "clean": CLEAN,
    "tabs": as_csv(delimiter="\t"),
    "pipes": as_csv(delimiter="|"),
    "all quoted": as_csv(quoting=csv.QUOTE_ALL),
    "json lines": JSONL,
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip json lines": gzip.compress(JSONL.encode()),
    "decimal commas": as_csv(delimiter=";", price=lambda p: str(p).replace(".", ",")),
    "points for thousands": as_csv(delimiter=";", price=german),
    "commas for thousands": as_csv(price="{:,}".format),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 7),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n  \n", 3),
    "title": "Clicks in January\n\n" + CLEAN,
    "padded title": "Clicks,,,,\nExported,today,,,\n,,,,\n" + CLEAN,
    "spaces and case in the header": " Time,User ID , CITY,Price,Click"
    + CLEAN[CLEAN.index("\n") :],
    "combining accents": unicodedata.normalize("NFD", CLEAN),
    "newest first": as_csv(ROWS[::-1]),
    "labels -1 and 1": as_csv(click=lambda y: 2 * y - 1),
    "labels true and false": as_csv(click=bool),
    "labels 1.0 and 0.0": as_csv(click=float),
    "iso with no offset": as_csv(time=lambda t: f"{t:%Y-%m-%dT%H:%M:%S}"),
    "iso with an offset": as_csv(time=lambda t: t.astimezone(timezone(timedelta(hours=-5.5)))),
    "iso with UTC": as_csv(time=lambda t: f"{t:%Y-%m-%d %H:%M:%S.%f} UTC"),
    "epoch seconds": as_csv(time=lambda t: int(t.timestamp())),
    "epoch milliseconds": as_csv(time=lambda t: int(t.timestamp()) * 1000),
    "epoch nanoseconds": as_csv(time=lambda t: int(t.timestamp()) * 10**9),
    "day first": as_csv(time=lambda t: f"{t:%d/%m/%Y %H:%M}"),
    "month first": as_csv(time=lambda t: f"{t:%m/%d/%Y %I:%M %p}"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_result(form, tmp_path):
    assert read(saved(tmp_path, FORMS[form]), tmp_path) == EXPECTED


def test_parquet_gives_the_clean_result(tmp_path):
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "clicks.parquet")
    assert read(tmp_path / "clicks.parquet", tmp_path) == EXPECTED


@pytest.mark.parametrize("content", [CLEAN, JSONL], ids=["csv", "jsonl"])
def test_a_path_may_hold_spaces_quotes_and_brackets(content, tmp_path):
    folder = tmp_path / 'Bob\'s "logs" [1]'
    folder.mkdir()
    assert (
        read(saved(folder, as_csv(ROWS[::-1]) if content is CLEAN else content), folder) == EXPECTED
    )


@pytest.mark.parametrize("pattern", ["", "day_*"])
def test_daily_files_may_order_their_columns_differently(pattern, tmp_path):
    days = tmp_path / "days"
    days.mkdir()
    saved(days, as_csv(ROWS[:30]), "day_2.csv")
    saved(days, as_csv(ROWS[30:], names=list(ROWS[0])[::-1]), "day_10.csv")
    saved(days, "", "_SUCCESS")
    assert read(days / pattern, tmp_path) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-16", "gb18030"])
def test_another_encoding_must_be_named(encoding, tmp_path):
    path = saved(tmp_path, CLEAN.encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        propose(path)
    assert read(path, tmp_path, encoding=encoding) == EXPECTED


def test_a_date_that_reads_two_ways_must_be_settled(tmp_path):
    path = saved(tmp_path, as_csv(ROWS[:20], time=lambda t: f"{t:%d/%m/%Y %H:%M}"))
    with pytest.raises(InputError, match=r"09/01/2026.*--time-format '%d/%m/%Y %H:%M' or"):
        propose(path)
    assert read(path, tmp_path, time_format="%d/%m/%Y %H:%M")["@time"] == EXPECTED["@time"][:20]


def test_a_comma_before_three_digits_must_be_settled(tmp_path):
    path = saved(tmp_path, "click;price\n1;1,234\n0;2,500\n")
    with pytest.raises(InputError, match=r"1,234.*--decimal"):
        propose(path)
    assert read(path, tmp_path, decimal=",")["price"] == [1.234, 2.5]
    assert read(path, tmp_path, decimal=".")["price"] == [1234, 2500]


FAULTS = {
    "empty": ("", "is empty"),
    "header only": ("click,a\n", "has no rows"),
    "cut in mid-line": (CLEAN[:-20], "line 61: expected 5 fields"),
    "cut in a quote": ('click,a\n1,"x"\n0,"y', "line 3: a quoted value"),
    "unclosed quote": ('click,a\n1,x\n0,"y\n1,z\n0,z\n', "line 3: a quoted value"),
    "extra field": (CLEAN + "a,b,c,d,e,f\n", "line 62: expected 5 fields, found 6"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-30], "cut short"),
    "cut json": (JSONL[:-20], "line 6.: not one whole JSON object"),
    "cut parquet": (b"PAR1" + bytes(40), "cut short"),
    "json array": ('[\n {"click": 1}]', "JSON Lines"),
    "workbook": (b"PK\x03\x04", "save it as CSV"),
    "repeated name": ("click,a,a\n1,2,3\n", "2 columns named 'a'"),
    "too many columns": (",".join(f"c{n}" for n in range(MAX_COLUMNS + 1)), "limit is 2,000"),
    "long first line": ("x" * (MAX_LINE + 1), "longer than the limit"),
    "long late line": (
        "a,b\n" + "1,2\n" * 200 + "x" * (MAX_LINE + 1),
        "line 202: a line is longer",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_file_is_named_with_its_fault(fault, tmp_path):
    content, message = FAULTS[fault]
    with pytest.raises(InputError, match=rf"clicks\.csv.*{message}"):
        propose(saved(tmp_path, content))


@pytest.mark.parametrize("block", [60, 97, 1000])
def test_rows_equal_the_csv_modules_at_any_block_size(block, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_LINE", block)
    pick = random.Random(block).choice
    cells = ["000001e2", "00000100", "x", "y", "é", 'a"b', "1,2", "two\nlines", "1,2\n3,4\n", None]
    rows = [{"a": pick(cells), "b": pick(cells)} for _ in range(500)]
    assert raw(saved(tmp_path, as_csv(rows))).to_pylist() == rows


@pytest.mark.parametrize("bad", ["2", '2,"y'])
def test_a_faulty_line_is_found_wherever_a_block_ends(bad, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_LINE", 20)
    for before in range(2, 16):
        path = saved(tmp_path, "a,b\n" + "1,x\n" * before + f"{bad}\n" + "1,x\n" * 9)
        with pytest.raises(InputError, match=f"line {before + 2}:"):
            raw(path)


def test_a_json_key_that_first_appears_late_is_kept(tmp_path):
    path = saved(tmp_path, '{"a": 1}\n' * 30_000 + '{"a": 10000169349117863715123, "b": 2}\n')
    last = raw(path)[-1:]
    assert last.to_pylist() == [{"a": "10000169349117863715123", "b": "2"}]
