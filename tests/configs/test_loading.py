import pytest

from pseudotrack.configs.loading import load_recipe, public_form
from pseudotrack.errors import UsageError

TEXT = "seed: 3\nclips:\n  frames: 12\nstudent:\n  learning_rate: 1e-3\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recipe_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "mine.yaml").write_text(TEXT, encoding, newline="\r\n")
    recipe = load_recipe(tmp_path / "mine.yaml")
    assert (recipe.seed, recipe.clips.frames, recipe.student.learning_rate) == (3, 12, 0.001)


def test_overrides_beat_the_file_which_beats_what_it_extends(tmp_path):
    (tmp_path / "base.yaml").write_text("extends: paper\nseed: 5\n")
    (tmp_path / "mine.yaml").write_text("extends: base.yaml\nclips: {frames: 12, height: 64}\n")
    recipe = load_recipe(tmp_path / "mine.yaml", ["clips.frames=10", "teachers.pool=[tapir]"])
    assert (recipe.seed, recipe.clips.frames, recipe.clips.height, recipe.clips.width) == (5, 10, 64, 512)
    assert recipe.teachers.pool == ["tapir"]
    assert load_recipe(recipe) == load_recipe(public_form(recipe)) == recipe


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("clips.frame=3", "Did you mean clips.frames"),
        ("clips.frames.x=3", "clips.frames"),
        ("clips.frames=many", "clips.frames"),
        ("clips.frames=2.5", "clips.frames"),
        ("clips.frames=", "clips.frames"),
        ("clips.frames=1", "clips.frames must be at least 2"),
        ("student.learning_rate=.nan", "student.learning_rate"),
        ("clips=3", "clips is a section"),
        ("seed", "key=value"),
        ("teachers.pool=tapir", "teachers.pool"),
        ("teachers.pool=[a, a]", "twice"),
        ("teachers.pool=[{name: a, weight: 2}]", "Unknown key 'weight'"),
        ("teachers.pool=[{name: a, share: 0}]", "share"),
        ("teachers.pool=[{name: a, tracker: 3}]", "must be text"),
        ("seed=2024-13-01", "seed"),
        ("cluster.clip_deadline=.inf", "at most"),
        ("teachers.per_clip=9", "teachers.per_clip"),
    ],
)
def test_a_wrong_setting_is_named(override, message):
    with pytest.raises(UsageError, match=message):
        load_recipe(None, [override])


def test_a_stored_recipe_holds_no_credentials():
    recipe = load_recipe(
        {"teachers.pool": [{"name": "tapir", "weights": "https://ann:secret@host/w.pt?t=secret"}]}
    )
    assert "secret" in str(recipe) and "secret" not in str(public_form(recipe))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("clips: {frames: 8}\nclips: {height: 64}", "duplicate key clips"),
        ("- seed", "key: value"),
        ("7", "key: value"),
    ],
)
def test_a_file_that_is_not_what_its_author_meant_is_refused(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(UsageError, match=message):
        load_recipe(tmp_path / "mine.yaml")


def test_one_teacher_is_changed_or_added_without_retyping_the_pool():
    changes = ["tapir.weights=/t.pt", "tapir.options.iterations=2", "0.share=3", "own.tracker=own:Own"]
    assert load_recipe("full", [f"teachers.pool.{change}" for change in changes]).teachers.pool == [
        {"name": "cowtracker", "share": 3},
        "cotracker3_offline",
        "cotracker3_online",
        {"name": "tapir", "weights": "/t.pt", "options": {"iterations": 2}},
        {"name": "own", "tracker": "own:Own"},
    ]
    with pytest.raises(UsageError, match=r"teachers\.pool\.9"):
        load_recipe("full", ["teachers.pool.9.share=1"])
