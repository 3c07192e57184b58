import json

import numpy as np
import pytest

from pseudotrack import load_tracker, read_video, train
from pseudotrack.media.writing import write_video
from pseudotrack.student.summary import changes_between, choose, outcome, verdict
from tests.made_dataset import make_dataset, sliding_sample
from tests.student.small import recipe, same, weights

NOISE = np.array([1, -1, 0.5, -0.5, 0.2, -0.2, 0.7, -0.7])


def validation(step, **gains):
    """For each kind of evidence, one gain per video, in all figures."""
    kinds = {
        kind: {
            "aj": float(np.mean(values)),
            "delta_avg": 0,
            "oa": 0,
            "left_out": None,
            "videos": {
                str(n): dict.fromkeys(("aj", "delta_avg", "oa"), gain) for n, gain in enumerate(values)
            },
        }
        for kind, values in gains.items()
    }
    return {"step": step, **kinds}


def judged(kind, gains):
    start, end = validation(0, **{kind: 0 * gains}), validation(9, **{kind: gains})
    return outcome(changes_between(start, end)), verdict(start, end, end)


@pytest.mark.parametrize(
    ("gains", "expected", "words"),
    [
        (NOISE + 3, "better", "beats its starting point"),
        (NOISE + 0.1, "tie", "ties with its starting point"),
        (NOISE[:3] + 3, "tie", "too few videos"),
    ],
)
def test_only_a_clear_gain_on_annotations_is_a_win(gains, expected, words):
    found, sentence = judged("annotations", gains)
    assert found == expected and words in sentence


def test_agreement_with_teachers_is_never_a_win():
    found, sentence = judged("pseudo_labels", NOISE + 30)
    assert found == "unknown" and "is not known" in sentence and "but not gains" in sentence


@pytest.mark.parametrize(
    ("kind", "scores", "step"),
    [
        ("annotations", [1, 3, 2], 1),
        ("annotations", [1, 3, 3], 2),
        ("pseudo_labels", [1, 9, 0.5], 2),
        ("pseudo_labels", [9, 9, 1], 1),
        ("pseudo_labels", [9, 1, 1], 0),
    ],
)
def test_annotations_choose_the_best_weights_and_agreement_only_refuses_bad_ones(kind, scores, step):
    validations = [validation(n, **{kind: score + n * NOISE / 10}) for n, score in enumerate(scores)]
    assert choose(validations)["step"] == step


def test_a_ruined_student_is_not_delivered(tmp_path, dataset):
    config = recipe(
        "tiny", options={"resolution": [64, 96]}, learning_rate=1, freeze=None, validation_clips=2
    )
    summary = train(dataset, tmp_path, config)
    assert summary["chosen_step"] == 0 and "clearly worse" in summary["verdict"]
    assert same(weights(tmp_path), weights(tmp_path, "snapshots/step-000000.safetensors"))


def test_every_kind_of_evidence_is_taken_and_annotations_choose_the_result(tmp_path, start, dataset):
    # The annotations are the start's own tracks, on which no later weights can improve.
    sample = sliding_sample("annotated", "video")
    write_video(tmp_path / "annotated/clip.mp4", sample.frames, 24)
    queries = sample.queries * [0, 1, 1]
    xy = load_tracker(start).track(read_video(tmp_path / "annotated/clip.mp4"), queries).xy
    rows = [
        f"{n},{t},{x},{y}" for t, points in enumerate(xy.clip(0, (95, 63))) for n, (x, y) in enumerate(points)
    ]
    (tmp_path / "annotated/clip.csv").write_text("\n".join(["track,frame,x,y", *rows]))
    config = recipe(
        start, annotations=str(tmp_path / "annotated"), validation_clips=2, validations=2, learning_rate=0.02
    )
    summary = train(dataset, tmp_path / "run", config)

    assert [each["step"] for each in summary["validations"]] == [0, 2, 4]
    assert summary["validations"][0].keys() == {"step", "annotations", "pseudo_labels", "cycle", "synthetic"}
    held_out = json.loads((tmp_path / "run/held-out.json").read_text())["sources"]
    assert list(summary["validations"][0]["pseudo_labels"]["videos"]) == held_out
    with np.load(tmp_path / "run/examples/step-000000.npz") as examples:
        assert [examples[name].shape for name in examples if name.endswith(".xy")] == [(8, 16, 2)] * 2
    assert json.loads((tmp_path / "run/passes/0-000000.json").read_text())["clips"] == 4
    assert summary["chosen_step"] == 0 and "does not beat its starting point" in summary["verdict"]
    assert same(weights(tmp_path / "run"), weights(tmp_path / "run", "snapshots/step-000000.safetensors"))


def test_one_video_trains_and_claims_no_held_out_agreement(tmp_path, start):
    dataset = make_dataset(tmp_path / "dataset", videos=1, clips=1)
    summary = train(dataset, tmp_path / "run", recipe(start, validation_clips=2))
    assert summary["validations"][-1].keys() == {"step", "cycle", "synthetic"}
    assert summary["chosen_step"] == 4 and "teachers" not in summary["verdict"]
