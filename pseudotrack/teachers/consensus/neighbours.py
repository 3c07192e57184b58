"""Whether an answer moves as the points around it do. Shapes and distances are those of `evidence`."""

import numpy as np

COLUMNS = 5
_NEIGHBOURS = 6
_PAIRS_AT_ONCE = 1 << 20


def disagreement(xy: np.ndarray, trust: np.ndarray, query_frames: np.ndarray) -> np.ndarray:
    """(T, N, K, COLUMNS), for answers (T, N, K, 2) that their teachers `trust` (T, N, K).

    The columns: how far the nearest neighbour was at the query, then how far the answer's motion is from
    the most alike neighbour's and from the typical one's, since the query and since the frame before.
    """
    frames, points, teachers, _ = xy.shape
    count = min(_NEIGHBOURS, points - 1)
    found = np.zeros((frames, points, teachers, COLUMNS), np.float32)
    if not count:
        found[..., 0] = 2
        return found
    # Places are complex numbers. Of each neighbour we take the teachers' mean, which a stray hardly moves.
    places = (xy[..., 0] + 1j * xy[..., 1]).astype(np.complex64)
    weights = trust + np.float32(0.01)
    support = (weights[..., None, :] / (4 + np.abs(places[..., None] - places[..., None, :]))).sum(-1)
    weights = weights * (support / support.max(-1, keepdims=True)) ** 4
    agreed = (places * weights).sum(-1) / weights.sum(-1)
    time = np.arange(frames)[:, None]
    block = max(1, _PAIRS_AT_ONCE // max(points, frames * teachers * count))
    for own in np.split(np.arange(points), range(block, points, block)):
        start = query_frames[own]
        apart = np.abs(agreed[start] - agreed[start, own][:, None])
        apart[np.arange(len(own)), own] = np.inf
        nearest = np.argpartition(apart, count - 1)[:, :count]
        columns = [np.broadcast_to(apart.min(1)[:, None] / 8, (frames, len(own), teachers))]
        for since in (np.broadcast_to(start, (frames, len(own))), time - np.sign(time - start)):
            theirs = agreed[time[..., None], nearest] - agreed[since[..., None], nearest]
            misses = np.sort(np.abs((places[:, own] - places[since, own])[..., None] - theirs[:, :, None]))
            columns += [misses[..., 0], misses[..., count // 2]]
        found[:, own] = np.log1p(np.stack(columns, -1)).clip(0, 4) / 2
    return found
