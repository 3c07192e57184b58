"""A whole training step of every student, on random weights: its time, its memory, and a finite gradient.

    python -m benchmarks.students [--frames 24 --points 256]

Each runs at its own resolution, in a process of its own. A CPU takes at most 4 frames.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.work import Work, add_work_options, chosen_works, print_heading, print_row
from pseudotrack import load_recipe
from pseudotrack.checking.trials import Row, try_student
from pseudotrack.networks.registry import BUILT_IN, named_architecture
from pseudotrack.networks.student_file import StudentCard


def step(name: str, work: Work) -> Row:
    network_class, precision = named_architecture(name), str(work.dtype).removeprefix("torch.")
    changes = {"frames": work.frames, "points": work.points, "precision": precision, "compile": work.compile}
    changes |= {"batch_size": 1, "crop": "null"}
    settings = load_recipe(None, [f"student.{key}={value}" for key, value in changes.items()]).student
    network = network_class.build(network_class.named_size())
    card = StudentCard(network.spec.resolution, "Apache-2.0", commercial_use=True)
    return try_student(network, card, settings, str(work.device), is_trained=False)


def main() -> None:
    students = [name for name in BUILT_IN if named_architecture(name).spec.trainable]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=students, default=students)
    add_work_options(parser, frames=[24], points=256)
    options = parser.parse_args()
    work, failed = chosen_works(options)[0], []
    print_heading("student", "speed", "peak GB", "problem")
    for name in options.only:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            future = pool.submit(step, name, work)
            row = {"problem": repr(error)} if (error := future.exception()) else future.result()
        print_row(f"`{name}`", row.get("speed", ""), f"{row.get('peak_gb', 0):.1f}", row.get("problem") or "")
        failed += [name] if row.get("problem") else []
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
