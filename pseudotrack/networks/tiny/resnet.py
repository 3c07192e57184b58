"""The first three stages of ResNet-18 (He et al., 2016), frozen, under the names of timm's checkpoints."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pseudotrack.networks.checkpoints import load_strictly
from pseudotrack.networks.tiny.matching import unit

URL = "hf://timm/resnet18.a1_in1k/model.safetensors"
STRIDES = (8, 16)
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_NORM_OF = {"conv1": "bn1", "conv2": "bn2", "0": "1"}


class ResNet(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.channels = (2 * width, 4 * width)
        self.conv1 = nn.Conv2d(3, width, 7, 2, 3)
        self.layer1 = nn.Sequential(_Block(width, width), _Block(width, width))
        self.layer2 = nn.Sequential(_Block(width, 2 * width), _Block(2 * width, 2 * width))
        self.layer3 = nn.Sequential(_Block(2 * width, 4 * width), _Block(4 * width, 4 * width))
        self.requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        """(F, 3, H, W) from -1 to 1 -> unit vectors (F, H / stride, W / stride, C) at each of the strides."""
        mean, deviation = (images.new_tensor(each)[:, None, None] for each in (_MEAN, _DEVIATION))
        stem = self.conv1(((images + 1) / 2 - mean) / deviation)
        eighth = self.layer2(self.layer1(F.max_pool2d(stem, 3, 2, 1).relu_()))
        levels = (maps.permute(0, 2, 3, 1).float() for maps in (eighth, self.layer3(eighth)))
        # Rectified features all point the same way. What sets a place apart is its difference from the mean.
        return [unit(maps - maps.mean((1, 2), keepdim=True)) for maps in levels]

    def load_pretrained(self, tensors: Mapping[str, Tensor]) -> None:
        """Each batch norm is folded into the convolution before it."""
        folded = {}
        for name, layer in self.named_modules():
            if isinstance(layer, nn.Conv2d):
                parent, dot, own = name.rpartition(".")
                parts = ("weight", "bias", "running_mean", "running_var")
                gain, bias, mean, variance = (
                    tensors[f"{parent}{dot}{_NORM_OF[own]}.{part}"] for part in parts
                )
                scale = gain * torch.rsqrt(variance + 1e-5)
                folded[f"{name}.weight"] = tensors[f"{name}.weight"] * scale[:, None, None, None]
                folded[f"{name}.bias"] = bias - mean * scale
        load_strictly(self, folded)
        self.requires_grad_(False)


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1)
        self.downsample = nn.Sequential(*[nn.Conv2d(inputs, outputs, 1, stride)] * (stride > 1))

    def forward(self, maps: Tensor) -> Tensor:
        return (self.conv2(self.conv1(maps).relu_()) + self.downsample(maps)).relu_()
