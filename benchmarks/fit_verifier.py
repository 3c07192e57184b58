"""Fit the verifier of `consensus` on generated scenes, labelled by the built-in teachers.

    python benchmarks/fit_verifier.py --out pseudotrack/teachers/consensus/verifier.safetensors

It takes about eight minutes on one core. Run it again after a change to a teacher or to the evidence.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.numpy import save
from torch.nn.functional import binary_cross_entropy_with_logits

from pseudotrack import Tracker, Tracks, VisibilityRule, load_tracker
from pseudotrack.progress import progress
from pseudotrack.scenes import Scene, generate_scene
from pseudotrack.seeds import generator
from pseudotrack.teachers.consensus import verifier
from pseudotrack.teachers.consensus.evidence import UNIT_SIZE, Evidence
from pseudotrack.teachers.consensus.neighbours import disagreement
from pseudotrack.teachers.cycle import cycle_error
from pseudotrack.tracks import rescale

POOL = ("flow_warp", "tiny", "lucas_kanade")
STAND_INS = ("drifting", "drifting", "precise", "precise")
SCENES, FRAMES, POINTS = 60, 28, 64
STEPS, SCENES_A_STEP, POINTS_A_SCENE, WIDTH, LEARNING_RATE = 1800, 4, 14, 24, 1e-2
WEAR = 0.4


class Example(NamedTuple):
    evidence: Evidence
    xy: np.ndarray  # (T, N, 2): the truth, at 256 x 256
    visible: np.ndarray


def scene_number(number: int) -> Scene:
    rng = generator(0, "verifier", number)
    size, span, speed = [(256, 384), (288, 512)][number % 2], rng.uniform(24, 64), rng.uniform(0.8, 1.8)
    options = {"first_frame_share": 0.8, "arena_share": 0.3, "wear": 1.0}
    return generate_scene(rng, FRAMES, size, POINTS, span=span, speed=speed, **options)


def stand_in(scene: Scene, kind: str, rng: np.random.Generator) -> Tracks:
    """An imagined teacher that never doubts. It is nearly exact, or slides off most of its points."""
    age = np.abs(np.arange(FRAMES)[:, None, None] - scene.queries[:, :1])
    strays = rng.random((POINTS, 1)) < (rng.choice([0.5, 1, 1]) if kind == "drifting" else 0.04)
    apart = POINTS if rng.random() < 0.5 else 1  # when all slide alike, their neighbours do not show it
    velocity = rng.standard_normal((apart, 2)) * 10 ** rng.uniform(-0.9, 0.8, (apart, 1)) * strays
    noise = rng.standard_normal(scene.xy.shape) * 10 ** rng.uniform(-0.8, 0.2, (POINTS, 1)) * (age != 0)
    seen = scene.visible | (strays[:, 0] & (rng.random(POINTS) < 0.7))
    visibility, confidence = 1 - 10 ** rng.uniform(-3, -0.8, (2, 1, POINTS)).repeat(FRAMES, axis=1)
    return VisibilityRule().tracks(
        scene.xy + age * velocity + noise, np.where(seen, visibility, 1 - visibility), confidence
    )


def labelled(number: int, trackers: list[Tracker]) -> Example:
    scene, rng = scene_number(number), generator(0, "verifier", number, "stand-ins")
    labels = [tracker.track(scene.frames, scene.queries) for tracker in trackers]
    labels += [stand_in(scene, kind, rng) for kind in STAND_INS]
    cycles = np.full((POINTS, len(labels)), np.nan)
    for index in range(len(trackers) if number % 4 == 0 else 0):
        cycles[:, index] = cycle_error(trackers[index], scene.frames, scene.queries, labels[index])
    evidence = Evidence.gather(scene.frames, scene.queries, labels, cycles)
    return Example(evidence, rescale(scene.xy, scene.frames.shape[1:3], UNIT_SIZE), scene.visible)


def varied(example: Example, teachers: int, rng: np.random.Generator) -> Example:
    """A few points as another pool might give them: from some of the teachers, some of them too sure."""
    known = example.evidence
    # A lone teacher that never doubts must earn its trust from the picture, so none of those is precise.
    stand_ins = (STAND_INS.count("drifting") if teachers == 1 else len(STAND_INS)) * (rng.random() < 0.45)
    chosen = rng.permutation(len(POOL) + stand_ins)[:teachers]
    points = rng.permutation(POINTS)[: rng.choice([POINTS_A_SCENE, POINTS])]  # with few neighbours, or many
    xy, valid, claims, appearance = (
        array[:, points][:, :, chosen] for array in (known.xy, known.valid, known.claims, known.appearance)
    )
    claims[:, rng.random((len(points), teachers)) < 0.05, 1] = 1
    boastful = rng.random((len(points), teachers)) < 0.05
    claims[:, boastful, :3] = rng.uniform((0.8, 0.8, 1), 1, (boastful.sum(), 3))
    claims[:, rng.random(len(points)) < 0.15, :, 3] = np.nan
    age = known.age[:, points]
    company = disagreement(xy, claims[..., 0] * claims[..., 1], -age[0, :, 0])
    evidence = Evidence(age, xy, valid, claims, appearance, company)[:POINTS_A_SCENE]
    evidence = replace(evidence, appearance=worn(evidence.appearance, evidence.age, rng))
    return Example(evidence, *(truth[:, points[:POINTS_A_SCENE]] for truth in example[1:]))


def joined(examples: list[Example]) -> Example:
    rows = [(*vars(evidence).values(), xy, visible) for evidence, xy, visible in examples]
    *arrays, xy, visible = (np.concatenate(column, axis=1) for column in zip(*rows, strict=True))
    return Example(Evidence(*arrays), xy, visible)


def worn(appearance: np.ndarray, age: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Real surfaces change their look faster than generated ones, so add differences that mean nothing."""
    since_query, per_frame = WEAR * rng.random((2, appearance.shape[1], 1, 1))
    contrast = 2 * np.exp(2 * appearance[..., 0] + 4) + 22
    for first, wear in (1, since_query**1.5 * np.sqrt(np.abs(age[..., None]) / FRAMES)), (4, 0.3 * per_frame):
        appearance[..., first] = np.hypot(appearance[..., first], wear)
        for level in first + 1, first + 2:
            appearance[..., level] = (
                np.log(np.exp(2 * appearance[..., level] + 4) + wear**2 * contrast) / 2 - 2
            )
    return appearance + 0.15 * rng.standard_normal(
        (appearance.shape[1], 1, *appearance.shape[3:]), np.float32
    )


def initial_weights(features: int, rng: np.random.Generator) -> dict[str, torch.Tensor]:
    outputs = 1 + len(verifier.RADII)
    shapes = {
        "input": (features, WIDTH),
        "input.bias": (WIDTH,),
        "output": (WIDTH, outputs),
        "output.bias": (outputs,),
    }
    for block in range(len(verifier.TIME_GAPS)):
        shapes |= {
            f"{block}.mix": (6, WIDTH, WIDTH),
            f"{block}.bias": (WIDTH,),
            f"{block}.out": (WIDTH, WIDTH),
        }
    return {
        name: torch.tensor(0.09 * rng.standard_normal(shape, np.float32), requires_grad=True)
        for name, shape in shapes.items()
    }


def loss(
    weights: dict[str, torch.Tensor], evidence: Evidence, xy: np.ndarray, visible: np.ndarray
) -> torch.Tensor:
    visibility, closeness = verifier.logits(weights, evidence, torch.from_numpy)
    close = np.linalg.norm(evidence.xy - xy[:, :, None], axis=-1)[..., None] < verifier.RADII
    seen, counts = torch.from_numpy(visible).float(), torch.from_numpy(evidence.age[..., 0] != 0).float()
    return binary_cross_entropy_with_logits(visibility, seen, counts) + 2 * binary_cross_entropy_with_logits(
        closeness, torch.from_numpy(close).float(), (counts * seen)[..., None, None]
    )


def fit(examples: list[Example]) -> dict[str, np.ndarray]:
    rng = generator(0, "verifier", "fit")
    weights = initial_weights(examples[0].evidence[:1].features().shape[-1], rng)
    optimiser = torch.optim.AdamW(weights.values(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, STEPS, pct_start=0.1)
    for numbers in rng.integers(len(examples), size=(STEPS, SCENES_A_STEP)):
        teachers = rng.choice([1, 2, 2, 3, 3, 3])
        optimiser.zero_grad()
        loss(weights, *joined([varied(examples[number], teachers, rng) for number in numbers])).backward()
        optimiser.step()
        schedule.step()
    return {name: weight.detach().numpy() for name, weight in weights.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--tiny", help="Weights to use in place of the bundled ones.")
    arguments = parser.parse_args()
    trackers = [load_tracker(name, arguments.tiny if name == "tiny" else None) for name in POOL]
    examples = []
    with progress("Labelling", SCENES, "scenes") as advance:
        for number in range(SCENES):
            examples.append(labelled(number, trackers))
            advance()
    arguments.out.write_bytes(save(fit(examples)))


if __name__ == "__main__":
    main()
