"""Every check that needs a GPU, in one call of under ten minutes. It needs no network.

    python -m benchmarks.gpu [--cotracker DIR --tapnet DIR --alltracker DIR --cowtracker DIR] [--data PATH]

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

import torch

from benchmarks.official.__main__ import CHECKOUTS, add_checkout_options

_ALL_SECONDS = 570


def checks(options: argparse.Namespace, work: list[str], folder: str) -> dict[str, tuple[float, list[str]]]:
    """By title, the seconds allowed and the module to run with its arguments. The most needed come first."""
    checkouts = [f"--{name}={path}" for name in CHECKOUTS if (path := getattr(options, name))]
    data = [f"--data={options.data}"] if options.data else []
    videos, gpus = f"{folder}/videos", torch.cuda.device_count()
    goldens = "golden or official_code or predictors or queries_in_any_frame"  # the last runs every tracker
    pretrain = ["pseudotrack", "pretrain", "--set=pretrain.steps=10", "--set=pretrain.validation_clips=1"]
    torchrun = ["torch.distributed.run", "--master-addr=127.0.0.1", f"--nproc-per-node={max(gpus, 1)}", "-m"]
    # A teacher on the GPU, beside one on the cores.
    on_gpu = [f"--set=cluster.gpus_per_actor={min(gpus, 1)}", "--set=teachers.pool=[tiny, flow_warp]"]
    beside_official = ["benchmarks.official", *checkouts, "--frames=32", "--repeats=2", *work]
    ray_train = [*pretrain, f"--out={folder}/ray", f"--set=pretrain.workers={gpus}"]
    return {
        "Goldens in float32": (110, ["pytest", "-q", "tests/teachers", "-k", goldens]),
        "A step of each student": (90, ["benchmarks.students", *work]),
        "Precision": (60, ["benchmarks.precision", *data, *work]),
        **({"Beside the official code": (200, beside_official)} if checkouts else {}),
        "The default recipe on a Ray worker": (50, ["pseudotrack", "check", *on_gpu]),
        "Videos for labelling": (20, ["pseudotrack.demo", videos]),
        "Labelling under Ray": (50, ["pseudotrack", "label", videos, f"--out={folder}/dataset", *on_gpu]),
        "Training over NCCL": (50, [*torchrun, *pretrain, f"--out={folder}/nccl"]),
        **({"Training under Ray Train": (90, ray_train)} if gpus > 1 else {}),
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
    add_checkout_options(parser)
    parser.add_argument("--data", type=lambda path: Path(path).absolute())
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
