from collections import Counter
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pseudotrack.configs.labelling import ClusterSettings
from pseudotrack.configs.loading import load_recipe
from pseudotrack.dataset.commit import commit
from pseudotrack.dataset.plans import WITHDRAWN, read_plan
from pseudotrack.dataset.records import read_summaries
from pseudotrack.dataset.shard import UnitContent
from pseudotrack.pipeline.executor.nodes import PoolSize, pool_size
from pseudotrack.pipeline.plan import pending_units, update_plan
from pseudotrack.pipeline.source import Catalog, Source
from pseudotrack.pipeline.versions import Version
from pseudotrack.teachers.lucas_kanade import LucasKanade
from pseudotrack.teachers.pool import check_teachers, draw_teachers, wants_gpu

RECIPE = load_recipe({"shards.videos": 2})


def inputs(versions):
    return Catalog(
        [
            Source(f"s3://b/{name}", f"s3://b/{name}", Version(version))
            for name, version in sorted(versions.items())
        ]
    )


@given(
    st.lists(st.tuples(st.dictionaries(st.sampled_from("abcde"), st.sampled_from("12")), st.integers(0, 3)))
)
def test_however_calls_are_cut_short_each_version_is_done_exactly_once(calls):
    """Each call sees other videos and finishes only some units. The last one runs to its end."""
    final = dict.fromkeys("abcde", "1")
    done = Counter()
    with TemporaryDirectory() as url:
        for versions, finished in [*calls, (final, None)]:
            committed = read_summaries(url)
            plan = update_plan(url, read_plan(url), inputs(versions), committed, RECIPE, False)
            for unit in list(pending_units(plan, inputs(versions), committed))[:finished]:
                done.update(unit.sources)
                commit(url, UnitContent(unit.number, [], dict.fromkeys(unit.withdrawn, WITHDRAWN)))
    assert set(done.values()) == {1} and done.keys() >= set(inputs(final).sources)


def test_a_driver_that_loses_the_race_to_plan_takes_up_the_winners_plan(tmp_path):
    url = str(tmp_path)
    empty = read_plan(url)
    first = update_plan(url, empty, inputs({"a": "1", "b": "1"}), {}, RECIPE, False)
    second = update_plan(url, empty, inputs({"b": "1", "c": "1"}), {}, RECIPE, False)
    assert second.entries[:2] == first.entries
    assert [(entry.source, entry.unit) for entry in second.entries[2:]] == [("s3://b/c", 1)]


@pytest.mark.parametrize("recipe", ["full", "paper"])
def test_teachers_are_drawn_uniformly(recipe):
    pool = load_recipe(recipe).teachers.parsed_pool()
    drawn = Counter(name for clip in range(1000) for name in draw_teachers(pool, 1, 0, f"clip-{clip}"))
    assert len(drawn) == 4 and all(210 < count < 290 for count in drawn.values())


def test_shares_weight_the_draw_and_no_teacher_is_drawn_twice():
    pool = load_recipe({"teachers.pool": [{"name": "a", "share": 8}, "b", "c"]}).teachers.parsed_pool()
    assert 760 < sum(draw_teachers(pool, 1, 0, str(clip)) == ["a"] for clip in range(1000)) < 840
    assert draw_teachers(pool, 3, 0, "clip") == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("nodes", "settings", "can_use_gpu", "units", "expected"),
    [
        ([{"CPU": 1}], {}, True, 99, PoolSize(1, 1, 0, 1, 1)),
        ([{"CPU": 8}], {}, True, 2, PoolSize(2, 4, 0, 1, 4)),
        ([{"CPU": 16, "GPU": 1}], {}, False, 99, PoolSize(16, 1, 0, 1, 1)),
        ([{"CPU": 8, "GPU": 2}, {"CPU": 16}], {}, True, 99, PoolSize(2, 0, 1, 12, 4)),
        ([{"CPU": 8, "GPU": 2}], {"gpus_per_actor": 0.4}, True, 99, PoolSize(4, 0, 0.4, 2, 2)),
        ([{}], {"gpus_per_actor": 1, "actors": 5}, True, 99, PoolSize(5, 0, 1, 1, 1)),
    ],
)
def test_actors_follow_the_cluster(nodes, settings, can_use_gpu, units, expected):
    assert pool_size(nodes, ClusterSettings(**settings), can_use_gpu, units) == expected


def test_a_web_address_is_the_same_video_under_a_new_signature():
    found = Catalog()
    for query in ("id=1&X-Amz-Signature=a&Expires=1", "token=b&id=1", "id=2", "AWSAccessKeyId=c&Signature=d"):
        found.add(f"https://host/get?{query}")
    first, signed_again, second, plain = (source.name for source in found.sources)
    assert first == signed_again != second != plain == "https://host/get"


@pytest.mark.parametrize(
    ("pool", "wanted"), [(["tiny"], True), (["flow_warp"], False), (["flow_warp", "tiny"], False)]
)
def test_the_default_pool_keeps_every_core_busy_on_a_machine_with_a_gpu(pool, wanted):
    assert wants_gpu(check_teachers(load_recipe({"teachers.pool": pool}).teachers)) == wanted


class LargeNetwork(LucasKanade):
    def __init__(self, device=None):
        super().__init__()


LARGE = {"name": f"{__name__}:LargeNetwork"}


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({}, False),
        ({"pool": ["tiny", "tiny"]}, True),
        ({"pool": ["flow_warp", LARGE]}, True),
        ({"pool": ["flow_warp", LARGE | {"options": {"device": "cpu"}}]}, False),
        ({"pool": ["flow_warp", LARGE], "device": "cpu"}, False),
    ],
)
def test_a_consensus_wants_a_gpu_if_its_members_would(options, wanted):
    recipe = load_recipe({"teachers.pool": [{"name": "consensus", "options": options}]})
    assert wants_gpu(check_teachers(recipe.teachers)) == wanted
