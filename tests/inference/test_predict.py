import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import tchnet
from helpers import Brightness, grey, small_model, write_picture, write_video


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


@pytest.mark.parametrize("tile", [None, 64])
def test_a_batch_counts_as_its_pictures_do_alone(tmp_path, tile):
    files = [write_picture(tmp_path / f"{i}.png", (64 + 40 * (i % 2), 48), i) for i in range(7)]
    model, alone = Brightness(tile), [tchnet.predict(Brightness(tile), file).count for file in files]
    assert [result.count for result in tchnet.predict_many(model, files, batch_size=4)] == alone
    assert max(shape[0] for shape in model.shapes) > 1


def test_every_applies_to_frames_in_memory():
    results = tchnet.predict_many(Brightness(), (grey(level, (8, 8)) for level in range(7)), every=3)
    assert [(result.frame, round(result.count * 255)) for result in results] == [(0, 0), (3, 3), (6, 6)]


def test_threads_share_a_model_in_training_mode():
    model, image = small_model(), torch.rand(3, 96, 96)
    expected = tchnet.predict(model, image).count
    model.train()
    with ThreadPoolExecutor(4) as pool:
        counts = list(pool.map(lambda _: tchnet.predict(model, image).count, range(60)))
    assert counts == pytest.approx([expected] * 60) and all(module.training for module in model.modules())


def test_half_precision_is_right_or_refused():
    model, image = small_model().half(), torch.rand(3, 32, 32)
    assert tchnet.predict(model, image).count == pytest.approx(tchnet.predict(model.float(), image).count, rel=0.01)
    model.head.hidden[1].running_var.fill_(1e6)
    with pytest.raises(ValueError, match="overflowed"):
        tchnet.predict(model.half(), image)
