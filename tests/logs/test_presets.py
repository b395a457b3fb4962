"""Each preset reads made-up rows in its publisher's layout."""

import gzip

import pyarrow.parquet as pq
import pytest
import yaml

from leafclick.logs.datasets.dataset import Dataset, load_preset
from leafclick.logs.datasets.files import source_files
from leafclick.logs.datasets.ingest import ingest
from leafclick.logs.inference.propose import dataset_yaml, propose
from leafclick.schema import DAY, LABEL, SECOND, TIME, InputError, parse


def table(header, *rows):
    """Rows that start with the given cells, and hold 1 in every other."""
    filled = [row + ",1" * (header.count(",") - row.count(",")) for row in rows]
    return "\n".join([header, *filled]) + "\n"


def numbered(prefix, numbers):
    return ",".join(f"{prefix}{number}" for number in numbers)


def criteo(label):
    return "\t".join([label, "", *["-1"] * 12, *["00e00001"] * 25, ""]) + "\n"


KUAIRAND = (
    "user_id,video_id,date,hourmin,time_ms,is_click,is_like,is_follow,is_comment,is_forward,"
    "is_hate,long_view,play_time_ms,duration_ms,profile_stay_time,comment_stay_time,"
    "is_profile_enter,is_rand,tab"
)
FILES = {
    "kuairand": {
        "KuaiRand-Pure/data/log_standard_4_08_to_4_21_pure.csv": table(KUAIRAND, "1,1,1,1,1000,0"),
        "KuaiRand-Pure/data/log_standard_4_22_to_5_08_pure.csv": table(KUAIRAND, "1,1,1,1,2000,1"),
        "KuaiRand-Pure/data/log_random_4_22_to_5_08_pure.csv": table(KUAIRAND, "1,1,1,1,3000,1"),
        "KuaiRand-Pure/data/user_features_pure.csv": table(
            "user_id,user_active_degree,is_lowactive_period,is_live_streamer,is_video_author,"
            "follow_user_num,follow_user_num_range,fans_user_num,fans_user_num_range,"
            "friend_user_num,friend_user_num_range,register_days,register_days_range,"
            + numbered("onehot_feat", range(18)),
            "1",
        ),
        "KuaiRand-Pure/data/video_features_basic_pure.csv": table(
            "video_id,author_id,video_type,upload_dt,upload_type,visible_status,video_duration,"
            "server_width,server_height,music_id,music_type,tag",
            "1,55",
        ),
    },
    "avazu": {
        "avazu/train.gz": table(
            "id,click,hour,C1,banner_pos,site_id,site_domain,site_category,app_id,app_domain,"
            "app_category,device_id,device_ip,device_model,device_type,device_conn_type,"
            + numbered("C", range(14, 22)),
            "18000000000000000001,0,70010100,1,1,1,1,1,1,1,1,a99f214a",
            "18000000000000000002,1,70010101",
        )
    },
    "criteo": {"criteo/train.txt": criteo("0") + criteo("1")},
    "criteo_1tb": {"criteo_1tb/day_10.gz": criteo("1"), "criteo_1tb/day_2.gz": criteo("0")},
    "open_bandit": {
        "open-bandit/men.csv": table(
            ",timestamp,item_id,position,click,propensity_score,"
            f"{numbered('user_feature_', range(4))},{numbered('user-item_affinity_', range(34))}",
            "0,1970-01-01 00:00:00.5+00:00,1,1,0",
            "1,1970-01-01 00:00:01+00:00",
        ),
        "open-bandit/item_context.csv": table(
            ",item_id," + numbered("item_feature_", range(4)), "0,1,-0.5"
        ),
    },
    "taobao": {
        "taobao/raw_sample.csv": table(
            "user,time_stamp,adgroup_id,pid,nonclk,clk", "1,5,1,1_2,1,0", "2,6,1,1_2,0,1"
        ),
        "taobao/ad_feature.csv": table(
            "adgroup_id,cate_id,campaign_id,customer,brand,price", "1,1,1,1,NULL,9.5"
        ),
        "taobao/user_profile.csv": table(
            "userid,cms_segid,cms_group_id,final_gender_code,age_level,pvalue_level,"
            "shopping_level,occupation,new_user_class_level ",
            "1",
        ),
    },
}
EXPECTED = {
    "kuairand": {TIME: [SECOND, 2 * SECOND], "author_id": ["55", "55"]},
    "avazu": {TIME: [0, 3600 * SECOND], "device_id": [None, "1"]},
    "criteo": {"I1": [None, None], "I2": [-1, -1], "C1": ["00e00001"] * 2, "C26": [None, None]},
    "criteo_1tb": {TIME: [2 * DAY, 10 * DAY]},
    "open_bandit": {TIME: [SECOND // 2, SECOND], "item_feature_0": [-0.5, -0.5]},
    "taobao": {"brand": [None, None], "new_user_class_level": ["1", None]},
}


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("LEAFCLICK_DATA", str(tmp_path))
    for name, text in (file for files in FILES.values() for file in files.items()):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        content = gzip.compress(text.encode()) if name.endswith(".gz") else text.encode()
        (tmp_path / name).write_bytes(content)
    return tmp_path


@pytest.mark.parametrize("name", FILES)
def test_a_preset_reads_its_layout_from_the_data_folder_or_from_any_folder(name, data):
    preset = load_preset(name)
    assert Dataset(**preset.model_dump(mode="json")) == preset
    proposal = propose(data / next(iter(FILES[name])).split("/")[0], name)
    for dataset in (preset, Dataset(**yaml.safe_load(dataset_yaml(proposal)))):
        ingest(dataset, data / "log.parquet")
        log = pq.read_table(data / "log.parquet").to_pydict()
        assert {key: log[key] for key in EXPECTED[name]} == EXPECTED[name]
        assert log[LABEL] == [0, 1]
        assert not {"nonclk", "play_time_ms", "long_view", "is_like"} & set(log)


def test_a_side_table_that_is_not_beside_the_log_is_left_out_with_a_warning(data):
    (data / "taobao/ad_feature.csv").unlink()
    proposal = propose(data / "taobao/raw_sample.csv", "taobao")
    assert "ad_feature.csv" in proposal.warnings[0]
    assert {"brand", "occupation"} & set(proposal.dataset.columns) == {"occupation"}


def test_an_archive_beside_its_unpacked_copy_is_read_once(data):
    (data / "avazu/train").write_text("")
    assert source_files(load_preset("avazu")) == [data / "avazu/train"]


def test_a_missing_dataset_says_how_to_obtain_it(tmp_path, monkeypatch):
    monkeypatch.setenv("LEAFCLICK_DATA", str(tmp_path))
    with pytest.raises(InputError, match=r"leafclick download kuairand.*LEAFCLICK_DATA"):
        source_files(load_preset("kuairand"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lable": "y"}, "lable is not a known key"),
        ({"entities": ["n"]}, "entities: 'n' must be .* categorical"),
        ({"label": "c"}, "'c' is the label"),
        ({"time": {"column": "t", "zone": "Mars"}}, "time.zone"),
        ({"time": {"column": "t", "format": "ms"}}, "time.format.*milliseconds"),
        ({"missing": [None]}, "quote it"),
    ],
)
def test_a_wrong_dataset_file_names_its_key(change, message):
    settings = {"files": "x", "label": "y", "columns": {"c": "categorical", "n": "count"}}
    with pytest.raises(InputError, match=message):
        parse(Dataset, settings | change, "mine.yaml")


def test_the_terabyte_preset_also_reads_parquet_folders(save, ingested, tmp_path, monkeypatch):
    rows = {"label": [0, 1]} | {f"integer_feature_{k}": k for k in range(1, 14)}
    rows |= {f"categorical_feature_{k}": f"{k:08x}" for k in range(1, 27)}
    for day in (15, 16):
        save(rows, f"criteo_1tb/data/day=2015-02-{day}/part-00000.snappy.parquet")
    monkeypatch.setenv("LEAFCLICK_DATA", str(tmp_path))
    for dataset in (
        load_preset("criteo_1tb"),
        propose(tmp_path / "criteo_1tb", "criteo_1tb").dataset,
    ):
        log, summary = ingested(dataset)
        assert (log["I13"][0].as_py(), log["C26"][0].as_py()) == (13, "0000001a")
        assert [day["day"] for day in summary["by_day"]] == ["2015-02-15", "2015-02-16"]
