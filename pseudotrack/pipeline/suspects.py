"""Telling a bad video from a failure that hits everything."""

from contextlib import suppress

from pseudotrack.dataset.commit import commit
from pseudotrack.errors import PseudotrackError, StorageOutage
from pseudotrack.pipeline.unit import Outcome

_MOST_HELD_WITH_CLIPS = 16  # each is a shard in the driver's memory


class Suspects:
    """Units in which a teacher or the decoder failed wait until a later unit shows that the job works.

    So a broken job stops early and blames no video: the same command does them all once it is mended.
    """

    def __init__(self, url: str, limit: int) -> None:
        self._url, self._limit = url, limit
        self._held: list[Outcome] = []

    def hold(self, outcome: Outcome) -> None:
        if sum(bool(each.content.clips) for each in self._held) >= _MOST_HELD_WITH_CLIPS:
            self.release()  # a job that still labels this much is not broken
        self._held.append(outcome)
        if len(self._reasons()) >= self._limit:
            raise self._stop(f"{len(self._reasons())} videos in a row failed (cluster.failure_limit)")

    def release(self) -> None:
        with suppress(StorageOutage):  # what is left waits for the next chance
            self._commit()

    def finish(self, anything_labelled: bool) -> None:
        if self._reasons() and not anything_labelled:
            raise self._stop("Nothing was labelled")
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
