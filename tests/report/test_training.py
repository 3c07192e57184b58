import json

from pseudotrack.report.page import write_report
from pseudotrack.student.train import train
from tests.made_dataset import make_dataset
from tests.report.test_page import text_of
from tests.student.small import recipe, write_start


def test_the_run_beside_a_dataset_is_shown_with_its_curves_and_its_start(tmp_path):
    dataset, start = make_dataset(tmp_path / "dataset"), write_start(tmp_path / "start.safetensors")
    train(dataset, tmp_path / "student", recipe(start, validation_clips=1, validations=1))
    summary = json.loads((tmp_path / "student" / "summary.json").read_text())
    before, after = (each["pseudo_labels"]["delta_avg"] for each in summary["validations"])

    write_report(dataset, tmp_path / "report.html")

    text = text_of(tmp_path / "report.html")
    assert summary["verdict"].replace("\n", " ") in text
    assert f"Loss {summary['loss_curve'][0]['loss']:.3g} → {summary['loss_curve'][-1]['loss']:.3g}" in text
    assert f"delta_avg {before:.1f} {after:.1f} {after - before:+z.1f}" in text
    assert "Agreement with the teachers shows harm, but not gains" in text
    assert "These clips were held out of training" in text
    assert "starting point student" in text
