import numpy as np
import pytest
import torch

from pseudotrack import load_tracker
from pseudotrack.networks.alltracker.blocks import SpaceBlock, TimeBlock
from pseudotrack.networks.layers import compile_parts
from pseudotrack.networks.tapir.matching import Matcher
from pseudotrack.networks.tapir.mixer import Mixer
from pseudotrack.networks.tapnext.model import TapNextConfig, TapNextNetwork
from tests.networks.cotracker.debug import debug_checkpoint


def test_other_lengths_and_numbers_of_points_need_no_new_graph_and_give_the_eager_tracks(tmp_path):
    weights, options = (
        debug_checkpoint("cotracker3_offline", tmp_path),
        {"iterations": 1, "precision": "float32"},
    )
    eager, compiled = (
        load_tracker("cotracker3_offline", weights, resolution=(72, 88), compile=switch, **options)
        for switch in (False, True)
    )
    rng, graphs = np.random.default_rng(0), []

    def counting(graph, _):
        graphs.append(graph)
        return graph.forward

    def check(frames, points):
        inputs = (
            rng.integers(256, size=(frames, 40, 56, 3), dtype=np.uint8),
            rng.integers(frames, size=(points, 3)),
        )
        np.testing.assert_allclose(compiled.track(*inputs).xy, eager.track(*inputs).xy, atol=1e-3)
        return len(graphs)

    with torch.compiler.set_stance(force_backend=counting), torch._dynamo.error_on_graph_break(True):
        # Sizes that are equal in the first call are taken to stay so, and no map has a side of 6.
        counts = [check(frames, points) for frames, points in [(6, 3), (7, 9), (10, 2), (13, 30)]]
    assert 0 < counts[0] == counts[-1] < torch._dynamo.config.recompile_limit


@pytest.mark.parametrize(
    ("build", "shapes"),
    [
        pytest.param(lambda: Mixer(8, 8, 16, 1), [(2, 5, 8)], id="TAPIR's mixer"),
        pytest.param(lambda: Matcher(20), [(2, 6, 6, 8), (3, 8)], id="TAPIR's matcher"),
        pytest.param(
            lambda: torch.nn.Sequential(TimeBlock(16), SpaceBlock(16)), [(3, 4, 5, 16)], id="AllTracker"
        ),
        pytest.param(
            lambda: TapNextNetwork(TapNextConfig(16, 2, 1)), [(1, 5, 16, 24, 3), (1, 2, 3)], id="TAPNext"
        ),
    ],
)
@torch.no_grad()
def test_parts_compile_without_a_graph_break_and_give_the_same(build, shapes):
    torch.manual_seed(0)
    network, inputs = build(), [torch.rand(shape) for shape in shapes]
    expected = network(*inputs)
    compile_parts(network)
    with torch.compiler.set_stance(force_backend="eager"), torch._dynamo.error_on_graph_break(True):
        found = network(*inputs)
    torch.testing.assert_close(*(getattr(each, "extras", each) for each in (found, expected)))
