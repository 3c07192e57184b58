"""`pseudotrack track`."""

from typing import Annotated, Literal

import typer

from pseudotrack.cli.common import JsonOption, SetOption, VideosArgument, show, tracker_options
from pseudotrack.cli.summaries import dataset_summary
from pseudotrack.errors import UsageError
from pseudotrack.media.names import suffix
from pseudotrack.storage import redact


def track(
    videos: VideosArgument,
    out: Annotated[
        str,
        typer.Option(
            metavar="FILE|DIR",
            help="For one video: an .mp4, .csv, .npz, .slp or .ply file. For any number: a folder.",
        ),
    ],
    tracker: Annotated[
        str, typer.Option(metavar="NAME", help="A tracker's name, or a trained student.")
    ] = "flow_warp",
    weights: Annotated[
        str | None, typer.Option(metavar="FILE", help="Weights to load for the tracker.")
    ] = None,
    option: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A tracker option, such as iterations=6. Repeatable."),
    ] = None,
    grid: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Track a grid of N x N points. The default is 20.")
    ] = None,
    sift: Annotated[int | None, typer.Option(metavar="N", min=1, help="Track up to N SIFT points.")] = None,
    queries: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Track the points or keyframes in a CSV, NumPy, DeepLabCut or SLEAP file."
        ),
    ] = None,
    dense: Annotated[
        bool,
        typer.Option(
            "--dense", help="Track every point of all frames, or of --frame. Needs trackeverything."
        ),
    ] = False,
    frame: Annotated[
        int | None,
        typer.Option(metavar="T", min=0, help="The frame in which the points start. Default: the first."),
    ] = None,
    frames: Annotated[
        str | None, typer.Option(metavar="START:STOP", help="Track only these frames, as a Python slice.")
    ] = None,
    first_frame: Annotated[
        int, typer.Option(min=0, max=1, help="Whether your CSV file counts frames from 0 or from 1.")
    ] = 0,
    channel: Annotated[int, typer.Option(min=0, help="The channel to read from a TIFF file.")] = 0,
    layout: Annotated[
        Literal["dlc"] | None, typer.Option("--format", help="Write the .csv in DeepLabCut's format.")
    ] = None,
    trail: Annotated[
        int | None,
        typer.Option(metavar="FRAMES", min=0, help="Length of the trails in an .mp4. Default: 12."),
    ] = None,
    geometry: Annotated[
        str | None, typer.Option(metavar="PATH", help="Depth and cameras, to track in 3D as well.")
    ] = None,
    depth_scale: Annotated[
        float | None, typer.Option(help="Factor for integer depth: 0.001 turns millimetres into metres.")
    ] = None,
    reseed: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="Every N frames, add points in empty areas. Needs a folder as --out."
        ),
    ] = None,
    overrides: SetOption = None,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Try skipped videos again.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Track points in one video or many, and save or draw them."""
    from pseudotrack.tracking.dense import track_densely
    from pseudotrack.tracking.inputs import Points, parse_frames
    from pseudotrack.tracking.sparse import TRAIL, track_video

    if dense + sum(choice is not None for choice in (grid, sift, queries)) > 1:
        raise UsageError("Give only one of --grid, --sift, --queries and --dense.")
    if dense and (frames or layout or channel):
        raise UsageError("--dense cannot be used with --frames, --format or --channel.")
    if trail is not None and suffix(redact(out)) != ".mp4":
        raise UsageError("--trail draws on a video, so --out must end in .mp4.")
    options = tracker_options([tracker], [weights] if weights else [], option or [])[tracker]
    points, part = Points(queries, sift, grid or Points.grid, frame, first_frame), parse_frames(frames)
    if out.endswith("/") or not suffix(redact(out)):
        from pseudotrack.tracking.corpus import track_many

        if dense or layout or geometry or (reseed and queries):
            raise UsageError(
                "--dense, --format and --geometry need a file as --out. --reseed excludes --queries."
            )
        settings = [*(overrides or ()), *([f"geometry.depth_scale={depth_scale}"] if depth_scale else [])]
        result = track_many(
            videos,
            out,
            tracker,
            options,
            points,
            own_files=not (grid or sift or queries or reseed),
            part=part,
            reseed=reseed,
            channel=channel,
            overrides=settings,
            retry_failed=retry_failed,
        )
        show(result, dataset_summary(result), as_json)
        return
    if len(videos) > 1 or reseed or overrides or retry_failed:
        raise UsageError(
            "Several videos, --reseed, --set and --retry-failed need a folder as --out, with no suffix."
        )
    (video,) = videos
    if dense:
        result = track_densely(video, out, tracker, options, geometry, depth_scale, frame)
    else:
        result = track_video(
            video,
            out,
            tracker,
            options,
            points,
            TRAIL if trail is None else trail,
            geometry,
            depth_scale,
            part=part,
            layout=layout,
            channel=channel,
        )
    summary = "Tracked {points:,} points through {frames:,} frames: {out}".format_map(result)
    if result.get("frames_to_mark"):
        summary += f"\nSuggested frames to mark next: {', '.join(map(str, result['frames_to_mark']))}"
    show(result, summary, as_json)
