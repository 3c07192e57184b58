"""What the recipes spend on getting one training sample's frames and queries from a video."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
import torch

from benchmarks.work import Work
from pseudotrack import load_recipe, load_tracker
from pseudotrack.dataset.encoding import decode_sample, encode_sample
from pseudotrack.media.writing import write_video
from pseudotrack.pipeline.catalog import catalog
from pseudotrack.pipeline.prepare import prepare_video

TEACHERS = ("cotracker3_offline", "cotracker3_online", "cotracker2", "tapir")
# The published run sees 15,000 x 32 samples of 10,000 videos, from each of which `paper` labels four clips.
VISITS = 15_000 * 32 / (10_000 * 4)
_SOURCE_FRAMES, _SOURCE_SIZE = 250, (1280, 720)


def data_seconds(work: Work) -> tuple[float, float]:
    """Processor seconds for the official recipe and for ours, given ten seconds of 720p."""
    cv2.setNumThreads(1)
    back_and_forth = np.concatenate([work.scene.frames, work.scene.frames[::-1]])
    frames = (back_and_forth[number % len(back_and_forth)] for number in range(_SOURCE_FRAMES))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "source.mp4"
        write_video(path, (cv2.resize(frame, _SOURCE_SIZE) for frame in frames), 25)
        return _official(path, work), _ours(path, work)


def _official(path: Path, work: Work) -> float:
    """Its loader decodes the whole video, with a torchvision function that did this through PyAV."""
    from cotracker.models.core.model_utils import get_sift_sampled_pts

    started = time.process_time()
    with av.open(path) as container:
        video = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
    clip = torch.from_numpy(video[: work.frames, : work.size[0], : work.size[1]]).permute(0, 3, 1, 2).float()
    get_sift_sampled_pts(clip[None], work.points, work.frames, work.size)
    return time.process_time() - started


def _ours(path: Path, work: Work) -> float:
    """A clip is cut and stored once, and decoded at every visit."""
    (height, width), teacher = work.size, load_tracker("lucas_kanade")
    clips = {"frames": work.frames, "min_frames": work.frames, "height": height, "width": width}
    settings = [f"clips.{key}={value}" for key, value in clips.items()]
    recipe = load_recipe("paper", [*settings, f"queries.count={work.points}", "queries.too_few=top_up"])
    started = time.process_time()
    samples = prepare_video(catalog(path).sources[0], recipe).samples
    cutting = (time.process_time() - started) / len(samples)
    # The teachers are timed apart. These labels only give the sample its size.
    sample = replace(samples[0], labels={"tapir": teacher.track(samples[0].frames, samples[0].queries)})
    started = time.process_time()
    stored = encode_sample(sample, recipe)
    storing = time.process_time() - started
    decode_sample(stored.data, sample.key, {"tapir": teacher.info})
    return (cutting + storing) / VISITS + time.process_time() - started - storing
