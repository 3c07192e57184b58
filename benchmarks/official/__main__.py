"""Time our teachers, the student's step and the whole recipe beside the official code.

    python -m benchmarks.official --cotracker DIR --tapnet DIR --alltracker DIR --cowtracker DIR

Both sides get the same weights, input and threads. The official teachers run in float32, as in their recipe,
and also under autocast where the hardware has a half format.
docs/results/performance.md explains the columns.
"""

import argparse
import sys
import traceback
from pathlib import Path
from statistics import mean

from benchmarks.official import alltracker, cotracker, cowtracker, recipe, tapnet
from benchmarks.official.contest import Official, Outcome, hold
from benchmarks.training_step import OURS, step_cost
from benchmarks.work import Work, add_work_options, chosen_works, multiply_rate, print_heading, print_row

CHECKOUTS = {"cotracker": cotracker, "tapnet": tapnet, "alltracker": alltracker, "cowtracker": cowtracker}
STEP = "step"


def report(name: str, work: Work, ours: float, as_in_the_recipe: float, best: float, note: str) -> None:
    official = (f"{seconds:.3g} ({seconds / ours:.2f}x)" for seconds in (as_in_the_recipe, best))
    print_row(name, work.frames, f"{ours:.3g}", *official, note)


def report_teacher(name: str, official: Official, work: Work) -> Outcome:
    found = hold(name, official, work)
    note = f"{found.share:.0%} of the multiply rate, gap {found.gap:.0e} px"
    report(f"`{name}`", work, found.ours, found.as_in_the_recipe, found.at_its_best, note)
    return found


def report_training(teachers: dict[str, Outcome], work: Work) -> None:
    """The official recipe trains in mixed precision already, so its step has one time for both columns."""
    official = step_cost(cotracker.official_student, work)
    steps = {name: step_cost(build, work) for name, build in OURS.items()}
    for name, ours in steps.items():
        note = f"peak memory {ours.gigabytes:.2g} GB against {official.gigabytes:.3g}"
        report(name, work, ours.seconds, official.seconds, official.seconds, note)
    if not teachers.keys() >= set(recipe.TEACHERS):
        return
    drawn = [teachers[name] for name in recipe.TEACHERS]
    official_data, our_data = recipe.data_seconds(work)
    labelling = mean(each.ours for each in drawn) / recipe.VISITS
    report(
        "whole recipe, for one sample",
        work,
        our_data + labelling + steps["student step"].seconds,
        official_data + mean(each.as_in_the_recipe for each in drawn) + official.seconds,
        official_data + mean(each.at_its_best for each in drawn) + official.seconds,
        f"frames and queries {our_data:.2g} s against {official_data:.2g}",
    )


def add_checkout_options(parser: argparse.ArgumentParser) -> None:
    for checkout in CHECKOUTS:
        parser.add_argument(f"--{checkout}", metavar="DIR", type=lambda path: str(Path(path).absolute()))


def official_networks(options: argparse.Namespace) -> dict[str, Official]:
    """Those of the checkouts that were given, which become importable."""
    paths = {checkout: path for checkout in CHECKOUTS if (path := getattr(options, checkout))}
    sys.path += paths.values()
    return {name: each for checkout in paths for name, each in CHECKOUTS[checkout].NETWORKS.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_checkout_options(parser)
    rows = [*(name for module in CHECKOUTS.values() for name in module.NETWORKS), STEP]
    parser.add_argument("--only", nargs="+", choices=rows, default=rows)
    add_work_options(parser, frames=[32, 64])
    options = parser.parse_args()
    if not (networks := official_networks(options)):
        parser.error("give at least one official checkout")
    works = chosen_works(options)
    print(f"Large matrices multiply at {multiply_rate(works[0].device, works[0].dtype) / 1e9:.0f} GFLOP/s.\n")
    print_heading("work", "frames", "ours, s", "official, as in its recipe", "official, at its best", "")
    failed = []
    for work in works:
        teachers = {}
        for name in (name for name in networks if name in options.only):
            try:
                teachers[name] = report_teacher(name, networks[name], work)
            except Exception:  # the other rows are still wanted
                traceback.print_exc()
                failed.append(name)
        if options.cotracker and STEP in options.only:
            report_training(teachers, work)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
