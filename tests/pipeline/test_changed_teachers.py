"""A dataset holds what it says it holds, and none of its teachers' secrets."""

import json
import sys
from pathlib import Path

import pytest

import pseudotrack
from pseudotrack.errors import UsageError
from tests.pipeline.footage import SMALL, sliding_video

OWN = """
from pseudotrack import TrackerInfo
from tests.pipeline.own_teachers import Drifting

class Own(Drifting):  # {comment}
    info = TrackerInfo("MIT", commercial_use={free})

    def __init__(self, api_key=None, model=None):
        self.orders, self.speed, self.key = None, {speed}, api_key

    def track(self, frames, queries):
        if self.key == "refused-key":
            raise PermissionError(f"{{self.key}} is not valid")
        return super().track(frames, queries)
"""

pytestmark = pytest.mark.usefixtures("without_ray")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("v").mkdir()
    yield
    sys.modules.pop("own", None)


def label(teacher, add=True, **settings):
    if add:
        sliding_video(f"v/{len(list(Path('v').iterdir()))}.mp4")
    return pseudotrack.label("v", "ds", SMALL | {"clips.per_video": 1, "teachers.pool": [teacher]} | settings)


def own(free=True, speed=1, comment="", **options):
    Path("own.py").write_text(OWN.format(free=free, speed=speed, comment=comment))
    sys.modules.pop("own", None)
    return {"name": "own", "tracker": "own:Own", "options": options}


def edit_description(change):
    description = json.loads(Path("ds/dataset.json").read_text())
    change(description)
    Path("ds/dataset.json").write_text(json.dumps(description))


def test_other_code_or_another_licence_is_refused_or_gets_its_own_name():
    label(own())
    assert label(own(comment="a new comment"))["teachers"] == ["own"]
    with pytest.raises(UsageError, match=r"own: code\).*accept_changes"):
        label(own(speed=2))
    with pytest.raises(UsageError, match="commercial_use"):
        label(own(free=False), add=False)
    status = label(own(free=False), add=False, **{"teachers.accept_changes": True})
    assert status["non_commercial"] == ["own@2"] and "non-commercial" in Path("ds/README.md").read_text()
    label(own(free=False))
    taught = [name for sample in pseudotrack.open_dataset("ds") for name in sample.labels]
    assert taught == ["own", "own", "own@2", "own@2"]


def test_other_weights_inside_a_consensus_are_refused():
    member = {"name": "tests.pipeline.own_teachers:Drifting", "weights": "speed.txt"}
    consensus = {"name": "consensus", "options": {"pool": [member]}}
    Path("speed.txt").write_text("1")
    label(consensus)
    Path("speed.txt").write_text("2")
    with pytest.raises(UsageError, match="weights or code inside"):
        label(consensus)


def test_new_bundled_weights_matter_only_when_there_is_more_to_label():
    label("lucas_kanade")
    edit_description(lambda stored: stored["teachers"]["lucas_kanade"].update(weights_sha256="of a release"))
    assert label("lucas_kanade", add=False)["clips_added"] == 0
    with pytest.raises(UsageError, match="another release"):
        label("lucas_kanade")
    status = label("lucas_kanade", add=False, **{"teachers.accept_changes": True})
    assert (status["clips"], status["teachers"]) == (2, ["lucas_kanade", "lucas_kanade@2"])


def test_a_setting_that_the_stored_recipe_lacks_had_its_default():
    label("lucas_kanade")
    edit_description(lambda stored: stored["recipe"]["queries"].pop("sampler"))
    assert label("lucas_kanade", add=False)["complete"]
    with pytest.raises(UsageError, match=r"queries\.sampler: sift -> uniform"):
        label("lucas_kanade", **{"queries.sampler": "uniform"})


def test_a_key_is_never_stored_and_may_change_while_other_options_may_not():
    label(own(api_key="first-key", model="private-name"))
    (failure,) = label(own(api_key="refused-key", model="private-name"))["skipped"]
    assert "(hidden) is not valid" in failure["reason"]
    stored = b"".join(file.read_bytes() for file in Path("ds").rglob("*.*"))
    assert b"-key" not in stored and b"private-name" not in stored
    with pytest.raises(UsageError, match="model="):
        label(own(api_key="first-key", model="another"))


def test_a_dataset_begun_with_the_earlier_defaults_goes_on_with_them():
    def as_0_2_0_wrote_it(description):
        del description["recipe"]["queries"]["keyframes"]

    label("lucas_kanade", **{"queries.moving_share": 0.25})
    with pytest.raises(UsageError, match="moving_share"):
        label("lucas_kanade")
    edit_description(as_0_2_0_wrote_it)
    assert label("lucas_kanade", add=False)["clips"] == 2
