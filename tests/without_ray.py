from contextlib import contextmanager
from itertools import islice
from unittest import mock

import cv2

from pseudotrack.pipeline.failures import read_or_fail
from pseudotrack.pipeline.worker import Worker


class WithoutRay:
    """Runs a job's units on a worker in this process. With `limit`, Ctrl-C comes after so many."""

    def __init__(self):
        self.limit, self.videos = None, []

    @contextmanager
    def in_place_of_ray(self):
        threads = cv2.getNumThreads()
        try:
            with mock.patch("pseudotrack.pipeline.job.run_units", self):
                yield self
        finally:
            cv2.setNumThreads(threads)

    def __call__(self, task, units, teachers, anything_done):
        worker = Worker(task, teachers, cores=1, has_gpu=False)
        worker.require_tracking()
        for unit in islice(units, self.limit):
            self.videos += [source.name for source in unit.sources]
            if worker.run(unit, read_or_fail, 1).suspects:
                worker.commit(unit.number)
        if self.limit is not None and self.limit < len(units):
            raise KeyboardInterrupt
