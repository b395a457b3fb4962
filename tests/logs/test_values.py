"""Values that would be misread in silence."""

import numpy as np
import pandas as pd
import pytest

from leafclick.logs.datasets.dataset import load_dataset
from leafclick.logs.datasets.rows import typed_frame
from leafclick.logs.inference.propose import propose
from leafclick.schema import SECOND, TIME, InputError

N = 3000
START = 1_767_225_600  # 2026-01-01


@pytest.fixture
def log():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "time": START + 288 * np.arange(N),
            "ad_id": random.integers(0, 40, N),
            "click": (random.random(N) < 0.2).astype(int),
        }
    )


def test_a_flag_is_one_value_however_it_is_spelled_and_a_letter_is_not(log, save):
    rows = log.assign(new=list("tff") * 1000, sex=list("fm") * 1500, code=list("0ft1x") * 600)
    dataset = propose(save(rows)).dataset
    spelled = ["t", "true", True, "Y", 1, "f", "FALSE", "no"]
    typed = typed_frame(rows[:8].assign(new=spelled), dataset, [])
    assert typed["new"].to_pylist() == list("11111000")
    assert typed["code"][:5].to_pylist() == list("0ft1x") and typed["sex"][0].as_py() == "f"


def test_ids_that_a_spreadsheet_rounded_are_named(log, save):
    proposal = propose(save(log.assign(who=[f"1.0000{k % 7}E+19" for k in range(N)])))
    assert any("'who'" in w and "spreadsheet" in w for w in proposal.warnings)


def test_a_missing_value_matches_as_the_dataset_file_writes_it(tmp_path):
    (tmp_path / "conf/datasets").mkdir(parents=True)
    (tmp_path / "conf/datasets/mine.yaml").write_text(
        "{files: x, label: y, columns: {zip: categorical}, missing: 1.10,\n"
        " missing_in: {zip: [00000, 010, 1e3, 12:30, -1]}}"
    )
    dataset = load_dataset("mine", tmp_path)
    zips = ["00000", "010", "1e3", "12:30", "-1", "1.10", "0", "8", "1.1"]
    typed = typed_frame(pd.DataFrame({"zip": zips}), dataset, [])
    assert typed["zip"].to_pylist() == [None] * 6 + zips[6:]


@pytest.mark.parametrize("wrong", [[7], range(0, 3000, 10), range(5, 3000)])
def test_seconds_among_milliseconds_are_refused_with_a_row_of_each(log, save, wrong):
    log["time"] *= 1000
    log.loc[wrong, "time"] //= 1000
    with pytest.raises(InputError) as refusal:
        propose(save(log))
    examples = [log["time"][wrong[0]], log["time"].drop(wrong).iloc[0]]
    assert all(f"'{example}'" in str(refusal.value) for example in examples)


def test_stray_dates_are_named_with_their_remedy(log, save, ingested):
    assert "dated" not in str(propose(save(log)).warnings)
    log.loc[[5, 6, 7], "time"] = 4_070_908_800
    proposal = propose(save(log))
    [warning] = [w for w in proposal.warnings if "dated" in w]
    assert all(
        text in warning for text in ("3 rows", "2099-01-01", "row 6", "last_day to 2026-01-10")
    )


def test_a_day_without_its_clicks_is_named_and_can_be_left_out(log, save, ingested):
    assert "skip_days" not in str(propose(save(log)).warnings)
    log.loc[900:1180, "click"] = 0
    assert "set time.skip_days to [2026-01-04]" in str(propose(save(log)).warnings)
    time = {"column": "time", "skip_days": ["2026-01-04"]}
    _, summary = ingested(save(log), label="click", columns={"ad_id": "categorical"}, time=time)
    assert (summary["rows"], summary["outside_dates"]) == (N - 300, 300)
    assert "skip_days" not in str(summary["warnings"])


def test_one_huge_number_changes_no_role(log, save):
    random = np.random.default_rng(1)
    numbers = {
        "f1": random.normal(40, 8, N).astype(int),
        "f2": random.geometric(0.02, N) ** 2,
        "f3": random.choice(random.integers(0, 10**7, 150), N),
        "age": random.integers(18, 25, N),
        "bid": random.random(N).round(2),
    }
    rows = log.assign(**numbers).astype(object)
    roles = propose(save(rows)).dataset.columns
    rows.loc[9, list(numbers)] = 2**63 - 1
    assert propose(save(rows)).dataset.columns == roles


def test_ids_with_a_point_keep_every_digit(log, save, ingested):
    ids = [f"{1026454 + k % 50}.42711125{k % 50:02}" for k in range(N)]
    dataset = propose(save(log.assign(user_pseudo_id=ids))).dataset
    assert dataset.user == "user_pseudo_id"
    assert ingested(dataset)[0]["user_pseudo_id"].to_pylist() == ids


@pytest.mark.parametrize(
    "columns",
    [
        {"time": "%Y%m%dT%H%M%S"},
        {"time": "%Y-%m-%d %-H:%M:%S"},
        {"date": "%Y-%m-%d", "time": "%H:%M:%S"},
        {"day": "%Y%m%d", "at": "%-I:%M:%S %p"},
    ],
)
def test_times_may_be_compact_unpadded_or_in_two_columns(log, save, ingested, columns):
    local = pd.to_datetime(log["time"], unit="s", utc=True).dt.tz_convert("Asia/Kolkata")
    rows = log.drop(columns="time").assign(**{n: local.dt.strftime(f) for n, f in columns.items()})
    typed, _ = ingested(propose(save(rows), zone="Asia/Kolkata").dataset)
    assert typed.column_names[1:] == [TIME, "ad_id"]
    assert typed[TIME].to_pylist() == (log["time"] * SECOND).tolist()


def test_a_lag_of_zero_is_questioned_when_users_return_within_seconds(log, save):
    rows = log.assign(user_id=np.arange(N) // 5 % 300)
    assert "lag" not in str(propose(save(rows)).warnings)
    rows["time"] = START + 10 * np.arange(N)
    assert "--lag" in str(propose(save(rows)).warnings)
    assert "--lag" not in str(propose(save(rows), lag="0s").warnings)


def test_pairs_of_user_session_item_and_category_are_proposed(log, save):
    session = np.arange(N) // 15
    rows = log.assign(session_id=session, user_id=session % 50, category=log["ad_id"] % 5)
    pairs = [set(entity) for entity in propose(save(rows)).dataset.entities if len(entity) == 2]
    assert pairs == [{"user_id", "ad_id"}, {"session_id", "ad_id"}, {"user_id", "category"}]
