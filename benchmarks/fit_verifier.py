"""Fit the verifier of `consensus` on generated scenes, labelled by the built-in teachers.

    python benchmarks/fit_verifier.py --out pseudotrack/teachers/consensus/verifier.safetensors

It takes about five minutes on one core. Run it again after a change to a teacher or to the evidence.
"""

import argparse
from dataclasses import replace
from pathlib import Path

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
from pseudotrack.teachers.cycle import cycle_error
from pseudotrack.tracks import rescale

POOL = ("flow_warp", "lucas_kanade", "tiny")
SCENES, FRAMES, POINTS = 54, 24, 80
STEPS, BATCH, WIDTH, LEARNING_RATE = 1400, 64, 24, 1e-2
WEAR = 0.55


def scene_number(number: int) -> Scene:
    rng = generator(0, "verifier", number)
    size, span, speed = [(256, 384), (288, 512)][number % 2], rng.uniform(24, 56), rng.uniform(1, 2)
    return generate_scene(rng, FRAMES, size, POINTS, span=span, speed=speed, first_frame_share=0.7)


def drifter(scene: Scene, number: int) -> Tracks:
    """An imagined teacher that slides smoothly off its points and never doubts: only their look shows it."""
    rng = generator(0, "verifier", number, "drift")
    velocity = rng.standard_normal((POINTS, 2)) * 10 ** rng.uniform(-1.5, 0.3, (POINTS, 1))
    age = np.arange(FRAMES)[:, None, None] - scene.queries[:, :1]
    xy = scene.xy + age * velocity + 0.2 * rng.standard_normal(scene.xy.shape) * (age != 0)
    return VisibilityRule().tracks(xy, *rng.uniform(0.8, 1, (2, 1, POINTS)).repeat(FRAMES, axis=1))


def gather(scene: Scene, number: int, trackers: list[Tracker]) -> Evidence:
    labels = [*(tracker.track(scene.frames, scene.queries) for tracker in trackers), drifter(scene, number)]
    cycles = np.full((POINTS, len(labels)), np.nan)
    for index in range(len(trackers) if number % 3 == 0 else 0):
        cycles[:, index] = cycle_error(trackers[index], scene.frames, scene.queries, labels[index])
    return Evidence.gather(scene.frames, scene.queries, labels, cycles)


def varied(evidence: Evidence, rng: np.random.Generator) -> Evidence:
    """The evidence as another pool might give it: some of the teachers, some of them too sure."""
    _, points, teachers = evidence.valid.shape
    chosen = rng.permutation(teachers)[: rng.choice([1, 2, 3, 3])]
    xy, valid, claims, appearance = (array[:, :, chosen] for array in list(vars(evidence).values())[1:])
    claims[:, rng.random((points, len(chosen))) < 0.1, 1] = 1
    boastful = rng.random((points, len(chosen))) < 0.1
    claims[:, boastful, :3] = rng.uniform((0.8, 0.8, 1), 1, (boastful.sum(), 3))
    claims[:, rng.random(points) < 0.15, :, 3] = np.nan
    return replace(
        evidence, xy=xy, valid=valid, claims=claims, appearance=worn(appearance, evidence.age, rng)
    )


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


def fit(parts: list[Evidence], xy: np.ndarray, visible: np.ndarray) -> dict[str, np.ndarray]:
    """`xy` (T, N, 2) at 256 x 256 and `visible` (T, N) are the truth for the points of all `parts`."""
    evidence = Evidence(
        *(
            np.concatenate(arrays, axis=1)
            for arrays in zip(*(vars(part).values() for part in parts), strict=True)
        )
    )
    rng = generator(0, "verifier", "fit")
    weights = initial_weights(evidence[:1].features().shape[-1], rng)
    optimiser = torch.optim.AdamW(weights.values(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, STEPS, pct_start=0.1)
    for points in rng.integers(xy.shape[1], size=(STEPS, BATCH)):
        optimiser.zero_grad()
        loss(weights, varied(evidence[points], rng), xy[:, points], visible[:, points]).backward()
        optimiser.step()
        schedule.step()
    return {name: weight.detach().numpy() for name, weight in weights.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    out = parser.parse_args().out
    trackers = [load_tracker(name) for name in POOL]
    parts, xy, visible = [], [], []
    with progress("Labelling", SCENES, "scenes") as advance:
        for number in range(SCENES):
            scene = scene_number(number)
            parts.append(gather(scene, number, trackers))
            xy.append(rescale(scene.xy, scene.frames.shape[1:3], UNIT_SIZE))
            visible.append(scene.visible)
            advance()
    out.write_bytes(save(fit(parts, np.concatenate(xy, axis=1), np.concatenate(visible, axis=1))))


if __name__ == "__main__":
    main()
