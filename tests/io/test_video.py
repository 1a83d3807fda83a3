import numpy as np
import pytest

import tchnet
from helpers import Brightness, grey, write_video


def counted(source, **options):
    return list(tchnet.predict_many(Brightness(), source, **options))


@pytest.mark.parametrize("suffix", ["avi", "mp4", "mkv", "flv", "ts", "mts", "h264"])
def test_b_frames_come_in_order_from_a_folder(tmp_path, suffix):
    write_video(tmp_path / f"a.{suffix}", lambda i: grey(20 + 9 * i), 20, 25, "libx264", bf="3", b_strategy="0")
    results = counted(tmp_path)
    assert [result.time for result in results] == pytest.approx(np.arange(20) / 25, abs=1e-3)
    assert (np.diff([result.count for result in results]) > 0).all()


@pytest.mark.parametrize("suffix", ["avi", "mkv", "webm", "flv"])
def test_a_cut_video_gives_its_frames_and_then_an_error(tmp_path, photo, suffix):
    codec = {"webm": "libvpx", "flv": "flv"}.get(suffix, "mpeg4")
    path, errors = write_video(tmp_path / f"a.{suffix}", photo.resize((160, 120)), 40, codec=codec), []
    assert len(counted(path)) == 40
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])
    assert 3 < len(counted(path, on_error=errors.append)) < 40
    assert path.name in str(errors[0]) and "truncated" in str(errors[0])


@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1), (-1, -1)])
@pytest.mark.parametrize("swapped", [False, True])
def test_a_display_matrix_turns_and_mirrors(tmp_path, signs, swapped):
    image, matrix = grey(0), np.diag(signs)[::-1] if swapped else np.diag(signs)
    image.paste("white", (48, 32, 64, 48))
    content = bytearray(write_video(tmp_path / "a.mp4", image, frames=1).read_bytes())
    start = content.index(b"tkhd") + 44
    content[start : start + 20] = (np.array([*matrix[0], 0, *matrix[1]]) * 65536).astype(">i4").tobytes()
    (tmp_path / "a.mp4").write_bytes(content)
    (result,) = counted(tmp_path / "a.mp4")
    x, y = np.array([24, 16]) @ matrix + np.array(result.size) // 2  # MP4 multiplies a row of x and y by the matrix
    assert result.size == ((48, 64) if swapped else (64, 48)) and result.image.getpixel((x, y))[0] > 200
