"""The sizes of CoWTracker."""

from dataclasses import dataclass

SIDE_MULTIPLE = 112  # 14 for the backbone's patches, 16 for the side network


@dataclass(frozen=True)
class Sizes:
    backbone_width: int
    encoder_blocks: int
    tapped_pairs: tuple[int, ...]  # of frame and global blocks; the last tapped pair is the last pair
    backbone_levels: tuple[int, ...]
    backbone_outputs: int
    side_outputs: int
    state_width: int
    video_width: int
    video_levels: tuple[int, ...]


SIZES = {
    "released": Sizes(
        backbone_width=1024,
        encoder_blocks=24,
        tapped_pairs=(4, 11, 17, 23),
        backbone_levels=(256, 512, 1024, 1024),
        backbone_outputs=128,
        side_outputs=128,
        state_width=64,
        video_width=384,
        video_levels=(48, 96, 192, 384),
    ),
    "reduced": Sizes(
        backbone_width=128,
        encoder_blocks=2,
        tapped_pairs=(1, 2, 4, 5),
        backbone_levels=(32, 64, 128, 128),
        backbone_outputs=48,
        side_outputs=40,
        state_width=32,
        video_width=192,
        video_levels=(24, 48, 96, 192),
    ),
}
