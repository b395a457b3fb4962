import pytest
from projects import configure, edit, run_until


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"trees.depth": 3}, "trees.depth is not a known key"),
        ({"sampel": 1}, "sampel is not a known key"),
        ({"sampling.negative_rate": 0}, "sampling.negative_rate"),
        ({"trees.max_trees": 0}, "trees.max_trees"),
        ({"trees.is_unbalance": True}, "is_unbalance.*sampling.negative_rate"),
        ({"trees.tuning": [{"scale_pos_weight": 9}]}, "scale_pos_weight.*sampling.negative_rate"),
        ({"study.trees": {"patience": 0}}, "study.trees.*patience"),
        ({"features.windows": ["soon"]}, "features.windows"),
        ({"study.names": ["typo"]}, "conf/studies/typo.yaml"),
        ({"dataset": "typo"}, "conf/datasets/typo.yaml"),
        ({"dataset": "kuairand"}, "leafclick download kuairand"),
        ({"format": 4}, "Upgrade leafclick"),
    ],
)
def test_a_wrong_setting_stops_the_first_stage(tmp_path, change, message):
    edit(configure(tmp_path) / "params.yaml", change)
    with pytest.raises(ValueError, match=message):
        run_until(tmp_path, "check")
