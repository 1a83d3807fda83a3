import onnxruntime
import pytest
import torch
from helpers import ROOT, SAMPLE, SMALL_CMT, scramble_norms

import tchnet
from count_onnx import count
from tchnet import cli


def test_mobile_takes_any_size(mobile, photo, tmp_path):
    assert cli.main(["export", str(tmp_path / "m.onnx")]) == 0
    (path,) = tmp_path.iterdir()
    assert str(ROOT).encode() not in path.read_bytes()
    session = onnxruntime.InferenceSession(path)
    for size in ((1, 1), (31, 33), (64, 128), (801, 275)):
        images = tchnet.images.to_tensor(photo.resize(size))[None] / 255
        torch.testing.assert_close(
            torch.tensor(session.run(None, {"image": images.numpy()})[0]), mobile(images), rtol=1e-3, atol=1e-5
        )
    assert count(session, photo) == pytest.approx(tchnet.predict(mobile, SAMPLE, scale=1).count, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "backbone_args"),
    [("tchnet_tiny", SMALL_CMT), ("cctrans_small", {"depths": [2, 2, 2, 2], "embed_dims": [16, 32, 64, 128]})],
)
def test_attention_models_declare_their_size(name, backbone_args, tmp_path):
    model = scramble_norms(tchnet.create_model(name, backbone_args=backbone_args))
    tchnet.export_onnx(model, tmp_path / "m.onnx")
    session, images = onnxruntime.InferenceSession(tmp_path / "m.onnx"), torch.rand(3, 3, 256, 256)
    assert session.get_inputs()[0].shape == ["batch", 3, 256, 256]
    torch.testing.assert_close(
        torch.tensor(session.run(None, {"image": images.numpy()})[0]), model(images), rtol=1e-3, atol=1e-6
    )
