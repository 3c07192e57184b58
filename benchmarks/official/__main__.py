"""Time our teachers, the student's step and the whole recipe beside the official code.

    python -m benchmarks.official --cotracker CHECKOUT --tapnet CHECKOUT --cowtracker CHECKOUT

Both sides get the same weights, input and threads. The official teachers run in float32, as in their recipe,
and also under autocast where the hardware has a half format. docs/performance.md explains the columns.
"""

import argparse
import sys
from statistics import mean

from benchmarks.official import cotracker, cowtracker, recipe, tapnet
from benchmarks.official.contest import Outcome, hold
from benchmarks.training_step import OURS, step_cost
from benchmarks.work import Work, add_work_options, chosen_works, multiply_rate, print_heading, print_row

CHECKOUTS = {
    "cotracker": (cotracker, ["cotracker3_offline", "cotracker3_online", "cotracker2"]),
    "tapnet": (tapnet, ["tapir", "bootstapir"]),
    "cowtracker": (cowtracker, ["cowtracker"]),
}
STEP = "step"


def report(name: str, work: Work, ours: float, as_in_the_recipe: float, best: float, note: str) -> None:
    official = (f"{seconds:.3g} ({seconds / ours:.2f}x)" for seconds in (as_in_the_recipe, best))
    print_row(name, work.frames, f"{ours:.3g}", *official, note)


def report_teachers(checkouts: list[str], only: list[str] | None, work: Work) -> dict[str, Outcome]:
    outcomes = {}
    for module, names in map(CHECKOUTS.__getitem__, checkouts):
        for name in (name for name in names if not only or name in only):
            outcomes[name] = found = hold(module.contest(name, work), work)
            note = f"{found.share:.0%} of the multiply rate, gap {found.gap:.0e} px"
            report(f"`{name}`", work, found.ours, found.as_in_the_recipe, found.at_its_best, note)
    return outcomes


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for checkout in CHECKOUTS:
        parser.add_argument(f"--{checkout}", metavar="CHECKOUT")
    rows = [name for _, names in CHECKOUTS.values() for name in names]
    parser.add_argument("--only", nargs="+", choices=[*rows, STEP])
    add_work_options(parser, frames=[32, 64])
    options = parser.parse_args()
    paths = {checkout: path for checkout in CHECKOUTS if (path := getattr(options, checkout))}
    if not paths:
        parser.error("give at least one official checkout")
    sys.path += paths.values()
    works = chosen_works(options)
    print(f"Large matrices multiply at {multiply_rate(works[0].device, works[0].dtype) / 1e9:.0f} GFLOP/s.\n")
    print_heading("work", "frames", "ours, s", "official, as in its recipe", "official, at its best", "")
    for work in works:
        teachers = report_teachers(list(paths), options.only, work)
        if options.cotracker and (not options.only or STEP in options.only):
            report_training(teachers, work)


if __name__ == "__main__":
    main()
