"""From one video to clips that are what they claim to be."""

from fractions import Fraction

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pseudotrack.configs.loading import load_recipe
from pseudotrack.dataset.keys import clip_identity
from pseudotrack.errors import BadVideo, UsageError
from pseudotrack.media.video import read_video
from pseudotrack.pipeline.prepare import check_settings, prepare_video
from pseudotrack.pipeline.source import Source
from tests.footage import encode, number, numbered, panning, texture

SMALL = {"clips.frames": 12, "clips.height": 64, "clips.width": 96, "queries.count": 32}


def prepare(path, *overrides, **source):
    return prepare_video(
        Source(str(path), path.name, **source), load_recipe(SMALL, ["clips.per_video=4", *overrides])
    )


def numbers(sample):
    return np.array([number(frame) for frame in sample.frames])


@given(
    stored=st.tuples(st.integers(40, 128), st.integers(40, 128)),
    crop=st.tuples(st.integers(32, 96), st.integers(32, 96)),
    turns=st.integers(0, 3),
    mirrored=st.booleans(),
    pixel_aspect=st.sampled_from([Fraction(1), Fraction(4, 3), Fraction(8, 9)]),
    fps=st.sampled_from([5, 25, 60, 125]),
    resize=st.booleans(),
    seed=st.integers(0, 99),
)
def test_a_label_maps_back_to_its_source_pixel_and_time(
    tmp_path_factory, stored, crop, turns, mirrored, pixel_aspect, fps, resize, seed
):
    # Each stored pixel's colour is its own x, y and frame number.
    t, y, x = np.mgrid[:40, : stored[0], : stored[1]]
    frames = np.stack([2 * x, 2 * y, 20 + 5 * t], axis=-1).astype(np.uint8)

    def adjust(stream):
        stream.codec_context.sample_aspect_ratio = pixel_aspect
        stream.set_display_rotation(90 * turns, mirrored)

    options = {"qp": "0", "preset": "ultrafast", "g": "8"}
    path = tmp_path_factory.mktemp("ramps") / "a.mp4"
    encode(path, frames, "libx264rgb", fps, pixels="rgb24", options=options, adjust=adjust)
    settings = f"clips.height={crop[0]} clips.width={crop[1]} clips.resize={resize} seed={seed}"
    samples = prepare(
        path, *settings.split(), "clips.frames=4", "clips.curate=false", "clips.per_video=2"
    ).samples

    upright = np.rot90(np.stack([x[0], y[0]], -1), turns)[:, :: -1 if mirrored else 1].astype(np.float32)
    square = (stored[0], round(stored[1] * pixel_aspect))[:: -1 if turns % 2 else 1]
    upright = cv2.resize(upright, square[::-1])
    for sample in samples:
        assert sample.placement.source_size == square
        np.testing.assert_allclose(
            (sample.frames[..., 2].mean(axis=(1, 2)) - 20) / 5, sample.timestamps * fps, atol=0.3
        )
        xy = sample.queries[None, :, 1:]
        shown = cv2.remap(sample.frames[0].astype(np.float32), xy, None, cv2.INTER_LINEAR)[0, :, :2] / 2
        claimed = cv2.remap(
            upright, sample.placement.to_source(xy), None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
        )[0]
        assert np.abs(shown - claimed).max() < 1
        assert np.abs((shown - claimed).mean(axis=0)).max() < 0.25


@pytest.mark.parametrize(("fps", "steps"), [(5, {1}), (25, {1, 2}), (250, set(range(9, 21)))])
def test_steps_follow_time_and_clips_cover_the_video(tmp_path, fps, steps):
    path = encode(tmp_path / "a.mkv", numbered(600), fps=fps, options={"g": "30"})
    samples = prepare(path, "clips.curate=false", "clips.max_motion=null").samples
    assert len(samples) == 4
    for sample in samples:
        assert sample.frames.shape == (12, 64, 96, 3)
        [step] = set(np.diff(numbers(sample)))
        assert step in steps
        np.testing.assert_allclose(sample.timestamps, numbers(sample) / fps, atol=1e-3)
    assert numbers(samples[0])[0] < 150 and numbers(samples[-1])[-1] > 450


@pytest.mark.parametrize(("speed", "steps"), [(0.25, set(range(9, 21))), (1.5, {4, 5}), (6, {1})])
@pytest.mark.parametrize("mover", ["camera", "subject"])
def test_fast_motion_is_thinned_less(tmp_path, mover, speed, steps):
    wide, frames = texture(64, 96), np.stack([texture(64, 96, seed=1)] * 260)
    rows = slice(None) if mover == "camera" else slice(20, 44)
    for t, frame in enumerate(frames):
        shift = np.float32([[1, 0, t * speed % 96], [0, 1, 0]])
        frame[rows] = cv2.warpAffine(wide, shift, (96, 64), borderMode=cv2.BORDER_WRAP)[rows]
    for sample in prepare(encode(tmp_path / "a.mp4", frames, fps=250), "clips.per_video=2").samples:
        [step] = set(np.diff(sample.timestamps * 250).round())
        assert len(sample.frames) == 12 and step in steps


def test_a_short_video_that_speeds_up_late_still_gives_a_whole_clip(tmp_path):
    wide = texture(64, 200)
    frames = np.stack([wide[:, left : left + 96] for left in np.cumsum([1] * 11 + [7] * 12)])
    path = encode(tmp_path / "a.mp4", frames)
    [sample] = prepare(path, "clips.per_video=1", "clips.min_fps=12", "clips.max_fps=13").samples
    np.testing.assert_allclose(np.diff(sample.timestamps), np.full(11, 1 / 25))


@pytest.mark.parametrize("form", ["file", "images"])
def test_choices_follow_the_seed_and_the_content_alone(tmp_path, form):
    def write(name, seed=0):
        frames = panning(60, (96, 192), seed)
        if form == "file":
            return encode(tmp_path / name, frames, format="mp4")
        (tmp_path / name).mkdir()
        for t, frame in enumerate(frames):
            cv2.imwrite(str(tmp_path / name / f"{t}.bmp"), frame)
        return tmp_path / name

    path = write("a")
    first, touched, moved = (
        prepare(path).samples,
        prepare(path, version="2").samples,
        prepare(write("b")).samples,
    )
    for one, other in zip(first * 2, touched + moved, strict=True):
        assert one.key != other.key and clip_identity(one.key) == clip_identity(other.key)
        np.testing.assert_array_equal(one.frames, other.frames)
        np.testing.assert_array_equal(one.queries, other.queries)
    placements = [sample.placement for sample in first]
    assert len(set(placements)) > 1 and len({clip_identity(sample.key) for sample in first}) == len(first)
    for different in prepare(path, "seed=1"), prepare(write("c", seed=1)):
        assert [sample.placement for sample in different.samples] != placements


def test_portrait_stays_portrait_and_small_videos_are_enlarged(tmp_path):
    [sample] = prepare(encode(tmp_path / "a.mp4", panning(20, (48, 24))), "clips.per_video=1").samples
    assert (sample.frames.shape, sample.placement.resized_size) == ((12, 96, 64, 3), (128, 64))


def test_the_papers_crop_and_steps(tmp_path):
    path = encode(tmp_path / "a.mp4", panning(60, (48, 160)))
    source, steps, lengths = read_video(path), set(), set()
    paper = "clips.resize=false clips.step=length clips.random_length=true clips.per_video=24"
    for sample in prepare(path, *paper.split(), "queries.sampler=uniform").samples:
        shown, left = (sample.timestamps * 25).round().astype(int), sample.placement.left
        np.testing.assert_array_equal(sample.frames, source[shown, :, left : left + 96])
        steps.update(np.diff(shown))
        lengths.add(len(shown))
    assert steps == {1, 2, 3} and lengths == set(range(8, 13))


def test_a_short_video_gives_one_short_clip_without_padding(tmp_path):
    prepared = prepare(encode(tmp_path / "a.mp4", numbered(9)))
    assert [numbers(sample).tolist() for sample in prepared.samples] == [list(range(9))]
    assert prepared.drops == {"duplicate": 3}


@pytest.mark.parametrize(
    ("reason", "frames"),
    [
        ("too short", lambda: panning(1)[[0, 0, 0]]),
        ("too small", lambda: panning(20, (8, 8))),
        ("black", lambda: np.zeros((40, 64, 96, 3), np.uint8)),
        (
            "frozen",
            lambda: np.uint8(texture(64, 96) * 0.8 + np.random.default_rng(0).normal(0, 3, (40, 64, 96, 1))),
        ),
        ("fade", lambda: np.uint8(np.linspace(texture(64, 96), texture(64, 96, seed=1), 30))),
        ("cut", lambda: np.concatenate([panning(6, seed=seed) for seed in range(8)])),
    ],
)
def test_a_video_without_clips_has_a_reason(tmp_path, reason, frames):
    with pytest.raises(BadVideo, match=f"^{reason}: "):
        prepare(encode(tmp_path / "a.mp4", frames()))


@pytest.mark.parametrize("bars", [0, 64])
@pytest.mark.parametrize("transition", ["cut", "dissolve", "through black", "through white"])
def test_no_clip_holds_a_transition(tmp_path, transition, bars):
    first, second = panning(80, seed=1), panning(80, seed=2)
    begin, end = (39, 40) if transition == "cut" else (30, 50)
    share = np.clip((np.arange(80) - begin) / (end - begin), 0, 1)[:, None, None, None]
    frames = first * (1 - share) + second * share
    if transition.startswith("through"):
        left = np.abs(2 * share - 1)
        frames = np.where(share < 0.5, first, second) * left + (1 - left) * 255 * ("white" in transition)
    frames = np.pad(frames.round().astype(np.uint8), [(0, 0), (0, 0), (bars, bars), (0, 0)])
    prepared = prepare(encode(tmp_path / "a.mp4", frames), "clips.per_video=16", "queries.sampler=uniform")
    spans = [(sample.timestamps[[0, -1]] * 25).round() for sample in prepared.samples]
    slack = transition != "cut"  # its first and last frames differ from the shots by a tenth at most
    assert all(last <= begin + slack or first >= end - slack for first, last in spans), spans
    assert {first >= end for first, _ in spans} == {False, True}
    assert len(spans) + prepared.drops.total() == 16


def drifting_light(kind):
    t, x = np.arange(80)[:, None, None, None], np.arange(96)[:, None]
    return 0.75 * np.exp(0.25 * np.sin(t / 6 + (x / 20 if kind == "cloud" else 0)))


@pytest.mark.parametrize("kind", ["exposure", "cloud"])
def test_light_that_keeps_drifting_costs_no_clip(tmp_path, kind):
    prepared = prepare(encode(tmp_path / "a.mp4", np.uint8(panning(80) * drifting_light(kind))))
    assert [len(sample.frames) for sample in prepared.samples] == [12] * 4


@pytest.mark.parametrize("into", ["another shot", "black"])
def test_a_fade_is_still_avoided_under_drifting_light(tmp_path, into):
    share = np.clip((np.arange(80) - 40) / 15, 0, 1)[:, None, None, None]
    frames = panning(80) * (1 - share) + (into != "black") * panning(80, seed=1) * share
    path = encode(tmp_path / "a.mp4", np.uint8(frames * drifting_light("exposure")))
    samples = prepare(path, "clips.per_video=8", "queries.sampler=uniform").samples
    spans = [(sample.timestamps[[0, -1]] * 25).round() for sample in samples]
    assert len(spans) >= 4 and all(last <= 41 or first >= 54 for first, last in spans), spans


def test_clips_keep_to_the_sound_parts_of_a_damaged_file(tmp_path):
    path = encode(tmp_path / "a.mkv", numbered(90), options={"g": "10"})
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 3] + bytes(500) + data[len(data) // 3 + 500 : len(data) * 9 // 10])
    samples = prepare(path, "clips.per_video=8", "clips.min_fps=25").samples
    assert len(samples) >= 4
    for sample in samples:
        np.testing.assert_array_equal(numbers(sample), round(sample.timestamps[0] * 25) + np.arange(12))


def test_no_clip_crosses_a_change_of_size_or_shows_squashed_frames(tmp_path):
    sizes = (64, 96), (128, 192), (96, 64)
    parts = [numbered(60, size)[20 * part :][:20] for part, size in enumerate(sizes)]
    (tmp_path / "a.h264").write_bytes(b"".join(encode(tmp_path / "p.h264", p).read_bytes() for p in parts))
    samples = prepare(tmp_path / "a.h264", "clips.per_video=8", "clips.curate=false").samples
    assert {tuple(np.unique(numbers(sample) // 20)) for sample in samples} == {(0,), (1,)}


def test_a_small_subject_before_a_fixed_camera_gets_queries(tmp_path):
    frames = np.stack([texture(256, 384)] * 30)
    for t, frame in enumerate(frames):
        cv2.circle(frame, (100 + 5 * t, 120), 5, (240, 240, 240), -1)
    settings = "clips.height=256 clips.width=384 clips.per_video=1"
    [sample] = prepare(encode(tmp_path / "a.mp4", frames), *settings.split()).samples
    t = sample.timestamps[sample.queries[:, 0].astype(int)] * 25
    on_subject = np.hypot(*(sample.queries[:, 1:] - np.stack([100 + 5 * t, 120 + 0 * t], 1)).T) < 6
    assert 0.7 < on_subject.mean() < 1


def test_a_mask_restricts_queries_and_steers_the_crop(tmp_path):
    path = encode(tmp_path / "a.mp4", panning(40, (128, 512)))
    mask = np.zeros((64, 256), np.uint8)
    mask[10:30, 230:250] = 1
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    prepared = prepare(path, f"queries.mask={tmp_path}/mask.png")
    xy = np.concatenate([sample.placement.to_source(sample.queries[:, 1:]) for sample in prepared.samples])
    assert len(xy) == 4 * 32
    assert (xy > [458, 18]).all() and (xy < [501, 61]).all()

    cv2.imwrite(str(tmp_path / "turned.png"), mask.T)
    with pytest.raises(BadVideo, match=r"bad mask.*64 x 256 is not the shape"):
        prepare(path, mask=str(tmp_path / "turned.png"))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("queries.sampler=orb", "one of sift"),
        ("queries.mask=no.png", "not found"),
        ("clips.per_video=9999", "GiB"),
    ],
)
def test_hopeless_settings_are_refused_before_the_job(override, message):
    check_settings(load_recipe())
    with pytest.raises(UsageError, match=message):
        check_settings(load_recipe(None, [override]))


def test_cameras_far_from_the_origin_make_a_bad_video_before_any_teacher_is_asked(tmp_path):
    extrinsics = np.eye(4)
    extrinsics[0, 3] = 5e6
    np.savez(tmp_path / "a.npz", depth=np.ones((20, 64, 96)), intrinsics=np.eye(3), extrinsics=extrinsics)
    with pytest.raises(BadVideo, match=r"bad geometry: .*from the origin"):
        prepare(encode(tmp_path / "a.mp4", panning(20)), geometry=str(tmp_path / "a.npz"))
