"""What is tried on a worker. Each function gives the fields of one row of the result, or raises. No Ray."""

import copy
import math
import platform
import socket
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import cv2
import torch

from pseudotrack import storage
from pseudotrack.configs.recipe import Recipe
from pseudotrack.configs.student import StudentSettings
from pseudotrack.errors import PseudotrackError
from pseudotrack.networks.base import StudentNetwork
from pseudotrack.networks.precision import choose_device, choose_dtype
from pseudotrack.networks.student_file import StudentCard
from pseudotrack.pipeline.prepare import prepare_video
from pseudotrack.pipeline.source import Source
from pseudotrack.seeds import generator
from pseudotrack.student.data.loader import collate
from pseudotrack.student.data.synthetic import generated_example
from pseudotrack.student.data.transforms import Viewer
from pseudotrack.student.distributed import Ranks
from pseudotrack.student.learner import Learner
from pseudotrack.teachers.easy_clip import FRAMES, grade
from pseudotrack.teachers.pool import CheckedTeacher
from pseudotrack.teachers.student import LiveStudent

Result = TypeVar("Result")
Row = dict[str, Any]

_MAX_CPU_FRAMES = 4  # a whole step of a large student would take a CPU many minutes
_MAX_STEPS = 12  # float16 skips a few while it finds its loss scale


def try_teacher(teacher: CheckedTeacher, device: str) -> Row:
    tracker = teacher.load(device)
    where = torch.device(getattr(tracker, "device", device))
    seconds, found = _timed(lambda: grade(tracker), where)
    row = _hardware(where, getattr(tracker, "dtype", None))
    return row | {"error": found.error, "speed": f"{FRAMES / seconds:.3g} frames/s", "problem": found.problem}


def try_student(
    network: StudentNetwork, card: StudentCard, settings: StudentSettings, device: str, is_trained: bool
) -> Row:
    """It tracks the easy clip, unless its weights are random, and takes a step on generated scenes."""
    where = choose_device(device)
    dtype, row = choose_dtype(settings.precision, where), Row()
    if is_trained:
        tracker = LiveStudent(copy.deepcopy(network).frozen(where, dtype, False), card)
        tracker.dtype = dtype
        row = vars(grade(tracker))
        del tracker
    frames = min(settings.frames, _MAX_CPU_FRAMES) if where.type == "cpu" else settings.frames
    settings = replace(settings, frames=frames, min_frames=frames, accumulation=1)
    size = Viewer(settings, network.spec).window(card.resolution)
    batch = collate(
        [generated_example(generator(0, "check", n), settings, size) for n in range(settings.batch_size)]
    )
    learner = Learner(network, settings, Ranks(where), settings.hold_visibility)

    def step() -> bool:
        learner.accumulate([batch], last=True)
        return math.isfinite(learner.update(0))

    for _ in range(_MAX_STEPS if dtype == torch.float16 else 1):
        seconds, is_finite = _timed(step, where)
        if is_finite:
            break
    else:
        row = row | {"problem": row.get("problem") or "the gradient of its step is not finite"}
    recomputed = ", recomputing activations" if network.checkpointing else ""
    shape = f"{len(batch)} x {frames} frames of {size[0]} x {size[1]}"
    return _hardware(where, dtype) | row | {"speed": f"{seconds:.3g} s a step of {shape}{recomputed}"}


def try_storage(question: str, answer: str) -> Row:
    """Read the driver's file, and publish one as a job does."""
    if not storage.info(question):
        raise PseudotrackError(f"the node {socket.gethostname()} does not see what the driver wrote there")
    seconds, _ = _timed(lambda: storage.publish(answer, storage.read_bytes(question)))
    if storage.publish(answer, b"again"):
        raise PseudotrackError("the store replaced a file that it was told only to create")
    return {"speed": f"{seconds:.2g} s to read and write"}


def try_video(source: Source, recipe: Recipe) -> Row:
    seconds, _ = _timed(lambda: prepare_video(source, recipe))
    return {"speed": f"{seconds:.2g} s to cut its clips"}


def versions() -> dict[str, str]:
    found = {
        "pseudotrack": version("pseudotrack"),
        "python": platform.python_version(),
        "system": platform.platform(),
    }
    found |= {name: version(name) for name in ("torch", "ray", "numpy", "av")} | {"opencv": cv2.__version__}
    if torch.version.cuda:
        found |= {"CUDA": torch.version.cuda, "cuDNN": str(torch.backends.cudnn.version())}
    if (driver := Path("/sys/module/nvidia/version")).exists():
        found["NVIDIA driver"] = driver.read_text().strip()
    return found


def _timed(work: Callable[[], Result], device: torch.device | None = None) -> tuple[float, Result]:
    """A GPU does it twice, since its first time goes to loading kernels. All work here ends on the host."""
    if device and device.type == "cuda":
        work()
    started, result = time.perf_counter(), work()
    return time.perf_counter() - started, result


def _hardware(device: torch.device, dtype: torch.dtype | None) -> Row:
    """The peak memory is the process's, so each trial needs a process of its own."""
    if device.type == "cuda":
        name, peak = torch.cuda.get_device_name(device), torch.cuda.max_memory_allocated(device)
    else:
        import resource  # which Windows lacks, where Ray's own message should come first

        unit = 1 if sys.platform == "darwin" else 1024
        name, peak = "CPU", unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"device": name, "precision": dtype and str(dtype).removeprefix("torch."), "peak_gb": peak / 1e9}
