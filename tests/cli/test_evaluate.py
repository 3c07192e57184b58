import json

import pytest

from pseudotrack.cli.common import tracker_options
from pseudotrack.errors import UsageError
from tests.evaluation.footage import save_with_arrays, sliding


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("annotated")
    for seed in range(6):
        save_with_arrays(sliding(seed=seed), folder / f"slide_{seed}")
    return folder


def test_json_has_the_scores_and_a_tracker_ties_with_itself(cli, data):
    result = json.loads(cli("evaluate", "lucas_kanade", "lucas_kanade", "--data", data, "--json").stdout)
    scores = result["trackers"]["lucas_kanade"]
    assert scores["delta_avg"] > 95 and scores["aj"] > 85 and scores["oa"] > 90
    assert scores["delta_occluded"] is None and len(scores["videos"]) == 6
    assert result["comparisons"][0]["aj"] == {
        "difference": 0,
        "low": 0,
        "high": 0,
        "videos": 6,
        "verdict": "tie",
    }


def test_the_summary_has_a_row_per_video_and_says_when_they_are_too_few(cli, data):
    text = cli(
        "evaluate", "lucas_kanade", "flow_warp", "--data", data / "slide_[01].*", "--mode", "strided"
    ).stdout
    assert text.count("slide_0") == 2 and "slide_2" not in text
    assert "flow_warp minus lucas_kanade" in text and "only to these videos" in text


def test_an_option_reaches_the_tracker(cli, data):
    result = cli("evaluate", "flow_warp", "--data", data, "--option", "resolution=[8, 8]", status=2)
    assert "resolution" in result.stderr and not result.stdout


def test_options_and_weights_go_to_one_tracker_or_to_all():
    chosen = tracker_options(["a", "b"], ["b=s3://x/y=1.pth"], ["iterations=6", "a:support_points=false"])
    assert chosen == {
        "a": {"iterations": 6, "support_points": False},
        "b": {"iterations": 6, "weights": "s3://x/y=1.pth"},
    }


def test_values_are_read_as_they_were_meant():
    chosen = tracker_options(["a"], [], ["scale=5e-1", "resolution=[8, 9]", "weights=7", "run=2020-13-45"])
    assert chosen["a"] == {"scale": 0.5, "resolution": [8, 9], "weights": "7", "run": "2020-13-45"}


@pytest.mark.parametrize(
    ("weights", "options"), [(["w.pth"], []), ([], ["iterations"]), ([], ["c:size=1"]), ([], ["size=[1"])]
)
def test_unclear_options_are_refused(weights, options):
    with pytest.raises(UsageError):
        tracker_options(["a", "b"], weights, options)
