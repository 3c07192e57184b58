"""How depth and cameras are read and kept. Videos that have none are untouched by these."""

from dataclasses import dataclass

from pseudotrack.configs.fields import setting


@dataclass
class GeometrySettings:
    depth_scale: float | None = setting(
        None,
        "What integer depth is multiplied by, unless its files say: 0.001 turns millimetres into metres.",
        least=1e-9,
        most=1,
    )
    store_depth: bool = setting(False, "Keep each clip's depth in the dataset, beside its cameras.")
