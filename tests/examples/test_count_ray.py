import pytest

import tchnet
from helpers import grey, write, write_picture, write_video

pytest.importorskip("ray", reason="Ray has no build for this Python")


@pytest.mark.parametrize("remote", [False, True])
def test_a_worker_gives_the_librarys_counts_and_a_row_for_a_bad_file(mobile, tmp_path, remote):
    import pyarrow

    from count_ray import Worker, fs

    good = [write_picture(tmp_path / "a.jpg"), write_video(tmp_path / "b.avi", grey(90), frames=3)]
    paths = [path.name if remote else str(path) for path in (write(tmp_path / "bad.jpg", "no"), *good)]
    files = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem()) if remote else fs.LocalFileSystem()
    bad, *rows = Worker(files, "tchnet_mobile", 2, "cpu")(pyarrow.table({"path": paths})).to_pylist()
    assert bad["count"] is None and bad["error"].startswith(f"{paths[0]}: not a picture")
    expected = [result.count for result in tchnet.predict_many(mobile, good, every=2)]
    assert [row["count"] for row in rows] == pytest.approx(expected, abs=0.011)
    assert [(row["source"], row["frame"]) for row in rows] == [(paths[1], None), (paths[2], 0), (paths[2], 2)]
