"""Telling a bad video from a failure that hits everything."""

from contextlib import suppress

from pseudotrack.dataset.commit import commit
from pseudotrack.errors import PseudotrackError, StorageOutage
from pseudotrack.pipeline.labeller import Report
from pseudotrack.pipeline.unit import Outcome

_MOST_HELD_WITH_CLIPS = 16  # each is a shard in the driver's memory
_HOPELESS_VIDEOS = 500  # the plan is shuffled: if so many give nothing, neither will the rest


class Suspects:
    """Units in which a teacher or the decoder failed wait until a later unit shows that the job works.

    So a broken job stops early and blames no video: the same command does them all once it is mended.
    """

    def __init__(self, url: str, limit: int, anything_labelled: bool) -> None:
        self._url, self._limit, self._anything_labelled = url, limit, anything_labelled
        self._held: list[Outcome] = []
        self._videos = 0

    @property
    def hopeless(self) -> bool:
        return self._videos >= _HOPELESS_VIDEOS and not self._anything_labelled

    def weigh(self, report: Report) -> None:
        self._videos += report.videos
        self._anything_labelled |= report.clips > 0
        if report.held:
            self._hold(report.held)
        elif report.clips:
            self._release()

    def finish(self) -> None:
        if self._reasons() and not self._anything_labelled:
            raise self._stop("Nothing was labelled")
        self._commit()

    def _hold(self, outcome: Outcome) -> None:
        if sum(bool(each.content.clips) for each in self._held) >= _MOST_HELD_WITH_CLIPS:
            self._release()  # a job that still labels this much is not broken
        self._held.append(outcome)
        if len(self._reasons()) >= self._limit:
            raise self._stop(f"{len(self._reasons())} videos in a row failed (cluster.failure_limit)")

    def _release(self) -> None:
        with suppress(StorageOutage):  # what is left waits for the next chance
            self._commit()

    def _commit(self) -> None:
        while self._held:
            commit(self._url, self._held[-1].content)
            self._held.pop()

    def _reasons(self) -> list[str]:
        return [reason for outcome in self._held if not outcome.content.clips for reason in outcome.suspect]

    def _stop(self, what: str) -> PseudotrackError:
        return PseudotrackError(
            f"{what}, so the job stopped and blamed no video. The last: {self._reasons()[-1]}"
        )
