"""How TrackEverything's cloud grows on a long video that revisits its scene, and what its split saves.

    python benchmarks/token_cloud.py [--weights model.pth]

Untrained weights move points at random, so without `--weights` the scene's true motion stands in for the
endpoint step's answer. Every layer still runs, and the window loop and its merges are the real ones.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import torch

from pseudotrack.networks.trackeverything.clip import CELL, prepare_clip
from pseudotrack.networks.trackeverything.network import TrackEverythingNetwork
from pseudotrack.networks.trackeverything.weights import load_network
from pseudotrack.scenes.rooms import Room
from pseudotrack.seeds import generator

PERIOD = 97.3  # frames between visits: not whole, so that no view recurs exactly
ON_A_BOX = 0.03  # metres


class TrueMotion:
    """A hook on the endpoint step: tokens on a moving box go with it, and the others stay."""

    def __init__(self, room, clip):
        self.room, self.clip, self.window_start = room, clip, 0

    def __call__(self, _, inputs, outputs):
        (tokens, views), (features, estimate, _) = inputs, outputs
        source = self.clip.to_world(tokens.source.numpy())
        born, target = self.window_start + tokens.birth.numpy(), self.window_start + len(views) - 1
        shift, dynamic = np.zeros_like(source), np.zeros(len(source), bool)
        for box in self.room.moving_boxes:
            local = np.vecmat(source - box.poses[born, :3, 3], box.poses[born, :3, :3])
            on_it = (np.abs(local) < box.half_size + ON_A_BOX).all(1)
            shift[on_it] = (local @ box.poses[target, :3, :3].T + box.poses[target, :3, 3] - source)[on_it]
            dynamic |= on_it
        xyz = tokens.source + torch.tensor(shift @ self.clip.to_caller[:3, :3] / self.clip.scale).float()
        return features, estimate._replace(xyz=xyz), torch.tensor(dynamic - 0.5)


def run(frames, size, weights, all_dynamic=False, **sizes):
    """Each window of a generated room, with the CPU seconds that it took."""
    room = Room(generator(0, "revisited room"), frames, size, period=PERIOD)
    clip = prepare_clip(room.frames, np.empty((0, 3)), room.geometry, size)
    network = load_network(weights) if weights else TrackEverythingNetwork(**sizes)
    truth = TrueMotion(room, clip)
    if not weights:
        network.endpoints.register_forward_hook(truth)
        for parameter in network.trajectories.head.shift.parameters():
            parameter.data.zero_()
    if all_dynamic:
        network.endpoints.register_forward_hook(lambda _, __, out: (*out[:2], torch.ones_like(out[2])))
    started = time.process_time()
    for window in network.requires_grad_(False)(clip):
        yield window, time.process_time() - started
        truth.window_start, started = window.frames.stop, time.process_time()


def growth(frames, size, weights):
    print("frames  cells seen  tokens  dynamic  peak MB  seconds a window")
    windows = run(frames, size, weights, width=64, backbone_layers=4, layers=1)
    for number, (window, seconds) in enumerate(windows):
        if number % 8 == 0 or window.frames.stop == frames:
            cells = window.frames.stop * size[0] * size[1] // CELL**2
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
            print(
                f"{window.frames.stop:6} {cells:11} {window.counts.merged:7} {window.counts.dynamic:8} "
                f"{peak:8} {seconds:17.2f}",
                flush=True,
            )


def saving(size, weights):
    ((split, quick),), ((whole, slow),) = (
        run(16, size, weights, all_dynamic) for all_dynamic in (False, True)
    )
    print(f"One window of the full network, with the split: {split.counts.dynamic} paths, {quick:.1f} s.")
    print(f"All dynamic: {whole.counts.dynamic} paths, {slow:.1f} s, {slow / quick:.1f} times as long.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--frames", type=int, default=1000)
    parser.add_argument("--size", type=int, nargs=2, default=(32, 64), metavar=("H", "W"))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    growth(arguments.frames, tuple(arguments.size), arguments.weights)
    saving(tuple(arguments.size), arguments.weights)
