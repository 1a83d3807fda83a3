import pytest
import timm
import torch

import tchnet
from helpers import SMALL_CMT, scramble_norms, small_model, small_vit


@pytest.mark.parametrize(
    "backbone", ["convnext_atto", "resnet10t", "resnetv2_18", "densenet121", "swin_tiny_patch4_window7_224", "test_vit"]
)
def test_any_timm_backbone_runs_saves_and_optimizes(backbone, tmp_path):
    model, images = (
        scramble_norms(tchnet.TCHNet(backbone=backbone, width=16, branch_width=8)),
        torch.rand(1, 3, 50, 270),
    )
    model.save_pretrained(tmp_path)
    with torch.no_grad():
        density = model(images)
        assert density.shape == (1, 1, 7, 34)
        assert torch.equal(tchnet.create_model(f"local-dir:{tmp_path}").eval()(images), density)
        torch.testing.assert_close(tchnet.optimize(model)(images), density, rtol=1e-3, atol=1e-6)
        assert model(images, stage=3).shape[1] == model.stage_channels[1]


@pytest.mark.parametrize(("max_tile", "widths"), [(None, [416]), (256, [224, 224])])
def test_a_saved_vit_runs_in_its_own_tiles(max_tile, widths, tmp_path):
    small_vit(max_tile=max_tile).save_pretrained(tmp_path)
    model, seen = tchnet.load_model(tmp_path), []
    model.register_forward_pre_hook(lambda _, args: seen.extend(tile.shape[2] for tile in args[0]))
    tchnet.predict(model, torch.rand(3, 64, 416))
    assert seen == widths


@pytest.mark.parametrize(("build", "max_tile"), [(small_model, 256), (small_vit, 32), (small_vit, 250)])
def test_a_max_tile_that_cannot_apply_is_refused(build, max_tile):
    with pytest.raises(ValueError, match="max_tile needs"):
        build(max_tile=max_tile)


def test_a_module_as_backbone_runs_but_refuses_to_save(tmp_path):
    model = tchnet.TCHNet(backbone=timm.create_model("resnet10t", features_only=True), width=8)
    assert model.backbone.net.training and model(torch.rand(2, 3, 40, 40)).shape == (2, 1, 5, 5)
    with pytest.raises(ValueError, match="backbone is a module"):
        model.save_pretrained(tmp_path)


def test_a_whole_cmt_serves_as_a_backbone_at_its_own_size():
    model = tchnet.TCHNet(backbone=tchnet.CMTBackbone(img_size=128, **SMALL_CMT))
    assert model.tile_size == 128 and model(torch.rand(2, 3, 40, 40)).shape == (2, 1, 5, 5)
    assert model(torch.rand(2, 3, 64, 64), stage=3).shape == (2, 32, 4, 4)


def test_a_cmt_inside_another_module_keeps_its_size():
    features = timm.create_model("cmt_tiny", features_only=True, img_size=128, **SMALL_CMT)
    assert tchnet.TCHNet(backbone=torch.nn.Sequential(features)).tile_size == 128


def test_a_backbone_with_other_strides_is_refused():
    with pytest.raises(ValueError, match="strides 8, 16 and 32"):
        tchnet.TCHNet(backbone="resnet10t", backbone_args={"output_stride": 16})


@pytest.mark.parametrize("cls", [tchnet.TCHNet, tchnet.CCTrans])
@pytest.mark.parametrize("levels", [[2], [3], [4], [2, 4], [3, 4]])
def test_levels_are_configuration(cls, levels):
    model = cls(backbone="cmt_tiny", backbone_args=SMALL_CMT, levels=levels, branches=[2, 4], dilations=[2, 2, 2])
    density = model(torch.rand(2, 3, 64, 96))
    density.sum().backward()
    assert density.shape == (2, 1, 8, 12)
    used = [stage.embed.weight.grad is not None for stage in model.backbone.net.model.stages]
    assert used == [stage <= levels[-1] for stage in (1, 2, 3, 4)]


def test_bytes_are_refused(mobile):
    with pytest.raises(ValueError, match=r"floats in \[0,1\]"):
        mobile(torch.zeros(1, 3, 8, 8, dtype=torch.uint8))


def test_a_region_does_not_depend_on_what_is_far_away(mobile):
    images = torch.rand(1, 3, 64, 3072).repeat(2, 1, 1, 1)
    images[1, ..., 2048:] = 0
    with torch.no_grad():
        first, second = mobile(images)[..., :32]
    torch.testing.assert_close(first, second, rtol=1e-3, atol=0)


def test_the_density_stays_float32_under_autocast(mobile):
    with torch.autocast("cpu"), torch.no_grad():
        assert mobile(torch.rand(1, 3, 16, 16)).dtype == torch.float32


def test_local_se_is_refused_where_it_would_do_nothing():
    with pytest.raises(ValueError, match="local_se"):
        tchnet.TCHNet(backbone="resnet10t", local_se=True)
