"""Each parser undoes an independent writer, on seeded random input."""

import csv
import io
import json
from datetime import UTC, datetime, timedelta, timezone
from fractions import Fraction

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leafclick.logs.io import lists
from leafclick.logs.io.batch import file_batches
from leafclick.logs.io.options import Reading, TimeColumn
from leafclick.logs.io.times import microseconds_utc
from leafclick.logs.io.values import BadValue
from leafclick.schema import InputError, microseconds

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
CELLS = st.text("ab1é,;\t\"'\\\n ", max_size=6).map(lambda cell: cell.strip(" "))
ROWS = st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6)


def read(folder, text, **reading):
    (folder / "log.csv").write_text(text, "utf-8")
    batches = file_batches(folder / "log.csv", Reading(**reading))
    rows = pa.concat_tables(batch.table for batch in batches).to_pylist()
    return [tuple(cell or "" for cell in row.values())[1:] for row in rows]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers")


@seeded
@given(ROWS, st.sampled_from(",;\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_what_the_csv_module_writes_is_read_back(folder, rows, delimiter, quoting):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting)
    writer.writerows([("key", "x", "y"), *(("k", *row) for row in rows)])
    assert read(folder, text.getvalue(), delimiter=delimiter, quoting="standard") == rows


@seeded
@given(ROWS)
def test_backslash_escapes_are_read_back(folder, rows):
    def quoted(cell):
        return '"' + cell.replace("\\", "\\\\").replace('"', '\\"') + '"'

    text = "key,x,y\n" + "".join(f"k,{quoted(x)},{quoted(y)}\n" for x, y in rows)
    assert read(folder, text, delimiter=",", quoting="backslash") == rows


@seeded
@given(st.lists(st.text('ab" ', max_size=4), min_size=1, max_size=8))
def test_stray_quotes_never_lose_a_row_in_silence(folder, cells):
    text = "key\tx\ty\n" + "".join(f"k\t{cell}\t1\n" for cell in cells)
    try:
        assert len(read(folder, text)) == len(cells)
    except InputError as error:
        assert "line" in str(error)


@seeded
@given(st.lists(st.text("ab,'\"\\[]| é😀", min_size=1, max_size=5), max_size=4))
def test_lists_written_by_json_and_python_are_read_back(items):
    cells = [json.dumps(items), json.dumps(items, ensure_ascii=False), repr(items)]
    assert lists.as_lists(pa.array(cells), "|").to_pylist() == [items] * 3


@seeded
@given(st.datetimes(datetime(1975, 1, 1), datetime(2200, 1, 1)), st.integers(-48, 56))
def test_every_spelling_of_an_instant_is_the_same_time(naive, quarters):
    moment = naive.replace(tzinfo=UTC)
    local = moment.astimezone(timezone(timedelta(minutes=15 * quarters)))
    expected = (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)
    written = [
        naive.isoformat(),
        local.isoformat(),
        f"{local:%Y-%m-%d %H:%M:%S.%f %z}",
        f"{local:%Y%m%dT%H%M%S.%f%z}",
        f"{moment:%Y-%m-%d} {moment.hour}:{moment:%M:%S.%f} UTC",
        str(expected),
    ]
    found = microseconds_utc(pa.array(written), TimeColumn(column="t", format="microseconds"))
    assert found.to_pylist() == [expected] * len(written)


@seeded
@given(st.text("0123-:TZ+. e", max_size=22), st.sampled_from(["iso", "seconds", "%d.%m.%Y"]))
def test_any_text_is_a_time_or_is_refused(text, format):
    try:
        assert microseconds_utc(pa.array([text]), TimeColumn(column="t", format=format))[0].is_valid
    except BadValue as refusal:
        assert refusal.index == 0


@seeded
@given(st.integers(0, 10**6), st.sampled_from([("s", 1), ("m", 60), ("h", 3600), ("d", 86_400)]))
def test_a_duration_is_its_number_times_its_unit(hundredths, unit):
    exact = Fraction(hundredths, 100) * unit[1] * 10**6
    assert microseconds(f"{hundredths // 100}.{hundredths % 100:02}{unit[0]}") == exact


@seeded
@given(st.text("09.-e smhd", max_size=6) | st.just("9" * 400 + "d"))
def test_any_text_is_a_duration_or_is_refused(text):
    try:
        assert 0 <= microseconds(text) < 2**62
    except InputError as error:
        assert "duration" in str(error)
