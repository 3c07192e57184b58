"""One frame of `tiny` or `small` as an ONNX graph, whose state the caller hands back with the next frame."""

import copy
import io
import math
import warnings
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from pseudotrack.errors import UsageError
from pseudotrack.networks.tiny.network import TinyNetwork
from pseudotrack.networks.tiny.step import State
from pseudotrack.tracks import Size

INPUTS = ("frame", "queries", "time", "state")
OUTPUTS = ("xy", "visibility", "confidence", "visible", "next_state")
_OPSET = 17


class _OneFrame(nn.Module):
    def __init__(self, network: TinyNetwork) -> None:
        super().__init__()
        self.network = network
        self.shapes = [part.shape[2:] for part in network.step.blank(torch.zeros(1, 1, 2))]
        self.sizes = [math.prod(shape) for shape in self.shapes]

    def forward(self, frame: Tensor, queries: Tensor, time: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        """(H, W, 3) uint8, (N, 3) as t, x, y, the frame's number, and (N, S), which starts as zeros."""
        network, queries = self.network, queries[None]
        parts = zip(state[None].split(self.sizes, -1), self.shapes, strict=True)
        unpacked = State(*(part.reshape(1, -1, *shape) for part, shape in parts))
        maps, starting = network.encode_frames(frame[None]), queries[..., :1] == time
        after, logits, _ = network.advance(
            maps, unpacked, queries[..., 1:], starting, network.spec.iterations
        )
        visibility, confidence = (logits.sigmoid().where(~starting, 1.0) * (after.age > 0))[0].unbind(-1)
        visible = visibility * confidence > network.spec.rule.threshold
        return (
            after.xy[0],
            visibility,
            confidence,
            visible,
            torch.cat([part[0].flatten(1) for part in after], 1),
        )


def to_onnx(network: TinyNetwork, resolution: Size, licence: str) -> bytes:
    """For frames of one size and any number of points."""
    if not find_spec("onnx"):
        raise UsageError("Writing ONNX needs the extra `onnx`. Install it with: pip install '.[onnx]'")
    import onnx

    module, file = _OneFrame(copy.deepcopy(network)).requires_grad_(False).eval(), io.BytesIO()
    frame, points = torch.zeros(*resolution, 3, dtype=torch.uint8), 5
    example = frame, torch.zeros(points, 3), torch.tensor(0), torch.zeros(points, sum(module.sizes))
    # The tracing exporter takes seconds for these thousands of small operations, and the newer one a minute.
    torch.onnx.register_custom_op_symbolic("aten::mT", _swap_last_axes, _OPSET)
    with warnings.catch_warnings(
        action="ignore"
    ):  # that it is the older one, and that sizes become constants
        torch.onnx.export(
            module,
            example,
            file,  # type: ignore[arg-type]
            input_names=INPUTS,
            output_names=OUTPUTS,
            dynamic_axes={name: {0: "points"} for name in ("queries", "state", *OUTPUTS)},
            opset_version=_OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    onnx.helper.set_model_props(model, {"licence": licence})
    return model.SerializeToString()


def _swap_last_axes(graph: Any, values: Any) -> Any:
    *others, rows, columns = range(values.type().dim())
    return graph.op("Transpose", values, perm_i=[*others, columns, rows])
