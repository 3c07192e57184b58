from pseudotrack.cli.common import DatasetArgument, JsonOption, show
from pseudotrack.cli.summaries import dataset_summary


def status(dataset: DatasetArgument, as_json: JsonOption = False) -> None:
    """Show a job's progress and the videos that it skipped."""
    from pseudotrack.pipeline.changes import status_with_changes

    result = status_with_changes(dataset)
    show(result, dataset_summary(result), as_json)
