"""Where the files of a run lie, for the code that writes them and the report that reads them."""

from pseudotrack import storage

DATASET, STUDENT, REPORT = "dataset", "student", "report.html"  # in the folder of `run`
SUMMARY = "summary.json"  # in a training run's folder, once it has finished


def examples_url(run: storage.Url, step: int) -> str:
    return storage.join(run, "examples", f"step-{step:06d}.npz")
