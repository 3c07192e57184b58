"""Telling a bad video from a failure that hits everything."""

from pseudotrack.errors import PseudotrackError
from pseudotrack.pipeline.worker import Report

_MAX_HELD_WITH_CLIPS = 16  # each is a shard in an actor's memory
_MAX_FRUITLESS_VIDEOS = 500  # the plan is shuffled: if so many give nothing, neither will the rest


class CircuitBreaker:
    """Units in which a teacher or the decoder failed are held until a later unit shows that the job works.

    So a broken job stops early and blames no video: the same command does them all once it is mended.
    """

    def __init__(self, limit: int, anything_done: bool) -> None:
        self._limit, self._anything_done = limit, anything_done
        self._held: list[Report] = []
        self._videos = 0

    @property
    def is_fruitless(self) -> bool:
        return self._videos >= _MAX_FRUITLESS_VIDEOS and not self._anything_done

    def record(self, report: Report) -> list[int]:
        """The held units that may now be committed. Raises if the job is broken."""
        self._videos += report.videos
        self._anything_done |= report.clips > 0
        if not report.suspects:
            return self._release() if report.clips else []
        # A job that still makes this much is not broken.
        released = (
            self._release() if sum(each.clips > 0 for each in self._held) >= _MAX_HELD_WITH_CLIPS else []
        )
        self._held.append(report)
        if len(self._reasons()) >= self._limit:
            raise self._stop(f"{len(self._reasons())} videos in a row failed (cluster.failure_limit)")
        return released

    def finish(self) -> list[int]:
        """As `record`, once no unit is left to show anything."""
        if self._reasons() and not self._anything_done:
            raise self._stop("Nothing was labelled or tracked")
        return self._release()

    def _release(self) -> list[int]:
        units, self._held = [report.unit for report in self._held], []
        return units

    def _reasons(self) -> list[str]:
        return [reason for report in self._held if not report.clips for reason in report.suspects]

    def _stop(self, what: str) -> PseudotrackError:
        return PseudotrackError(
            f"{what}, so the job stopped. No video is marked as bad. The last error: {self._reasons()[-1]}"
        )
