"""`pseudotrack evaluate`."""

from typing import Annotated, Literal

import typer

from pseudotrack.cli.common import JsonOption, show, tracker_options
from pseudotrack.errors import UsageError
from pseudotrack.storage import redact


def evaluate(
    trackers: Annotated[
        list[str],
        typer.Argument(
            metavar="TRACKER", help="Tracker names or trained students. The first is the baseline."
        ),
    ],
    data: Annotated[
        str,
        typer.Option(
            metavar="PATH",
            help="The annotations, as a folder, glob or file: videos with a .csv or .npz next to each, "
            "DeepLabCut or SLEAP files, or TAP-Vid pickles.",
        ),
    ],
    mode: Annotated[
        Literal["first", "strided"],
        typer.Option(help="Query each track where it is first visible, or in every fifth frame."),
    ] = "first",
    one_at_a_time: Annotated[
        bool, typer.Option("--one-at-a-time", help="Track each point separately. This is much slower.")
    ] = False,
    weights: Annotated[
        list[str] | None,
        typer.Option(metavar="[TRACKER=]FILE", help="Weights to load. With several trackers, name the one."),
    ] = None,
    option: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[TRACKER:]KEY=VALUE", help="A tracker option, such as iterations=6. Repeatable."
        ),
    ] = None,
    first_frame: Annotated[
        int, typer.Option(min=0, max=1, help="Whether your CSV files count frames from 0 or from 1.")
    ] = 0,
    scaling: Annotated[
        Literal["median", "per_trajectory", "none"],
        typer.Option(help="TAPVid-3D only: how predictions are rescaled."),
    ] = "median",
    as_json: JsonOption = False,
) -> None:
    """Score and compare trackers on annotated videos."""
    from pseudotrack.evaluation import scoring, tapvid3d
    from pseudotrack.evaluation.readers import read_benchmark
    from pseudotrack.evaluation.summary import summary
    from pseudotrack.teachers.registry import load_tracker

    options = tracker_options(trackers, weights or [], option or [])
    clips_3d = tapvid3d.find_clips(data)
    if clips_3d and (mode != "first" or one_at_a_time):
        raise UsageError(
            "TAPVid-3D has its own queries, tracked together. Remove --mode and --one-at-a-time."
        )
    benchmark = None if clips_3d else read_benchmark(data, first_frame)
    loaded = {}
    for place, name in enumerate(trackers, 1):
        title = redact(name)
        loaded[f"{title} ({place})" if title in loaded else title] = load_tracker(name, **options[name])
    if benchmark:
        result = scoring.evaluate(loaded, benchmark.with_progress(), mode, one_at_a_time)
        del result["left_out"]
    else:
        result = tapvid3d.evaluate_3d(loaded, clips_3d, scaling)
    show(result, summary(result), as_json)
