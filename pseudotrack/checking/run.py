"""Running each trial where a job would run that work: on a Ray worker, with a GPU if it would get one."""

import pickle
import sys
import traceback
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pseudotrack import storage
from pseudotrack.checking import trials
from pseudotrack.checking.trials import Row
from pseudotrack.cluster import ray_session
from pseudotrack.configs.labelling import Teacher
from pseudotrack.configs.loading import Config, load_recipe
from pseudotrack.configs.recipe import Recipe
from pseudotrack.errors import PseudotrackError
from pseudotrack.pipeline.catalog import catalog
from pseudotrack.progress import say
from pseudotrack.student.start import load_start
from pseudotrack.teachers.pool import CheckedTeacher, check_teacher, wants_gpu

_FIELDS = ("device", "precision", "error", "speed", "peak_gb", "problem")


def check(
    config: Config = None, videos: Sequence[str] = (), out: storage.Url | None = None
) -> dict[str, Any]:
    """Try each teacher and a step of the student; also the first of `videos`, and writing to `out`."""
    recipe, rows = load_recipe(config), list[Row]()

    def attempt(part: str, name: str, trial: Callable[[], Row]) -> None:
        say(f"Checking the {part} {storage.redact(name)}")
        rows.append({"part": part, "name": storage.redact(name), **dict.fromkeys(_FIELDS), **_outcome(trial)})

    with ray_session(recipe.cluster.address) as private:
        worker, pool = _Worker(recipe, private), recipe.teachers.parsed_pool()
        # All are loaded first, because the pool as a whole decides whether a job asks for GPUs.
        failures = [_outcome(partial(worker.load, entry)) for entry in pool]
        for entry, failure in zip(pool, failures, strict=True):
            attempt("teacher", entry.name, failure.copy if failure else partial(worker.teacher, entry.name))
        attempt("student", recipe.student.init, worker.student)
        if videos:
            attempt("videos", videos[0], partial(worker.video, videos))
        if out:
            attempt("storage", storage.absolute(out), partial(worker.storage, storage.absolute(out)))
    passed = not any(row["problem"] for row in rows)
    return {"passed": passed, "versions": worker.versions or trials.versions(), "rows": rows}


@dataclass
class _Worker:
    """Its imports wait for the session, which sets Ray's environment."""

    recipe: Recipe
    private: bool
    teachers: dict[str, CheckedTeacher] = field(default_factory=dict)
    versions: dict[str, str] | None = None

    def load(self, entry: Teacher) -> Row:
        self.teachers[entry.name] = check_teacher(entry)
        return {}

    def teacher(self, name: str) -> Row:
        from pseudotrack.pipeline.executor.nodes import ShippedTeacher, live_nodes, pool_size

        teacher, can_use_gpu = self.teachers[name], wants_gpu(list(self.teachers.values()))
        size = pool_size(list(live_nodes().values()), self.recipe.cluster, can_use_gpu, 1)
        shipped = ShippedTeacher.of(teacher, leaves_this_machine=not self.private)
        gpus = size.gpus if teacher.gpu_gain else 0
        return self._run(lambda device: trials.try_teacher(shipped.on_this_node(), device), gpus)

    def student(self) -> Row:
        settings = self.recipe.student
        network, card, digest = load_start(settings, self.recipe.seed)
        pickled = pickle.dumps(network)  # a user's class can be imported only once the worker has our paths
        on_gpu = settings.device.startswith("cuda") or (settings.device == "auto" and _has_gpus())
        return self._run(
            lambda device: trials.try_student(
                pickle.loads(pickled), card, settings, device, digest != "random"
            ),
            float(on_gpu),
            "student.device=cpu",
        )

    def video(self, videos: Sequence[str]) -> Row:
        inputs, recipe = catalog(list(videos)), self.recipe
        if not inputs.sources:
            raise PseudotrackError("; ".join(": ".join(each) for each in inputs.skipped[:3]))
        source = inputs.sources[0]
        return self._run(lambda _: trials.try_video(source, recipe)) | {"name": storage.redact(source.name)}

    def storage(self, out: str) -> Row:
        question, answer = (storage.join(out, f".check-{uuid.uuid4().hex}") for _ in range(2))
        storage.publish(question, b"pseudotrack check")
        try:
            return self._run(lambda _: trials.try_storage(question, answer))
        finally:
            storage.remove(question)
            storage.remove(answer)

    def _run(
        self, trial: Callable[[str], Row], gpus: float = 0, on_cpus: str = "cluster.gpus_per_actor=0"
    ) -> Row:
        """In a process of its own, so that a crash fails one row, and the GPU is free for the next."""
        import ray

        if gpus and not _has_gpus():
            if self.private:
                raise PseudotrackError("the recipe asks for a GPU, and this machine has none")
            say("Waiting for a node with a GPU.")
        remote = ray.remote(max_calls=1, max_retries=0, num_cpus=0 if gpus else 1, num_gpus=gpus)(_on_worker)
        row, self.versions = ray.get(
            remote.remote(trial, on_cpus if gpus else None, list(map(storage.absolute, sys.path)))
        )
        return row


def _on_worker(
    trial: Callable[[str], Row], on_cpus: str | None, import_paths: list[str]
) -> tuple[Row, dict[str, str]]:
    """A trial that has a GPU comes with `on_cpus`, the setting that would do without one."""
    from pseudotrack.pipeline.executor.nodes import require_usable_gpu

    def on_device() -> Row:
        if on_cpus:
            require_usable_gpu(on_cpus)
        return trial("cuda" if on_cpus else "cpu")

    sys.path += [path for path in import_paths if path not in sys.path]
    return _outcome(on_device), trials.versions()


def _has_gpus() -> bool:
    import ray

    return bool(ray.cluster_resources().get("GPU"))


def _outcome(trial: Callable[[], Row]) -> Row:
    try:
        return trial()
    except PseudotrackError as error:
        return {"problem": storage.redact(str(error))}
    except Exception:
        return {"problem": storage.redact(traceback.format_exc().rstrip())}
