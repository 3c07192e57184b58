"""Adapt point trackers to your own footage, with no annotation."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `--help` and `status` pay for neither torch nor Ray.
_MODULE_OF = {
    "Geometry": "geometry",
    "Prediction": "networks.prediction",
    "PseudotrackError": "errors",
    "StudentNetwork": "networks.base",
    "StudentSpec": "networks.base",
    "Tracker": "teachers.protocol",
    "TrackerInfo": "tracks",
    "Tracks": "tracks",
    "VisibilityRule": "tracks",
    "label": "pipeline.job",
    "load_recipe": "configs.loading",
    "load_tracker": "teachers.registry",
    "open_dataset": "dataset.reader",
    "pretrain": "student.train",
    "propagate": "teachers.keyframes.propagation",
    "read_video": "media.video",
    "run": "workflow",
    "train": "student.train",
}

__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
