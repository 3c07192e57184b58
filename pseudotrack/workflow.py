"""The whole job: label, train, evaluate, report."""

from typing import Any

from pseudotrack import run_layout, storage
from pseudotrack.configs.loading import Config, load_recipe
from pseudotrack.dataset.layout import holds_dataset
from pseudotrack.pipeline.job import Videos, label
from pseudotrack.report.page import write_report
from pseudotrack.student.outdated import finish_setting_aside, set_aside_if_outdated
from pseudotrack.student.run_folder import RunFolder
from pseudotrack.student.train import check_training, train


def run(videos: Videos, out: storage.Url, config: Config = None) -> dict[str, Any]:
    """Label into `out/dataset`, fine-tune into `out/student` and write `out/report.html`.

    The same call resumes. Once it has finished, added videos get a new student, and the old one is kept
    as `out/student-1`.
    """
    recipe = load_recipe(config)
    dataset, student, report = (
        storage.join(out, name) for name in (run_layout.DATASET, run_layout.STUDENT, run_layout.REPORT)
    )
    if not holds_dataset(dataset):
        storage.require_empty(out, but=[run_layout.DATASET])
    with RunFolder(student).locked():
        finish_setting_aside(student)
        check_training(student, recipe)  # now, rather than after hours of labelling
        labelled = label(videos, dataset, recipe)
        set_aside_if_outdated(student, dataset, recipe.student.filter)
        trained = train([dataset], student, recipe)
        write_report(dataset, report, student)
    return {"dataset": labelled, "student": trained, "report": storage.redact(report)}
