"""The rows that a join writes hold what was scored, in the layout of the model's own log."""

from dataclasses import replace

import pandas as pd
import pytest
from projects import leafclick
from rankers import assert_learnt, kept, serve

from leafclick import load_model
from leafclick.deployment.operations import deploy
from leafclick.logs.datasets.dataset import Dataset
from leafclick.logs.datasets.ingest import ingest
from leafclick.logs.datasets.rows import labelled_frame
from leafclick.schema import LABEL, WEIGHT
from leafclick.serving import rows as served_rows
from leafclick.stream.example import fit

pytestmark = pytest.mark.filterwarnings("ignore:The model is stale", "ignore:Some rows are older")


def test_fields_that_the_model_does_not_read_are_kept_up_to_a_limit(
    live, pages, monkeypatch, caplog
):
    monkeypatch.setattr(served_rows, "MOST_EXTRAS", 1)
    (context, candidates), spelled = pages[0], {"User ID": 5, "Page": {"tab": 1}, "click": 1}
    context = {name: value for name, value in context.items() if name != "user_id"} | spelled
    serve(
        live, [(context, candidates), (pages[1][0] | {"page": 2, "rare": 3}, candidates)], every=0
    )
    leafclick("update", live)
    row = kept(live).iloc[0]
    assert (row["user_id"], row["page"], row["click"]) == ("5", '{"tab": "1"}', 0)
    assert "rare" not in row and "such as 'rare'" in caplog.text


def test_of_two_spellings_the_one_that_was_scored_is_learnt(live, pages):
    context, candidates = pages[0]
    serve(live, [(context, [one | {"Device": [["unread"]]} for one in candidates])])
    leafclick("update", live)
    assert set(kept(live)["device"]) == {context["device"]}


def test_a_field_is_learnt_whether_a_request_has_it_flat_or_in_a_record(news, pages, tmp_path):
    model, day = news
    declared = model.dataset.model_dump() | {"simulate": None, "files": ["log"]}
    declared["columns"]["device.os"] = "categorical"
    del declared["columns"]["device"]
    day = day.assign(time=day["time"] - pd.Timedelta("1D")).rename(columns={"device": "device.os"})
    deploy(fit(Dataset(**declared), day, seed=0), live := tmp_path / "live")
    context, candidates = pages[0]
    del context["device"]
    forms = [{"device.os": "flat"}, {"device": {"os": "record"}}, {"device": '{"os": "text"}'}]
    serve(live, [(context | form, candidates[:1]) for form in forms])
    leafclick("update", live)
    assert kept(live)["device.os"].tolist() == ["flat", "record", "text"]


FLAT = {"slate": None, "position": None}
LAYOUTS = {
    "no time": {"time": None, "lag": "0s"},
    "no slates, by the day": FLAT | {"time": {"column": "time", "format": "%Y-%m-%d"}},
    "slates with no positions": {"position": None},
    "list form": {"shown": "article_id"},
    "row ids": {"row_id": ["impression"]},
    "weights and a baseline": {"weight": "w", "baseline": "p", "segments": ["country"]},
    "counts": {"impressions": "w"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_learnt_and_mixes_with_its_log(layout, news, pages, tmp_path):
    model, day = news
    declared = model.dataset.model_dump() | LAYOUTS[layout] | {"simulate": None, "files": ["log"]}
    declared["columns"].pop("position")
    dataset = Dataset(**declared)
    day = day.assign(
        impression=day.index, w=1, p=0.1, country="nz", time=day["time"] - pd.Timedelta("1D")
    )
    model = fit(dataset, day, seed=0)
    deploy(model, live := tmp_path / "live")
    if "day" in layout:  # equal rows then come in two updates
        pages = [
            (context | {"time": context["time"][:10]}, rest) for context, rest in pages[:10] * 2
        ]
    log = []
    for part in (pages[:10], pages[10:20]):
        log += serve(live, part)
        leafclick("update", live)
    log = [row | {"impression": f"i{k}", "w": 1} for k, row in enumerate(log)]
    assert_learnt(live, model, log)
    deploy(model, live)
    if dataset.time:  # and so it catches up
        assert_learnt(live, model, log)

    if dataset.shown:
        day["click"] = day["article_id"].where(day["click"] == 1).astype("Int64")
    day.to_csv(tmp_path / "log.csv", index=False)
    files = (str(tmp_path / "log.csv"), str(live / "served/rows"))
    ingest(dataset.model_copy(update={"files": files}), tmp_path / "typed.parquet")
    typed = pd.read_parquet(tmp_path / "typed.parquet")[len(day) :]
    expected = labelled_frame(log, dataset, ()).to_pandas()
    compared = [name for name in (LABEL, WEIGHT, *dataset.features) if name in expected]
    assert sorted(typed[compared].to_numpy().tolist()) == sorted(
        expected[compared].to_numpy().tolist()
    )


def test_the_rows_of_a_sampled_log_are_sampled_alike(news, pages, tmp_path):
    model, day = news
    dataset = model.dataset.model_copy(update={"negative_rate": 0.5})
    sampled = fit(dataset, day.assign(time=day["time"] - pd.Timedelta("1D")), seed=0)
    deploy(sampled, live := tmp_path / "live")
    log = pd.DataFrame(serve(live, pages))
    leafclick("update", live, "--accept")
    counts = kept(live)["click"].value_counts()
    assert counts[1] == log["click"].sum()
    assert counts[0] / (log["click"] == 0).sum() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("time", [{"column": "at"}, {"column": "on", "time_of_day": "at"}])
def test_update_takes_the_output_of_join(model, news, tmp_path, time):
    column = model.dataset.time.model_copy(update=time | {"zone": "Asia/Tokyo"})
    renamed = replace(model, dataset=model.dataset.model_copy(update={"time": column}))
    deploy(renamed, live := tmp_path / "live")
    log = news[1][:200].rename_axis("request_id").reset_index()
    log.drop(columns="click").to_csv(shown := tmp_path / "shown.csv", index=False)
    log.loc[log["click"] == 1, ["request_id", "time"]].to_csv(tmp_path / "clicks.csv", index=False)
    leafclick("join", shown, tmp_path / "clicks.csv", "-o", tmp_path / "joined.parquet")
    leafclick("update", live, tmp_path / "joined.parquet")
    deploy(replace(load_model(live), dataset=model.dataset), tmp_path / "back")
    assert_learnt(tmp_path / "back", model, log.to_dict("records"))
