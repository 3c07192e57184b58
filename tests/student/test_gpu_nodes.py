"""What training asks of a cluster whose GPU nodes come and go. The cluster and its workers are scripted."""

from contextlib import nullcontext
from types import SimpleNamespace

from pseudotrack import load_recipe
from pseudotrack.student import ray_launch
from pseudotrack.student.run_folder import RunFolder


def test_workers_move_to_gpus_that_join_and_wait_for_them_when_they_leave(tmp_path, monkeypatch):
    nodes, asked = {"CPU": [8], "GPU": [0]}, []

    def attempt(job, folder, resources, watch):
        asked.append(resources)
        if len(asked) == 1:  # GPUs join, so the workers save and stop
            nodes["GPU"] = [2]
            return None, 0
        if len(asked) == 2:
            nodes["GPU"] = [0]
            return "The node was pre-empted.", 5
        (tmp_path / "summary.json").write_text('{"steps": 9}')
        return None, 7

    monkeypatch.setattr(ray_launch, "ray_session", lambda *_, **__: nullcontext(False))
    monkeypatch.setattr(ray_launch, "_nodes_offer", nodes.get)
    monkeypatch.setattr(ray_launch, "_attempt", attempt)
    recipe = load_recipe({"student.workers": 2})
    ray_launch.train_on_ray(SimpleNamespace(settings=recipe.student), RunFolder(tmp_path), recipe.cluster)
    assert asked == [{"CPU": 4}, {"CPU": 1, "GPU": 1}, {"CPU": 1, "GPU": 1}]
