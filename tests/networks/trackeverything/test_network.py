"""The window loop, on a narrow network that calls every token static and leaves it where it is."""

import numpy as np
import torch

from pseudotrack.geometry import Geometry
from pseudotrack.networks.trackeverything.clip import prepare_clip
from pseudotrack.networks.trackeverything.network import Settings, TrackEverythingNetwork

FRAMES = np.random.default_rng(0).integers(256, size=(16, 32, 32, 3), dtype=np.uint8)


def windows(**settings):
    """Over a wall, from a camera that moves between two places."""
    torch.manual_seed(0)
    network = TrackEverythingNetwork(Settings(window=4, **settings), width=64, backbone_layers=4, layers=1)
    network.requires_grad_(False).endpoints.dynamic_logit.bias.fill_(-100)
    for parameter in network.endpoints.head.shift.parameters():
        parameter.zero_()
    extrinsics = np.tile(np.eye(4), (16, 1, 1))
    extrinsics[:, 0, 3] = np.arange(16) // 4 % 2 * 5
    geometry = Geometry(np.ones((16, 32, 32)), [[30, 0, 16], [0, 30, 16], [0, 0, 1]], extrinsics)
    return list(network(prepare_clip(FRAMES, np.empty((0, 3)), geometry, (32, 32))))


def test_the_cloud_grows_with_the_scene_and_not_with_the_frames():
    assert [window.counts.merged for window in windows()] == [64, 128, 128, 128]


def test_a_network_trained_without_memory_starts_each_window_afresh():
    assert [window.counts[::2] for window in windows(keeps_memory=False)] == [(0, 64)] * 4


def test_centred_colours_are_those_of_an_image_with_twice_the_contrast():
    encoder = TrackEverythingNetwork(width=64, backbone_layers=4, layers=1).encoder.requires_grad_(False)
    bright = torch.as_tensor(FRAMES[:1] | 128)
    expected = encoder((2 * bright.long() - 255).byte())
    encoder.centre_colours = True
    torch.testing.assert_close(encoder(bright), expected, atol=1e-4, rtol=0)
