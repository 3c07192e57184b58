"""What a job does with each video. The plan, the workers and the commits are the same for every task."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from pseudotrack import storage
from pseudotrack.configs.public import public_form, secrets_in
from pseudotrack.configs.recipe import Recipe
from pseudotrack.dataset import layout, writer
from pseudotrack.dataset.plans import Plan
from pseudotrack.dataset.records import Records
from pseudotrack.dataset.shard import TARS, ShardFormat, UnitContent
from pseudotrack.pipeline.catalog import catalog
from pseudotrack.pipeline.failures import VideoFailed
from pseudotrack.pipeline.inference import Teachers
from pseudotrack.pipeline.source import Catalog, Source
from pseudotrack.teachers.pool import CheckedTeacher

# As `read_or_fail`, but perhaps in another process, so that a decoder's crash costs no teacher.
Reader = Callable[..., Any]

_MAX_REASON_LENGTH = 500
_FOLDERS = re.compile(r"""(?<=')/[^']*/|(?<![\w:/.])/(?:[^\s/'"]+/)+""")  # of a path, quoted or not


@dataclass(frozen=True)
class Task(ABC):
    """What a job makes of each video, and where it goes. Every worker gets a copy."""

    title: ClassVar[str] = "Labelling"
    done: ClassVar[str] = "labelled"
    shards: ClassVar[ShardFormat] = TARS

    url: str
    recipe: Recipe
    stored_names: dict[str, str] = field(default_factory=dict, kw_only=True)  # of teachers, in the dataset

    @abstractmethod
    def process(self, source: Source, read: Reader, teachers: Teachers) -> UnitContent:
        """All that one video adds to its unit. Raises `VideoFailed`."""

    def find(self, videos: list[storage.Url]) -> Catalog:
        return catalog(videos)

    def fitted(self, inputs: Catalog, stored: dict[str, Any] | None) -> Self:
        """With what it must know of all the inputs, and of the description that its folder already has."""
        return self

    def video_threads(self, readers: int, lanes: int) -> int:
        """How many videos a worker has under way: enough to keep both busy."""
        return readers + lanes + 1

    def retire(self, plan: Plan, committed: Records) -> bool:
        """Take out the results that the plan has replaced, if any must go. Clips stay."""
        return False

    def named(self, inputs: Catalog, plan: Plan) -> Catalog:
        """The inputs as this task's plan knows them."""
        return inputs

    def describe(self, teachers: Sequence[CheckedTeacher]) -> dict[str, Any]:
        """All that decides its results, for `dataset.json`."""
        recipe = public_form(self.recipe, hide_folders=True)
        names = writer.pool_names(recipe)
        described = {
            name: layout.describe_teacher(public_form(each.kind, True), each.info, each.weights_sha256)
            | each.other_hashes
            for name, each in zip(names, teachers, strict=True)
        }
        description = writer.describe(recipe, described)
        if mask := self.recipe.queries.mask:
            description["mask_sha256"] = hashlib.sha256(storage.read_bytes(mask)).hexdigest()
        return description

    def without_secrets(self, text: str) -> str:
        """A teacher's error may quote its options."""
        for secret in secrets_in(self.recipe.teachers.pool):
            text = text.replace(secret, "(hidden)")
        return text

    def reason(self, failure: VideoFailed, source: Source) -> str:
        """As it may be stored, and so published."""
        text = storage.redact(self.without_secrets(failure.reason))
        for url in (source.url, *source.companions.values(), self.recipe.queries.mask or ""):
            if url.rfind("/") > 0 and storage.is_local(url):  # these folders' names may hold spaces
                text = text.replace(url[: url.rfind("/") + 1], "")
        return _FOLDERS.sub("", text)[:_MAX_REASON_LENGTH]
