"""Every check that needs a GPU, in one call of under ten minutes. It needs neither Ray nor the network.

    python -m benchmarks.gpu [--cotracker CHECKOUT --tapnet CHECKOUT --cowtracker CHECKOUT] [--data PATH]

Each check is a process of its own with a time limit, so that one failure loses no other figure. Further
options, such as `--frames 12 --size 64 96`, go to the benchmarks.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.official.__main__ import CHECKOUTS

_ALL_SECONDS = 570


def checks(options: argparse.Namespace, work: list[str], folder: str) -> dict[str, tuple[float, list[str]]]:
    """By title, the seconds allowed and the module to run with its arguments. The most needed come first."""
    checkouts = [f"--{name}={path}" for name in CHECKOUTS if (path := getattr(options, name))]
    data = [f"--data={options.data}"] if options.data else []
    videos = f"{folder}/videos"
    beside_official = {"Beside the official code": (200, ["benchmarks.official", *checkouts, *work])}
    return {
        "Goldens in float32": (
            90,
            ["pytest", "-q", "tests/teachers", "-k", "golden or official_code or predictors"],
        ),
        **(beside_official if checkouts else {}),
        "The student's memory": (40, ["benchmarks.training_step", *work]),
        "Precision": (60, ["benchmarks.precision", *data, *work]),
        "Training": (60, ["pseudotrack", "pretrain", f"--out={folder}/run", "--set=pretrain.steps=20"]),
        "Videos for labelling": (30, ["pseudotrack.demo", videos]),
        "Labelling": (40, ["pseudotrack", "label", videos, f"--out={folder}/dataset", "--dry-run"]),
        "Batching and compiling": (_ALL_SECONDS, ["benchmarks.tuning", *work]),
    }


def passes(command: list[str], seconds: float) -> bool:
    root = Path(__file__).parents[1]
    # In a group of its own, so that its children end with it and free the GPU.
    with subprocess.Popen([sys.executable, "-m", *command], cwd=root, process_group=0) as check:
        try:
            return check.wait(seconds) == 0
        except subprocess.TimeoutExpired:
            print(f"Stopped after {max(seconds, 0):.0f} s.")
            return False
        finally:
            if check.returncode is None:
                os.killpg(check.pid, signal.SIGKILL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in (*CHECKOUTS, "data"):
        parser.add_argument(f"--{name}", type=lambda path: Path(path).absolute())
    options, work = parser.parse_known_args()
    end, failed = time.monotonic() + _ALL_SECONDS, []
    with tempfile.TemporaryDirectory() as folder:
        for title, (seconds, command) in checks(options, work, folder).items():
            print(f"\n## {title}\n", flush=True)
            if not passes(command, min(seconds, end - time.monotonic())):
                failed.append(title)
    if failed:
        sys.exit(f"\nFailed or out of time: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
