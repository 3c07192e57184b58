"""The cheapest real student, and ways to compare what training made."""

import torch
from safetensors.torch import load_file
from typer.testing import CliRunner

from pseudotrack.cli.app import app
from pseudotrack.networks.student_file import StudentCard, save_student
from tests.networks.cotracker.debug import debug_network

CHEAP = {"steps": 4, "frames": 4, "points": 8, "iterations": 2, "validation_clips": 0, "precision": "float32"}


def write_start(path, architecture="tiny", resolution=(64, 96)):
    save_student(path, debug_network(architecture), StudentCard(resolution, "Apache-2.0", True))
    return str(path)


def recipe(start, **changes):
    changes = {"labels": "random", "freeze": [], "synthetic_share": 0, **changes}
    return {
        "student": {
            **CHEAP,
            "init": start,
            "crop": [48, 48],
            "learning_rate": 1e-3,
            "optimiser": "adamw",
            **changes,
        }
    }


def arguments(config):
    """A recipe as `--set` options."""
    [(section, settings)] = config.items()
    return [f"--set={section}.{key}={value}" for key, value in settings.items()]


def command(*words):
    """Run the command line in this process, which has torch already."""
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def weights(run, name="student.safetensors"):
    return load_file(run / name)


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)
