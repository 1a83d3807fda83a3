import pytest
import torch

import tchnet
from helpers import ROOT, SAMPLE, SMALL_CMT, SMALL_TWINS, scramble_norms, small_model, small_vit

onnxruntime = pytest.importorskip("onnxruntime", reason="ONNX Runtime has no build for this Python")
Counter = pytest.importorskip("count_onnx").Counter


def assert_counts_agree(model, path, pictures):
    exported, alone = tchnet.load_model(path), Counter(str(path))
    for picture in pictures:
        expected, result = tchnet.predict(model, picture), tchnet.predict(exported, picture)
        assert (result.count, result.scale) == pytest.approx((expected.count, expected.scale), rel=0.01)
        assert alone(picture) == pytest.approx(expected.count, rel=0.05)


def test_mobile_takes_any_size_and_counts_as_the_library_does(run, mobile, photo, tmp_path):
    assert run("export", "m.onnx")[0] == 0
    (path,) = tmp_path.iterdir()
    assert str(ROOT).encode() not in path.read_bytes()
    session = onnxruntime.InferenceSession(path)
    for size in ((1, 1), (31, 33), (801, 275)):
        images = tchnet.io.images.to_tensor(photo.resize(size))[None] / 255
        density = torch.tensor(session.run(["density"], {"image": images.numpy()})[0])
        torch.testing.assert_close(density, mobile(images), rtol=1e-3, atol=1e-5)
    assert_counts_agree(mobile, path, [photo, photo.reduce(2), photo.resize((2000, 1500))])
    count = float(run("count", SAMPLE, "--model", path)[1].split()[-1])
    assert count == pytest.approx(tchnet.predict(mobile, photo).count, abs=0.06)


@pytest.mark.parametrize(
    ("name", "backbone_args"),
    [("tchnet_tiny", SMALL_CMT), ("cctrans_small", SMALL_TWINS)],
)
def test_attention_models_declare_their_size(name, backbone_args, photo, tmp_path):
    model = scramble_norms(tchnet.create_model(name, backbone_args=backbone_args))
    tchnet.export_onnx(model, path := tmp_path / "m.onnx")
    assert onnxruntime.InferenceSession(path).get_inputs()[0].shape == ["batch", 3, 256, 256]
    assert_counts_agree(model, path, [photo.resize((500, 100))])


def test_a_vit_takes_any_size(photo, tmp_path):
    tchnet.export_onnx(model := small_vit(head_size=20), tmp_path / "m.onnx")
    assert_counts_agree(model, tmp_path / "m.onnx", [photo, photo.resize((70, 50))])


def test_a_fixed_size_and_opset(run, photo, tmp_path):
    (model := small_model()).save_pretrained("model")
    assert run("export", "m.onnx", "--model", "./model", "--size", "320x240", "--opset", 18)[0] == 0
    assert onnxruntime.InferenceSession("m.onnx").get_inputs()[0].shape == [1, 3, 240, 320]
    assert pytest.importorskip("onnx").load("m.onnx").opset_import[0].version == 18
    assert_counts_agree(model, tmp_path / "m.onnx", [photo.resize((320, 240)), photo])
    assert "multiples of 8" in run("export", "n.onnx", "--model", "./model", "--size", "33x33")[2]
