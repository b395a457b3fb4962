"""What one server answers to good and bad requests."""

import contextlib
import json
import re
import socket
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from projects import leafclick

from leafclick.schema import InputError
from leafclick.serving import bodies
from leafclick.serving.limits import MAX_BYTES, MAX_ROWS
from leafclick.serving.protocol import MAX_HEADER_BYTES
from leafclick.serving.ranking import Ranker

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

FINITE = st.floats(allow_nan=False, allow_infinity=False)
PLAIN = st.none() | st.booleans() | st.integers(-(10**25), 10**25) | FINITE | st.text(max_size=8)
WILD = st.sampled_from([float("nan"), float("inf"), 10**400, "\ud800", "\0", "[", "1e999", 1e300])
ANYTHING = st.recursive(
    PLAIN | WILD,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=4,
)


def changed(data, row, values):
    """The row with a few of its keys left out or given other values."""
    keys = st.sampled_from([*row, "topic", "time"])
    absent = data.draw(st.sets(keys, max_size=1))
    row = {key: value for key, value in row.items() if key not in absent}
    return row | data.draw(st.dictionaries(keys, values, max_size=2))


@settings(max_examples=200)
@given(data=st.data())
def test_score_equals_predict_proba(server, news, data):
    rows = data.draw(st.lists(st.sampled_from(news.rows(60)), min_size=1, max_size=30))
    for at in data.draw(st.sets(st.integers(0, len(rows) - 1), max_size=2)):
        rows[at] = changed(data, rows[at], PLAIN)
    reply = server.post("/score", {"rows": rows})
    try:
        expected = news.model.predict_proba(rows)[:, 1].tolist()
    except InputError as error:
        assert reply.status == 400
        assert reply.json["error"] == str(error).replace("The frame", "The request")
    else:
        assert reply.json["p_click"] == expected


def test_a_large_request_gets_the_same_scores(server, news):
    rows = news.rows(3000)
    expected = news.model.predict_proba(rows)[:, 1].tolist()
    assert server.post("/score", {"rows": rows}).json["p_click"] == expected


def test_rank_returns_the_rankers_slate_and_click_knows_it(server, news):
    asked = news.to_rank(20)
    answer, slate = server.post("/rank", asked).json, Ranker(news.model).rank(**asked)
    assert [item["index"] for item in answer["items"]] == slate.indices
    assert [item["p_click"] for item in answer["items"]] == slate.p_click
    unseen = min(set(range(20)) - set(slate.indices))
    clicks = {
        "accepted": {"request_id": answer["request_id"], "index": slate.indices[0]},
        "not_shown": {"request_id": answer["request_id"], "index": unseen},
        "unknown_request": {"request_id": "made up", "index": 0},
    }
    for outcome, click in clicks.items():
        before = server.metric("clicks_total", outcome=outcome)
        assert server.post("/click", click).json == {"outcome": outcome}
        assert server.metric("clicks_total", outcome=outcome) == before + 1


def test_long_ids_keep_their_digits(server, news):
    """As floats, these two would be one slate."""
    ids, rows = [10**20 + 1, 10**20 + 2], news.rows(2)

    def scores(slates):
        sent = [row | {"slate_id": slate} for row, slate in zip(rows, slates, strict=True)]
        return server.post("/score", {"rows": sent}).json["p_click"]

    assert scores(ids) == scores("ab") != scores("aa")


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("/score", b"", "not JSON"),
        ("/score", b"rows=1", "not JSON"),
        ("/score", b"[]", "The body: should be a JSON object"),
        ("/score", b"{}", "rows: field required"),
        ("/score", b'{"rows": []}', "rows: the list is empty"),
        ("/score", b'{"rows": {"a": 1}}', "rows: should be a valid list"),
        ("/score", b'{"rows": [{}, 7]}', "rows[1]: should be a JSON object"),
        ("/score", b'{"rows": [{"a": 1,\n"bid": NaN}]}', "'bid'. Write null"),
        ("/score", b'{"rows": [{"bid": "\\ud800"}]}', "'bid'"),
        ("/score", b'{"rows": [{"bid": "\xff"}]}', "'bid'"),
        pytest.param("/score", b'{"rows": [{"bid": ' + b"[" * 10**5, "'bid'", id="deep"),
        pytest.param("/score", b'{"rows": [{"bid": ' + b"9" * 10**6 + b"}]}", "'bid'", id="long"),
        ("/rank", b'{"candidates": []}', "candidates: the list is empty"),
        ("/rank", b'{"candidates": [{}], "context": []}', "context: should be a JSON object"),
        ("/rank", b'{"candidates": [{}], "top": 0}', "top: should be greater"),
        ("/rank", b'{"candidates": [{}], "top": true}', "top: should be a valid integer"),
        ("/rank", b'{"candidates": [{}], "top_k": 4}', "'top_k' is not a field"),
        ("/click", b'{"request_id": 7, "index": 0}', "request_id: should be a valid string"),
        ("/click", b'{"request_id": "a", "index": -1}', "index: should be greater"),
        ("/click", b'{"request_id": "a", "index": 0, "time": []}', "time: should be"),
        ("/click", b'{"request_id": "a", "index": 0, "time": "noon"}', "time: 'noon'"),
    ],
)
def test_a_wrong_body_gets_a_400_that_names_the_field(server, path, body, named):
    reply = server.post(path, body)
    assert reply.status == 400 and named in reply.json["error"], reply


@pytest.mark.parametrize(
    ("column", "value"), [("position", "top"), ("position", 10**400), ("time", 1e300)], ids="abc"
)
def test_a_value_that_the_model_cannot_read_is_named(server, news, column, value):
    reply = server.post("/score", {"rows": [news.rows(1)[0] | {column: value}]})
    assert reply.status == 400 and repr(column) in reply.json["error"], reply


@settings(max_examples=300)
@given(data=st.data())
def test_every_answer_is_one_that_the_openapi_document_promises(server, news, api, data):
    """So none is a 500."""
    asked = news.to_rank(3)
    path = data.draw(st.sampled_from(["/score", "/rank", "/click"]))
    if path == "/score":
        body = {"rows": [changed(data, row, ANYTHING) for row in news.rows(2)]}
    elif path == "/rank":
        body = asked | {"context": changed(data, asked["context"], ANYTHING)}
        body["candidates"][0] = changed(data, asked["candidates"][0], ANYTHING)
    else:
        body = {"request_id": server.post("/rank", asked).json["request_id"], "index": 1}
    if path == "/click" or data.draw(st.integers(0, 3)) == 0:
        body = changed(data, body, ANYTHING)
    reply, operation = server.post(path, body), api["paths"][path]["post"]
    assert str(reply.status) in operation["responses"], server.log
    promised = operation["responses"][str(reply.status)]["content"]["application/json"]["schema"]
    getattr(bodies, promised["$ref"].rpartition("/")[2]).model_validate(reply.json)


@pytest.fixture(scope="session")
def api(server):
    return server.get("/openapi.json").json


def test_the_page_and_the_help_list_every_route(server, api):
    page, usage = server.get("/docs").text, leafclick("serve", "--help")
    assert set(api["paths"]) == {"/score", "/rank", "/click", "/ready", "/metrics"}
    for path, [method] in api["paths"].items():
        assert f"{method.upper()} {path}" in page
        assert re.search(f"{method.upper()} +{path}", usage)
    assert "items[].p_click" in page and not re.search("https?:|<script", page)


def test_a_long_body_is_refused_before_it_has_been_sent(server):
    with contextlib.closing(server.connect()) as connection:
        connection.request("POST", "/score", headers={"Content-Length": str(10**12)})
        assert connection.getresponse().status == 413


def test_a_chunked_body_is_read_up_to_the_limit_and_refused_before_its_end(server, news):
    body = json.dumps({"rows": news.rows(1)}).encode().ljust(MAX_BYTES)
    assert server.request("POST", "/score", iter([body[:9], body[9:]])).status == 200
    with contextlib.closing(server.connect()) as connection:
        connection.request("POST", "/score", headers={"Transfer-Encoding": "chunked"})
        connection.send(b"%x\r\n%s \r\n" % (MAX_BYTES + 1, body))
        assert connection.getresponse().status == 413


def test_endless_headers_are_cut_off(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(b"GET /ready HTTP/1.1\r\nCookie: ".ljust(MAX_HEADER_BYTES + 1, b"a"))
        assert connection.recv(100).startswith(b"HTTP/1.1 400")


def test_a_client_that_offers_http2_is_answered(server, news):
    as_java = {"Connection": "Upgrade, HTTP2-Settings", "HTTP2-Settings": "AAEA", "Upgrade": "h2c"}
    with contextlib.closing(server.connect()) as connection:
        for count in (1, 2):
            connection.request("POST", "/score", json.dumps({"rows": news.rows(count)}), as_java)
            assert len(json.load(connection.getresponse())["p_click"]) == count


def test_a_short_body_that_stands_for_too_much_work_is_refused(server):
    too_much = [
        ("/score", {"rows": [{}] * (MAX_ROWS + 1)}, "rows: there are over 10,000"),
        ("/rank", {"candidates": [{}] * (MAX_ROWS + 1)}, "candidates: there are over 10,000"),
        ("/score", {"rows": [{str(k): 1} for k in range(2000)]}, "distinct keys"),
        ("/rank", {"context": {"tags": ["a"] * 10_000}, "candidates": [{}] * 2000}, "context:"),
    ]
    for path, body, named in too_much:
        reply = server.post(path, body)
        assert reply.status == 413 and named in reply.json["error"]


def test_web_pages_are_refused_and_curl_is_not(server, news):
    body = {"rows": news.rows(1)}
    as_curl = {"Content-Type": "application/x-www-form-urlencoded"}
    assert server.post("/score", body, as_curl).status == 200
    assert server.post("/score", body, {"Host": f"localhost:{server.port}"}).status == 200
    from_pages = [
        {"Origin": "https://site.example", "Content-Type": "text/plain"},
        {"Origin": "null"},
        {"Host": "site.example"},
        {"Host": "localhost.site.example"},
    ]
    for headers in from_pages:
        for path in ("/click", "/rank", "/score"):
            assert server.post(path, body, headers).status == 403
        assert server.get("/metrics", headers).status == 403


def test_metrics_count_requests_and_hold_no_text_of_theirs(server, news):
    def counts():
        return np.array(
            [
                server.metric("errors_total", route="/score", status="400"),
                server.metric("request_seconds_count", route="/score"),
                server.metric("errors_total", route="other", status="404"),
            ]
        )

    before = counts()
    server.post("/score", {"rows": [news.rows(1)[0] | {"article_id": "secret"}]})
    server.post("/score", {"secret": 1})
    server.get("/secret")
    assert list(counts() - before) == [1, 2, 1]
    assert "secret" not in server.get("/metrics").text
    assert server.metric("model_version", version=server.get("/ready").json["version"]) == 1
    assert 0 < server.metric("model_age_seconds") < 3600
    behind = time.time() - news.model.as_of.timestamp()
    assert server.metric("history_age_seconds") == pytest.approx(behind, abs=60)


def test_the_metrics_have_their_disk_space_already(server):
    """A write to a hole in a mapped file kills the process if the disk is full."""
    files = [file.stat() for file in server.folder.rglob("*.db")]
    assert files and all(512 * file.st_blocks >= file.st_size for file in files)


def test_rows_that_the_side_table_lacks_are_counted(server, news):
    rows = news.rows(5) + [row | {"article_id": "unlisted"} for row in news.rows(3)]
    server.post("/score", {"rows": news.rows(1)})  # which takes the count of any refused request
    before = server.metric("missing_side_keys_total")
    server.post("/score", {"rows": rows})
    assert server.metric("missing_side_keys_total", table="articles.parquet") == before + 3


def test_a_warning_of_every_request_is_counted_and_logged_once(server, news):
    row, before = news.rows(1)[0], server.metric("warnings_total")
    for dots in range(1, 31):
        server.post("/score", {"rows": [row | {"device": row["device"] + "." * dots}]})
    assert server.metric("warnings_total") >= before + 30
    assert server.log.count("In 'device'") == 1
