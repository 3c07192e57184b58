"""How depth and cameras are read and kept. Videos that have none are untouched by these."""

from dataclasses import dataclass

from pseudotrack.configs.fields import setting


@dataclass
class GeometrySettings:
    depth_scale: float | None = setting(
        None,
        "Factor for integer depth whose files state none: 0.001 turns millimetres into metres.",
        least=1e-9,
        most=1,
    )
    store_depth: bool = setting(False, "Store each clip's depth in the dataset, as well as its cameras.")
