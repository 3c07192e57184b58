import numpy as np
import torch

from pseudotrack import load_tracker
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

    with torch.compiler.set_stance(force_backend=counting):
        counts = [check(frames, points) for frames, points in [(5, 3), (7, 9), (10, 2), (13, 30)]]
    assert 0 < counts[0] == counts[-1] < torch._dynamo.config.recompile_limit
