import argparse
import functools
import http.server
import pickle
import threading

import pytest
import timm
import torch
from safetensors.torch import load_file

import tchnet
from helpers import SMALL_CMT
from tchnet.models import convert_cmt_checkpoint

ORACLE = SMALL_CMT | {"img_size": 64, "head_width": 24, "num_classes": 10}


AUTHORS_NAMES = {
    "stem.0": "stem_conv1", "stem.2": "stem_norm1", "stem.3": "stem_conv2", "stem.5": "stem_norm2",
    "stem.6": "stem_conv3", "stem.8": "stem_norm3", "pre_logits.0": "_fc", "pre_logits.1": "_bn",
    "lpu.conv": "proj", "attn.reduce": "attn.sr", "ffn.expand": "mlp.conv1.0", "ffn.norm1": "mlp.conv1.2",
    "ffn.local.conv": "mlp.proj", "ffn.norm2": "mlp.proj_bn", "ffn.project": "mlp.conv2.0", "ffn.norm3": "mlp.conv2.1",
}  # fmt: skip
STAGE_PARTS = {"position_bias": "relative_pos_{}", "embed": "patch_embed_{}.proj", "norm": "patch_embed_{}.norm"}


def authors_key(key):
    for i, letter in enumerate("abcd"):
        for ours, theirs in (STAGE_PARTS | {"blocks": "blocks_{}"}).items():
            key = key.replace(f"stages.{i}.{ours}", theirs.format(letter))
    for ours, theirs in AUTHORS_NAMES.items():
        key = key.replace(ours, theirs)
    return key


@pytest.fixture
def official(tmp_path):
    """Random weights under the authors' names, in a file laid out as their training script writes it."""
    state = timm.create_model("cmt_tiny", **ORACLE).state_dict()
    weights = {authors_key(key): (value + torch.rand(value.shape)).to(value.dtype) for key, value in state.items()}
    other = {key: value * 0 for key, value in weights.items()}
    torch.save({"model": weights, "model_ema": other, "args": argparse.Namespace(lr=1)}, tmp_path / "cmt.pth")
    return tmp_path / "cmt.pth"


def test_matches_the_authors_outputs(shared):
    overlay = {"file": shared / "oracles/cmt_weights.safetensors", "num_classes": 10}
    model = timm.create_model("cmt_tiny", pretrained=True, pretrained_cfg_overlay=overlay, **ORACLE).eval()
    expected = load_file(shared / "oracles/cmt_outputs.safetensors")
    for i, stage in enumerate(model.forward_intermediates(expected["input"], intermediates_only=True), 1):
        torch.testing.assert_close(stage, expected[f"stage{i}"], atol=1e-4, rtol=0)
    torch.testing.assert_close(model(expected["input"]), expected["logits"], atol=1e-4, rtol=0)


def test_loads_from_a_url(official, tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        overlay = {"url": f"http://127.0.0.1:{server.server_port}/cmt.pth", "num_classes": 10}
        model = timm.create_model(
            "cmt_tiny", True, pretrained_cfg_overlay=overlay, cache_dir=tmp_path / "cache", **ORACLE
        )
        server.shutdown()
    assert model.head.weight.abs().sum() > 0
    assert torch.equal(model.head.weight, torch.load(official, weights_only=False)["model"]["head.weight"])


def test_a_counter_resizes_the_checkpoint_into_its_tables(official):
    args = SMALL_CMT | {"head_width": 24}
    model = tchnet.TCHNet(backbone="cmt_tiny", backbone_args=args, pretrained_backbone=str(official))
    table = model.backbone.net.model.stages[0].position_bias
    assert table.shape == (1, 4096, 64) and table.std() > 0


def test_a_checkpoint_cannot_run_code(tmp_path):
    torch.save({"model": {}, "hook": functools.partial(print)}, tmp_path / "bad.pth")
    with pytest.raises(pickle.UnpicklingError):
        timm.create_model("cmt_tiny", pretrained=True, pretrained_cfg_overlay={"file": tmp_path / "bad.pth"})


def test_accepts_exactly_the_official_keys(shared):
    rows = [line.split("\t") for line in (shared / "oracles/cmt_base_keys.tsv").read_text().splitlines()]
    state = {key: torch.zeros([int(n) for n in shape.split("x") if n]) for key, shape in rows}
    model = timm.create_model("cmt_base")
    converted = convert_cmt_checkpoint(state, model)
    assert len(converted) == len(state)
    model.load_state_dict(converted)
    for wrong in (state | {"extra": torch.zeros(1)}, dict(list(state.items())[1:])):
        with pytest.raises(RuntimeError, match="wrong or missing"):
            convert_cmt_checkpoint(wrong, model)


@pytest.mark.parametrize(
    ("name", "count"), {"tiny": 9_492_426, "xs": 15_247_208, "small": 26_256_160, "base": 45_715_076}.items()
)
def test_official_parameter_counts(name, count):
    with torch.device("meta"):
        assert sum(p.numel() for p in timm.create_model(f"cmt_{name}").parameters()) == count


@pytest.mark.parametrize("size", [(1, 1), (33, 95), (160, 160)])
def test_features_only_at_any_size(size):
    model = timm.create_model("cmt_tiny", features_only=True).eval()
    assert model.feature_info.reduction() == [4, 8, 16, 32]
    height, width = (side + -side % 32 for side in size)
    shapes = [(1, 46 << i, height >> 2 + i, width >> 2 + i) for i in range(4)]
    assert [level.shape for level in model(torch.randn(1, 3, *size))] == shapes


@pytest.mark.parametrize(("pool", "shape"), [("avg", (2, 24)), ("max", (2, 24)), ("", (2, 24, 2, 2))])
def test_global_pool(pool, shape):
    model = timm.create_model("cmt_tiny", global_pool=pool, **ORACLE | {"num_classes": 0})
    assert model(torch.randn(2, 3, 64, 64)).shape == shape
