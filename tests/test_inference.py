import itertools

import numpy as np
import pytest
import torch
from helpers import Brightness, write_picture, write_video
from PIL import Image

import tchnet


@pytest.mark.parametrize("name", ["tchnet_mobile", "tchnet_tiny"])
def test_the_bundled_weights_count_the_sample_and_not_blank_frames(name, photo):
    model = tchnet.optimize(tchnet.load_model(name))
    assert tchnet.predict(model, photo).count == pytest.approx(9, rel=0.15)
    for colour in ("black", "white", "green"):
        assert tchnet.predict(model, Image.new("RGB", (640, 480), colour)).count < 0.5


@pytest.mark.parametrize("size", [(1, 1), (31, 33), (800, 275), (5000, 9)])
def test_odd_sizes(mobile, photo, size):
    result = tchnet.predict(mobile, photo.resize(size))
    assert result.density.ndim == 2 and float(result.density.sum()) == pytest.approx(result.count, rel=1e-5)
    assert result.overlay().size == size and len(result.points()) == round(result.count)


def test_training_modes_and_statistics_are_kept():
    model = tchnet.create_model("tchnet_mobile").train()
    model.head.eval()
    modes, state = [m.training for m in model.modules()], {k: v.clone() for k, v in model.state_dict().items()}
    tchnet.predict(model, torch.rand(3, 40, 40))
    assert modes == [m.training for m in model.modules()]
    assert all(torch.equal(value, state[key]) for key, value in model.state_dict().items())


@pytest.mark.parametrize("scale", [0, -1, float("nan"), 1000])
def test_impossible_scales_are_refused(mobile, photo, scale):
    with pytest.raises(ValueError, match="scale"):
        tchnet.predict(mobile, photo, scale=scale)


def test_many_is_lazy_and_survives_a_reused_buffer():
    pulled, buffer = [], np.zeros((8, 8), np.uint8)

    def camera():
        for value in itertools.count():
            pulled.append(value)
            buffer[:] = value
            yield buffer

    results = list(itertools.islice(tchnet.predict_many(Brightness(), camera(), scale=1), 3))
    assert [round(result.count * 255) for result in results] == pulled == [0, 1, 2]
    assert [result.image.getpixel((0, 0))[0] for result in results] == [0, 1, 2]


def test_many_takes_folders_and_videos_and_goes_on_after_an_error(tmp_path, photo):
    write_picture(tmp_path / "10.png")
    write_video(tmp_path / "2.MP4", photo.resize((64, 48)))
    (tmp_path / "3.jpg").write_text("no")
    (tmp_path / "4.mp4").write_text("no")
    errors = []
    results = tchnet.predict_many(Brightness(), tmp_path, every=3, scale=1, on_error=errors.append)
    seen = [(result.source.name, result.frame, result.time) for result in results]
    assert seen == [("2.MP4", 0, 0), ("2.MP4", 3, 0.6), ("2.MP4", 6, 1.2), ("10.png", None, None)]
    assert "3.jpg" in str(errors[0]) and "4.mp4" in str(errors[1])
    with pytest.raises(ValueError, match=r"3\.jpg"):
        list(tchnet.predict_many(Brightness(), tmp_path, scale=1))


def test_a_cut_video_is_reported(tmp_path, photo):
    path = write_video(tmp_path / "a.avi", photo.resize((160, 120)), frames=30)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match=r"a\.avi.*truncated"):
        list(tchnet.predict_many(Brightness(), path, scale=1))


def test_a_phone_video_is_turned_upright(tmp_path):
    image = Image.new("RGB", (64, 48))
    image.paste("white", (0, 0, 16, 48))
    content = bytearray(write_video(tmp_path / "a.mp4", image, frames=1).read_bytes())
    matrix = content.index(b"tkhd") + 44  # a phone held upright stores a quarter turn clockwise here
    content[matrix : matrix + 20] = np.array([0, 65536, 0, -65536, 0], ">i4").tobytes()
    (tmp_path / "a.mp4").write_bytes(content)
    (result,) = tchnet.predict_many(Brightness(), tmp_path / "a.mp4", scale=1)
    assert result.size == (48, 64) and result.image.getpixel((24, 4))[0] > 200 > result.image.getpixel((24, 60))[0]


def test_a_grey_crowd_that_fills_the_frame_is_not_taken_for_gravel(mobile, shared):
    density = tchnet.predict(mobile, shared / "data/UCF_CC_50/44.jpg", scale=1.5).density
    assert torch.nn.functional.adaptive_avg_pool2d(density[None], 4).min() > 0.25 * density.mean()
