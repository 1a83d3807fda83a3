import io
import struct
import zlib

import av
import numpy as np
import pillow_heif
import pytest
import torch
from PIL import Image

import tchnet
from helpers import SAMPLE, Brightness
from tchnet.io.folders import list_files
from tchnet.io.images import load_image


@pytest.fixture(scope="module")
def small(photo):
    return photo.crop((240, 170, 400, 300))


def test_every_kind_of_input_gives_one_count_and_is_left_alone(mobile, small, tmp_path):
    small.save(path := tmp_path / "Straße 人群.PNG")
    array = np.array(small)
    tensor = torch.tensor(array).permute(2, 0, 1)
    inputs = [array, array / 255, array.astype(np.uint16) * 257, tensor, tensor / 255, (tensor / 255).half()]
    copies = [np.array(item.tolist()) for item in inputs]
    counts = {
        tchnet.predict(mobile, item).count
        for item in (
            path,
            str(path),
            path.read_bytes(),
            io.BytesIO(path.read_bytes()),
            small,
            Image.open(path),
            *inputs,
        )
    }
    assert counts == {tchnet.predict(mobile, array[..., ::-1], bgr=True).count}
    assert all(np.array_equal(copy, item.tolist()) for copy, item in zip(copies, inputs))


@pytest.mark.parametrize(
    ("mode", "name", "options"),
    [
        ("RGBA", "a.png", {}),
        ("CMYK", "a.TIF", {}),
        ("RGB", "a.webp", {"lossless": True}),
        ("L", "a.png", {}),
        ("LA", "a.png", {}),
        ("P", "a.gif", {}),
        ("1", "a.bmp", {}),
    ],
)
def test_file_forms(small, tmp_path, mode, name, options):
    small.convert(mode).save(tmp_path / name, **options)
    assert np.array_equal(load_image(tmp_path / name), small.convert(mode).convert("RGB"))


@pytest.mark.parametrize(("name", "dtype"), [("a.png", "<u2"), ("a.tif", "<u2"), ("a.tif", ">u2"), ("a.pgm", "<u2")])
def test_16_bit_grey(small, tmp_path, name, dtype):
    grey = small.convert("L")
    Image.fromarray((np.array(grey).astype(np.uint16) * 257).astype(dtype)).save(tmp_path / name)
    assert np.array_equal(load_image(tmp_path / name), grey.convert("RGB"))


def test_12_bits_in_a_16_bit_array(small):
    grey = np.array(small.convert("L"))
    assert np.array_equal(load_image((grey * (4095 / 255)).round().astype(np.uint16)), load_image(grey))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp"])
def test_exif_rotation(small, tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    small.rotate(90, expand=True).save(tmp_path / name, exif=exif, lossless=True)
    for source in (tmp_path / name, Image.open(tmp_path / name), load_image(tmp_path / name)):
        assert np.array_equal(load_image(source), small)


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize(("codec", "form"), [("tiff", "rgb48le"), ("png", "rgb48be")])
def test_deep_colour_with_a_hot_pixel(small, bits, codec, form):
    pixels = (np.array(small) * ((2**bits - 1) / 255)).round().astype(np.uint16)
    pixels[0, 0] = 65535
    encoder = av.CodecContext.create(codec, "w")
    encoder.width, encoder.height, encoder.pix_fmt = *small.size, form
    (packet,) = encoder.encode(av.VideoFrame.from_ndarray(pixels, "rgb48le")) + encoder.encode()
    assert np.array_equal(np.array(load_image(bytes(packet)))[1:], np.array(small)[1:])


@pytest.mark.parametrize("white", [255, 4095, 65535, 2**30 - 1])
def test_a_32_bit_tiff(small, tmp_path, white):
    grey = small.convert("L")
    Image.fromarray((np.array(grey) * (white / 255)).round().astype(np.int32)).save(tmp_path / "a.tif")
    assert np.array_equal(load_image(tmp_path / "a.tif"), grey.convert("RGB"))


def test_heic_in_a_folder(small, tmp_path):
    pillow_heif.from_pillow(small).save(tmp_path / "IMG.HEIC", quality=95)
    (result,) = tchnet.predict_many(Brightness(), tmp_path)
    assert result.count == pytest.approx(tchnet.predict(Brightness(), small).count, rel=0.01)


def test_an_exif_tag_of_the_wrong_type(small, tmp_path):
    tags = struct.pack(">HHIHH", 0x0112, 3, 1, 6, 0) + struct.pack(
        ">HHI4s", 0x011A, 2, 3, b"72"
    )  # a resolution as text
    exif = b"Exif\0\0MM\0*" + struct.pack(">IH", 8, 2) + tags + bytes(4)
    small.rotate(90, expand=True).save(tmp_path / "a.png", exif=exif)
    assert np.array_equal(load_image(tmp_path / "a.png"), small)


def test_people_under_transparency_are_not_there(small):
    hidden = small.convert("RGBA")
    hidden.putalpha(0)
    assert load_image(hidden).getextrema() == ((255, 255),) * 3


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (np.full((4, 4, 3), 200.0), "0-255"),
        (torch.randn(3, 9, 9), "normalise"),
        (np.full((4, 4), np.nan), "NaN"),
        (np.zeros((3, 9, 9), np.uint8), r"\(H,W,C\)"),
        (torch.zeros(9, 9, 3), r"\(C,H,W\)"),
        (np.zeros((0, 4, 3), np.uint8), "empty"),
        (np.zeros((4, 4), np.int64), "uint8"),
    ],
)
def test_bad_pixels_name_the_cause(pixels, cause):
    with pytest.raises(ValueError, match=cause):
        load_image(pixels)


def png_header(side):
    chunks = (b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0), b"IDAT")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SAMPLE.read_bytes()[:9000], "truncated"),
        (b"hello", "not a picture"),
        (b"", "not a picture"),
        (png_header(14000), "179 megapixels"),
    ],
    ids=range(4),
)
def test_bad_files_name_the_cause_and_the_file(tmp_path, content, cause):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(ValueError, match=f"bad.jpg.*{cause}"):
        load_image(tmp_path / "bad.jpg")


def test_folders_are_listed_naturally_without_hidden_files_or_loops(tmp_path):
    (tmp_path / "b").mkdir()
    for name in ("10.JPG", "9.jpg", "._9.jpg", "notes.txt", "b/1.jpg"):
        (tmp_path / name).touch()
    (tmp_path / "b/loop").symlink_to(tmp_path)
    assert list_files(tmp_path, {".jpg"}) == [tmp_path / name for name in ("9.jpg", "10.JPG", "b/1.jpg")]
