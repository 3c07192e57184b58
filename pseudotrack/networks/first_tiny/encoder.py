"""A light encoder with two outputs: fine features for precision, and distinctive ones for search."""

from torch import Tensor, nn

from pseudotrack.networks.tiny.encoder import Residual, convolution, doubled, with_local_contrast

STRIDES = (2, 4)


class Encoder(nn.Module):
    def __init__(self, widths: tuple[int, int, int], channels: tuple[int, int]) -> None:
        """`widths` at strides 2, 4 and 8; `channels` of the two outputs."""
        super().__init__()
        half, quarter, eighth = widths
        self.to_half = nn.Sequential(convolution(4, half, 5, stride=2), nn.ReLU(True), Residual(half))
        self.to_quarter = nn.Sequential(
            convolution(half, quarter, stride=2), nn.ReLU(True), Residual(quarter)
        )
        self.to_eighth = nn.Sequential(
            convolution(quarter, eighth, stride=2),
            nn.ReLU(True),
            Residual(eighth),
            Residual(eighth, dilation=2),
            Residual(eighth),
            convolution(eighth, quarter, 1),
        )
        self.merge = Residual(quarter)
        self.search = convolution(quarter, channels[1], 1)
        self.fine = convolution(half, channels[0], 1)
        self.fine_context = convolution(quarter, channels[0], 1)

    def forward(self, images: Tensor) -> list[Tensor]:
        """(F, 3, H, W) -> unit vectors (F, H / stride, W / stride, C) at each of the strides."""
        half = self.to_half(with_local_contrast(images))
        quarter = self.to_quarter(half)
        quarter = self.merge(quarter + doubled(self.to_eighth(quarter), quarter))
        fine = self.fine(half) + doubled(self.fine_context(quarter), half)
        # In float32 whatever the precision: what is read from them are similarities within 0.01 of 1.
        return [_unit(maps.permute(0, 2, 3, 1).float()) for maps in (fine, self.search(quarter))]


def _unit(vectors: Tensor) -> Tensor:
    return vectors * ((vectors * vectors).sum(-1, keepdim=True) + 1e-6).rsqrt()
