"""The whole recipe."""

from dataclasses import dataclass, field

from pseudotrack.configs.clips import ClipSettings, QuerySettings
from pseudotrack.configs.fields import setting
from pseudotrack.configs.geometry import GeometrySettings
from pseudotrack.configs.labelling import ClusterSettings, ShardSettings, TeacherSettings
from pseudotrack.configs.student import PretrainSettings, StudentSettings


@dataclass
class Recipe:
    seed: int = setting(0, "Seed of every random choice.", least=0)
    clips: ClipSettings = field(default_factory=ClipSettings)
    queries: QuerySettings = field(default_factory=QuerySettings)
    geometry: GeometrySettings = field(default_factory=GeometrySettings)
    teachers: TeacherSettings = field(default_factory=TeacherSettings)
    shards: ShardSettings = field(default_factory=ShardSettings)
    cluster: ClusterSettings = field(default_factory=ClusterSettings)
    student: StudentSettings = field(default_factory=StudentSettings)
    pretrain: PretrainSettings = field(default_factory=PretrainSettings)
