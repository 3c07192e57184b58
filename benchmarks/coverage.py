"""How often the interval from few videos holds the true difference, on simulated tracks.

    python -m benchmarks.coverage

Points differ in difficulty. A tracker jitters, drifts, and now and then loses a point for good; each video
also has a hard moment at which it may lose many. The true difference is that on 4,000 points of the same
videos. The second tracker is either as good as the first, or better.
"""

import argparse

import numpy as np

from pseudotrack.evaluation.comparison import compare
from pseudotrack.evaluation.scoring import Outcome, left_out, outcome_figures

FRAMES = 60


def simulated(rng: np.random.Generator, difficulty: np.ndarray, hard_moment: int, error: float) -> Outcome:
    shape = (FRAMES, len(difficulty))
    xy = (rng.normal(0, 0.5, (*shape, 2)) + rng.normal(0, 0.15, (*shape, 2)).cumsum(0)) * error
    hazard = np.where(np.arange(FRAMES) == hard_moment, 0.15, 0.003)[:, None] * difficulty * error
    lost = np.logical_or.accumulate(rng.random(shape) < hazard)
    everywhere = np.ones(shape, bool)
    xy = xy * difficulty[:, None] + 30 * lost[..., None]
    return Outcome(np.zeros_like(xy), everywhere, xy, everywhere, everywhere)


def coverage(videos: int, tracks: int, gain: float, trials: int, seed: int = 0) -> float:
    rng = np.random.default_rng(seed)
    moments, errors = rng.integers(FRAMES, size=videos), (1 - gain, 1)

    def scored(count: int) -> list[dict[str, Outcome]]:
        difficulty = rng.lognormal(0, 0.5, (videos, count))
        return [
            {str(v): simulated(rng, difficulty[v], moments[v], each) for v in range(videos)}
            for each in errors
        ]

    def figures(outcomes: dict[str, Outcome]) -> dict[str, dict[str, float]]:
        return {video: outcome_figures(each) for video, each in outcomes.items()}

    truth = compare(*map(figures, scored(4000 // videos)))["delta_avg"]["difference"] if gain else 0
    held = 0
    for _ in range(trials):
        ours, theirs = scored(tracks)
        parts = [
            {video: left_out(each, np.arange(tracks)) for video, each in one.items()}
            for one in (ours, theirs)
        ]
        found = compare(figures(ours), figures(theirs), ["delta_avg"], (parts[0], parts[1]))["delta_avg"]
        held += found["low"] <= truth <= found["high"]
    return held / trials


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    trials = parser.parse_args().trials
    print("videos  tracks   tie  gain")
    for videos, tracks in [(1, 2), (1, 3), (1, 4), (1, 8), (1, 24), (2, 4), (5, 4)]:
        print(
            f"{videos:6}{tracks:8}", *(f"{coverage(videos, tracks, gain, trials):5.0%}" for gain in (0, 0.3))
        )
