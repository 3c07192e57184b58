import json
import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from pseudotrack import storage
from pseudotrack.configs.loading import load_recipe
from pseudotrack.dataset.commit import commit
from pseudotrack.dataset.encoding import encode_sample
from pseudotrack.dataset.index import save_index
from pseudotrack.dataset.plans import Entry, extend_plan, read_plan
from pseudotrack.dataset.reader import open_dataset
from pseudotrack.dataset.shard import UnitContent
from pseudotrack.errors import UsageError
from pseudotrack.report.page import write_report
from pseudotrack.report.players import player
from pseudotrack.seeds import generator
from pseudotrack.tracks import TrackerInfo
from tests.made_dataset import make_dataset, sliding_sample
from tests.report.browser import CHROMIUM, browser

TEACHERS = ("first", "second")
AWKWARD = '"><img src=x onerror=alert(1)><script>alert(2)<!-- $style & ü.mp4'


def add_video(url, source, change=lambda sample: sample, **facts):
    plan = read_plan(url)
    extend_plan(url, plan, [Entry(source, "1", plan.next_unit)])
    sample = change(sliding_sample(f"added{plan.next_unit}", source, teachers=TEACHERS))
    commit(url, UnitContent(plan.next_unit, [encode_sample(sample, load_recipe({}))], **facts))


def skip(url, reasons):
    extend_plan(url, read_plan(url), [Entry(source, None, None, why) for source, why in reasons.items()])


def text_of(path):
    return re.sub(r"\s+", " ", re.sub(r"<[^>]*>", " ", path.read_text()))


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    def second_teacher_astray(sample):
        first = sample.labels["first"]
        return replace(sample, labels={"first": first, "second": replace(first, xy=first.xy + 9)})

    folder = tmp_path_factory.mktemp("report")
    info = TrackerInfo("CC BY-NC 4.0", commercial_use=False)
    url = make_dataset(folder / "a<b>&c", videos=2, teachers=TEACHERS, info=info)
    add_video(url, f"/videos/{AWKWARD}", second_teacher_astray, drops={"scene cut": 7})
    skip(url, {f"/skipped/{AWKWARD}": f"unreadable: {AWKWARD}", "https://me:hunter2@host/a.mp4": "gone"})
    write_report(url, folder / "report.html")
    return folder / "report.html"


@pytest.fixture(scope="module")
def page(tmp_path_factory, report):
    if not CHROMIUM:
        pytest.skip("Chromium is not on PATH")
    with browser(tmp_path_factory.mktemp("profile")) as page:
        page.open(report)
        yield page


def test_it_tells_what_was_labelled_skipped_and_dropped_and_on_what_terms(report):
    text = text_of(report)

    assert "videos labelled 3 videos skipped 2 clips 5 frames 40" in text
    assert "non-commercial use only" in text
    assert "second 5 CC BY-NC 4.0 not allowed" in text
    assert "https://host/a.mp4 gone" in text
    assert "scene cut 7" in text
    assert re.search(r"track 1\.0 40\.0 \d+%", text)  # its share depends on how long the upload really took
    assert "hunter2" not in report.read_text()


def test_the_clip_on_which_teachers_differ_is_the_worst(report):
    best, worst = text_of(report).split("The best")[1].split("The worst")

    assert "100% agreement" in best
    assert "alert(1)" in worst
    assert "alert(1)" not in best
    assert " 0% agreement" in worst


def test_in_a_browser_it_loads_nothing_logs_nothing_and_names_stay_text(page, report):
    requested = {each["request"]["url"] for each in page.heard("Network.requestWillBeSent")}

    assert {url for url in requested if not url.startswith("data:")} == {report.as_uri()}
    assert not page.heard("Log.entryAdded") + page.heard("Runtime.exceptionThrown")
    assert page.evaluate("document.querySelectorAll('script, img:not([hidden]), b').length") == 1
    assert f"/skipped/{AWKWARD}" in page.evaluate("document.body.innerText")


def test_clips_play_and_pause(page):
    pictures = page.evaluate("""(async () => {
        const card = document.querySelector(".player"), canvas = card.querySelector("canvas");
        const after = (ms) => new Promise((done) => setTimeout(() => done(canvas.toDataURL()), ms));
        const first = await after(0);
        while (await after(20) === first);
        card.querySelector("button").click();
        return [await after(0), await after(200), card.querySelector("button").textContent];
    })()""")

    assert pictures[0] == pictures[1]
    assert pictures[2] == "Play"


def test_dots_are_drawn_where_the_labels_are(page, report):
    dataset = open_dataset(report.parent / "a<b>&c")
    tracks = dataset.read(len(dataset) - 1).labels["first"]
    # This clip's teachers never agree, so by agreement its dots are red.
    red = page.evaluate("""(() => {
        const view = document.getElementById("view").elements;
        const card = document.querySelector(".gallery:last-child .player");
        const slider = card.querySelector("input");
        [view.colour.value, view.trails.checked, slider.value] = ["agreement", false, 5];
        slider.dispatchEvent(new Event("input"));
        const { data } = card.querySelector("canvas").getContext("2d").getImageData(0, 0, 768, 512);
        const isRed = (at) => data[4 * at] > 250 && Math.max(data[4 * at + 1], data[4 * at + 2]) < 45;
        return [...Array(768 * 512).keys()].filter(isRed).map((at) => [at % 768, Math.floor(at / 768)]);
    })()""")

    apart = np.linalg.norm(
        (np.array(red)[:, None] + 0.5) / 8 - 0.5 - tracks.xy[5, tracks.visible[5]], axis=-1
    )
    assert apart.min(0).max() < 0.2
    assert apart.min(1).max() < 0.7


def test_the_page_stays_small_for_a_million_clips_and_many_skipped_videos(tmp_path):
    url = make_dataset(tmp_path / "dataset", teachers=TEACHERS)
    rng = generator(0)
    index = open_dataset(url).index.take(np.sort(rng.integers(6, size=1_000_000)))
    motion = pa.array(rng.exponential(2, len(index)), pa.float32())
    save_index(url, index.set_column(index.column_names.index("motion"), "motion", motion))
    skip(url, {f"/{'long' * 100}/{n}.mp4": f"reason {n % 500}" for n in range(20_000)})

    result = write_report(url, tmp_path / "report.html")

    text = text_of(tmp_path / "report.html")
    assert result["bytes"] < 1e6
    assert result["clips"] == 16
    assert "first 1,000,000" in text
    assert "median 1.39 px" in text
    assert "other reasons 19,200" in text


def test_twenty_players_of_the_hardest_kind_fit_the_page():
    sample = sliding_sample("key", "noise.mp4", 96, (360, 480), 2000, "abcdefgh")
    noise = generator(0).integers(0, 256, sample.frames.shape, np.uint8)
    card = player(replace(sample, frames=noise), sample.queries, sample.labels)

    assert 20 * sum(len(value) for each in card.iter() for value in each.attrib.values()) < 18e6


def test_an_empty_dataset_and_a_damaged_shard_are_reported_not_fatal(tmp_path):
    url = make_dataset(tmp_path / "dataset", videos=0)
    extend_plan(url, read_plan(url), [Entry("/videos/late.mp4", "1", 0)])
    write_report(url, tmp_path / "empty.html")
    make_dataset(url, videos=2)
    (tmp_path / "dataset" / "shards" / "000001.tar").write_bytes(b"")

    assert write_report(url, tmp_path / "damaged.html")["clips"] >= 2
    assert "Labelling is not finished" in text_of(tmp_path / "empty.html")
    assert "000001.tar is damaged" in text_of(tmp_path / "damaged.html")


def test_wrong_calls_write_nothing(tmp_path):
    url = make_dataset(tmp_path / "dataset", videos=1)
    with pytest.raises(UsageError, match=r"must end in \.html"):
        write_report(url, f"{url}/dataset.json")
    with pytest.raises(UsageError, match="not a finished training run"):
        write_report(url, tmp_path / "report.html", run=url)
    with pytest.raises(UsageError, match="not a dataset"):
        write_report(tmp_path, tmp_path / "report.html")
    assert [path.name for path in tmp_path.iterdir()] == ["dataset"]


def test_the_command_reads_and_writes_a_bucket(cli, bucket):
    url = make_dataset(f"{bucket}/dataset", videos=1)
    result = json.loads(cli("report", url, "--out", f"{bucket}/report.html", "--json").stdout)

    assert result["clips"] == 2  # each once
    assert result["bytes"] == len(storage.read_bytes(f"{bucket}/report.html"))
