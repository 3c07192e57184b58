"""A user's own teacher, which misbehaves when told to."""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

from pseudotrack import TrackerInfo
from pseudotrack.teachers.easy_clip import SIZE, easy_clip
from pseudotrack.teachers.weights import OfficialWeights


class Drifting:
    """Moves every point one pixel a frame. Each file `orders/WHAT.N` is obeyed once, `orders/WHAT` always."""

    info = TrackerInfo("A research licence", commercial_use=False)

    def __init__(self, orders=None, weights=None, device=None):
        self.orders = orders and Path(orders)
        self.speed = float(Path(weights).read_text()) if weights else 1.0

    def track(self, frames, queries):
        xy = queries[:, 1:] + self.speed * (np.arange(len(frames))[:, None] - queries[:, 0])[..., None]
        if self.orders:
            self._misbehave(xy)
        return self.info.rule.tracks(xy, np.ones(xy.shape[:2]))

    def _misbehave(self, xy):
        ray = sys.modules.get("ray")
        if ray and ray.is_initialized():
            (self.orders / f"seen-on-{ray.get_runtime_context().get_node_id()}-by-{os.getpid()}").touch()
        while (self.orders / "wait").exists():
            time.sleep(0.05)
        if self._told("die"):
            os.kill(os.getpid(), signal.SIGKILL)
        if self._told("raise"):
            raise RuntimeError("no kernel image is available")
        if self._told("nan"):
            xy[:] = np.nan
        if xy.shape[1] > 4 and self._told("little-memory"):
            raise RuntimeError("CUDA out of memory")

    def _told(self, what):
        for order in self.orders.glob(f"{what}.*"):
            order.unlink(missing_ok=True)
            return True
        return (self.orders / what).exists()


class Official(Drifting):
    """Stands for a teacher on released weights. It knows the easy clip's answer, unless told not to."""

    official_weights = OfficialWeights("hf://never/fetched/weights.pt")

    def track(self, frames, queries):
        if frames.shape[1:3] != SIZE:
            return super().track(frames, queries)
        (self.orders / f"checked-by-{os.getpid()}").touch()
        xy = easy_clip().xy + 10 * self._told("useless")
        return self.info.rule.tracks(xy, np.ones(xy.shape[:2]))
