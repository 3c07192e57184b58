import cv2
import numpy as np

from pseudotrack.media.point_clouds import colours_at, write_point_clouds
from pseudotrack.tracks import VisibilityRule


def test_another_library_reads_each_frames_known_points(tmp_path, capsys):
    rng = np.random.default_rng(0)
    xyz = rng.normal(size=(3, 4, 3)).astype(np.float32)
    xyz[2, 1] = np.nan
    tracks = VisibilityRule().tracks(np.zeros((3, 4, 2)), np.ones((3, 4)), xyz=xyz, dynamic=np.eye(3, 4) > 0)
    frames = rng.integers(256, size=(3, 5, 6, 3), dtype=np.uint8)
    colours = colours_at(frames, np.array([[0, -1, 0], [1, 6, 5], [2, 3.4, 0.6], [0, 1, 2]]))
    np.testing.assert_array_equal(colours, frames[[0, 1, 2, 0], [0, 4, 1, 2], [0, 5, 3, 1]])

    write_point_clouds(tmp_path / "a.b.ply", [tracks[:2], tracks[2:]], colours)
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"a.b_0000{t}.ply" for t in range(3)]
    points, _, read_colours = cv2.loadPointCloud(str(tmp_path / "a.b_00002.ply"))
    np.testing.assert_array_equal(points.reshape(-1, 3), xyz[2, [0, 2, 3]])
    np.testing.assert_allclose(read_colours.reshape(-1, 3) * 255, colours[[0, 2, 3]], atol=1e-3)

    assert not capsys.readouterr().err
    write_point_clouds(tmp_path / "a.b.ply", [tracks[:2]], colours)
    assert "a.b_00002.ply and any after it are left from an earlier series" in capsys.readouterr().err
