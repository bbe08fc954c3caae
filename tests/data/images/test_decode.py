import pickle
import struct
import subprocess
import sys
import zlib
from io import BytesIO

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from ifef.data.attributes.measure import derive_attributes, measure_image
from ifef.data.images.decode import (
    UnreadableImageError,
    decode_image,
    decode_mask,
    decode_photo,
    read_image_bytes,
)
from tests.photos import read_image


def saved(image, kind, **options):
    buffer = BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(
        buffer, kind, **options
    )
    return buffer.getvalue()


def distance(one, other):
    assert one.shape == other.shape
    return np.abs(one.astype(float) - other).mean()


@pytest.fixture(scope="module")
def picture():
    """Smooth, wider than tall, and unlike each of its flips."""
    coarse = np.random.default_rng(0).integers(0, 256, (4, 6, 3), dtype=np.uint8)
    return cv2.resize(coarse, (96, 64), interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize(
    ("kind", "options", "tolerance"),
    [
        ("PNG", {}, 0),
        ("BMP", {}, 0),
        ("PPM", {}, 0),
        ("TIFF", {"compression": "tiff_lzw"}, 0),
        ("JPEG2000", {}, 0),
        ("WEBP", {"lossless": True}, 0),
        ("JPEG", {"quality": 95}, 3),
        ("JPEG", {"quality": 95, "progressive": True}, 3),
        ("AVIF", {"quality": 90}, 4),
        ("GIF", {}, 8),
    ],
)
def test_each_format_gives_the_picture_that_was_saved(picture, kind, options, tolerance):
    assert distance(decode_image(saved(picture, kind, **options)), picture) <= tolerance


def test_cmyk_and_grey_jpegs_become_rgb(picture):
    grey = Image.fromarray(picture).convert("L")

    cmyk = decode_image(saved(Image.fromarray(picture).convert("CMYK"), "JPEG", quality=95))

    assert distance(cmyk, picture) < 3
    assert distance(decode_image(saved(grey, "JPEG", quality=95)), np.dstack([grey] * 3)) < 2


@pytest.mark.parametrize("subsampling", [0, 1, 2])
@pytest.mark.parametrize("progressive", [False, True])
def test_the_quick_jpeg_path_gives_exactly_pillows_pixels(subsampling, progressive):
    noise = np.random.default_rng(1).integers(0, 256, (37, 51, 3), dtype=np.uint8)
    payload = saved(noise, "JPEG", subsampling=subsampling, progressive=progressive)

    assert np.array_equal(decode_image(payload), Image.open(BytesIO(payload)))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_gives_the_upright_copy(picture, kind, orientation):
    exif, undo = Image.Exif(), Image.fromarray(picture)
    exif[0x0112] = orientation
    undo.getexif()[0x0112] = {6: 8, 8: 6}.get(orientation, orientation)
    stored = np.asarray(ImageOps.exif_transpose(undo))

    options = {} if kind == "TIFF" else {"quality": 95}
    photo = decode_photo(saved(stored, kind, exif=exif, **options))

    assert distance(photo.pixels, picture) < 4
    assert photo.full_size == (64, 96)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_a_16_bit_grey_ramp_has_brightness_near_127(kind):
    ramp = np.tile(np.linspace(0, 65535, 256).astype(np.uint16), (16, 1))

    brightness = measure_image(decode_image(saved(ramp, kind)))["brightness"]

    assert brightness == pytest.approx(127.5, abs=0.5)


def test_float_grey_is_scaled_from_0_1_and_refused_without_a_standard_range():
    half = np.full((4, 4), 0.6, dtype=np.float32)

    assert (decode_image(saved(half, "TIFF")) == 153).all()
    with pytest.raises(UnreadableImageError, match="no standard range"):
        decode_image(saved(half * -1000, "TIFF"))


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_transparent_cut_out_lies_on_white_and_is_not_dark(mode):
    rgba = np.zeros((20, 20, 4), dtype=np.uint8)
    rgba[5:10, 5:10] = (90, 90, 90, 255)
    image = Image.fromarray(rgba)

    decoded = decode_image(saved(image.quantize() if mode == "P" else image.convert(mode), "PNG"))

    assert decoded[0, 0].tolist() == [255] * 3
    assert decoded[7, 7].tolist() == [90] * 3


def test_half_transparent_pixels_are_blended():
    decoded = decode_image(saved(Image.new("RGBA", (2, 2), (0, 0, 255, 102)), "PNG"))

    assert decoded[0, 0].tolist() == [153, 153, 255]


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("at_least", [None, 8])
def test_a_jpeg_cut_short_is_refused(picture, progressive, at_least):
    payload = saved(picture, "JPEG", quality=95, progressive=progressive)

    with pytest.raises(UnreadableImageError, match="cut short"):
        decode_photo(payload[: len(payload) * 3 // 4], at_least=at_least)


def test_a_jpeg_with_bytes_after_its_end_is_whole(picture):
    payload = saved(picture, "JPEG")

    assert np.array_equal(decode_image(payload + b"a motion photo's video"), decode_image(payload))


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE html><title>404</title>", "web page"),
        (b"%!PS-Adobe-3.0 EPSF-3.0", "not an image"),
        (b"\x89PNG\r\n\x1a\n" + bytes(40), "PNG file is damaged"),
    ],
)
def test_what_is_not_an_image_gets_its_reason(payload, reason):
    with pytest.raises(UnreadableImageError) as caught:
        decode_image(payload)

    assert reason in caught.value.reason


def test_too_many_pixels_are_refused_from_the_header():
    payload = bytearray(saved(Image.new("L", (1, 1)), "PNG"))
    payload[16:24] = struct.pack(">II", 20_000, 20_000)
    payload[29:33] = struct.pack(">I", zlib.crc32(payload[12:29]))

    with pytest.raises(UnreadableImageError, match="limit of 250,000,000 pixels"):
        decode_image(bytes(payload))


def test_the_limit_on_pixels_is_ours_whatever_the_process_has_set(picture, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)

    assert np.array_equal(decode_image(saved(picture, "PNG")), picture)


def test_decoding_changes_nothing_in_the_callers_process():
    script = """
import io, warnings
from PIL import Image
import pillow_heif
from ifef.data.images.decode import decode_image

file = io.BytesIO()
pillow_heif.from_pillow(Image.new("RGB", (64, 32))).save(file)
assert decode_image(file.getvalue()).shape == (32, 64, 3)
assert Image.MAX_IMAGE_PIXELS == 89_478_485 and "HEIF" not in Image.OPEN
assert "PIL" not in str(warnings.filters)
"""
    pytest.importorskip("pillow_heif")

    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize(
    ("mode", "kind"), [("RGB", "JPEG"), ("RGB", "PNG"), ("RGBA", "PNG"), ("P", "PNG"), ("1", "PNG")]
)
def test_a_huge_image_comes_out_at_a_quarter_with_its_full_size(picture, monkeypatch, mode, kind):
    payload = saved(Image.fromarray(picture).resize((384, 256)).convert(mode), kind)
    expected = cv2.resize(decode_image(payload), (96, 64), interpolation=cv2.INTER_AREA)
    monkeypatch.setattr("ifef.data.images.decode._HUGE", 90_000)

    photo = decode_photo(payload)

    assert (distance(photo.pixels, expected) < 2, photo.full_size) == (True, (256, 384))
    assert decode_photo(payload, whole=True).pixels.shape == (256, 384, 3)


def test_too_large_a_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.jpg").open("wb") as file:
        file.truncate(2**30 + 1)

    with pytest.raises(UnreadableImageError, match=r"huge\.jpg: larger than the limit of 1 GiB"):
        read_image_bytes(tmp_path / "huge.jpg")


def test_heic_without_its_extra_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)

    with pytest.raises(UnreadableImageError, match="heif extra"):
        decode_image(b"\x00\x00\x00\x18ftypheic" + bytes(20))


def test_the_error_crosses_a_process_boundary_whole():
    error = pickle.loads(pickle.dumps(UnreadableImageError("the file is empty", "a.jpg")))

    assert (error.reason, error.file) == ("the file is empty", "a.jpg")


@given(st.sampled_from(["JPEG", "PNG", "GIF", "BMP", "WEBP"]), st.data())
def test_damaged_bytes_give_an_image_or_a_reason(picture, kind, data):
    payload = bytearray(saved(picture[:16, :16], kind))
    # The first bytes hold the size, and a large one would only make the test slow.
    places = st.integers(200 if kind == "JPEG" else 30, len(payload) - 1)
    for place, byte in data.draw(st.dictionaries(places, st.integers(0, 255), max_size=4)).items():
        payload[place] = byte

    try:
        image = decode_image(bytes(payload[: data.draw(st.none() | places)]))
    except UnreadableImageError as error:
        assert kind in error.reason
    else:
        assert (image.dtype, image.shape[2]) == (np.uint8, 3)


def test_a_reduced_jpeg_keeps_the_asked_side_and_its_full_size(picture):
    exif = Image.Exif()
    exif[0x0112] = 6
    payload = saved(cv2.resize(picture, (1500, 1000)), "JPEG", exif=exif)

    photo = decode_photo(payload, at_least=224)

    assert (photo.pixels.shape, photo.full_size) == ((375, 250, 3), (1500, 1000))
    whole = cv2.resize(decode_image(payload), (250, 375), interpolation=cv2.INTER_AREA)
    assert distance(photo.pixels, whole) < 1.5


def test_masks_may_be_indices_white_or_alpha():
    inside = np.zeros((16, 16), dtype=bool)
    inside[4:12, 2:8] = True
    cut_out = np.dstack([np.full((16, 16, 3), 9), inside * 255]).astype(np.uint8)

    for payload in (
        saved(inside.astype(np.uint8), "PNG"),
        saved(inside, "PNG"),
        saved(inside.astype(np.uint8) * 255, "JPEG"),
        saved(cut_out, "PNG"),
    ):
        assert np.array_equal(decode_mask(payload), inside)


def test_the_eight_real_orientations_give_one_picture_and_one_cell(real_data):
    decoded = [read_image(path) for path in sorted(real_data.glob("files/exif/*.jpg"))]

    scores = [measure_image(image) for image in decoded]
    cells = derive_attributes({name: np.array([x[name] for x in scores]) for name in scores[0]})

    assert len(decoded) == 8
    # Each file has its own number printed on it.
    assert max(distance(image[::4, ::4], decoded[0][::4, ::4]) for image in decoded) < 3
    assert all(len(set(column.codes)) == 1 for column in cells.values())


def test_every_pngsuite_file_matches_libpng_on_white(real_data):
    paths = sorted(real_data.glob("files/pngsuite/*.png"))

    for path in paths:
        raw = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        unit = np.atleast_3d(raw) / np.iinfo(raw.dtype).max
        colour = unit[..., 2::-1] if unit.shape[2] > 1 else np.repeat(unit, 3, axis=2)
        alpha = unit[..., 3:] if unit.shape[2] == 4 else np.ones_like(unit[..., :1])
        if path.name in ("tbbn0g04.png", "tbwn0g16.png"):
            # OpenCV ignores the one transparent level of a grey file. It is that of the corner.
            alpha = (unit != unit[0, 0]).astype(float)
        expected = 255 * (colour * alpha + 1 - alpha)
        assert np.abs(read_image(path) - expected).max() <= 2.5, path.name
    assert len(paths) > 150


def test_every_real_format_is_read(real_data):
    folder = real_data / "files" / "mixed"
    decoded = {path.name: read_image(path) for path in folder.glob("*.*")}

    for kind in ("avif", "bmp", "gif", "jpg", "tif", "webp"):
        assert distance(decoded[f"hopper.{kind}"], decoded["hopper.png"]) < 7, kind
    for name in ("hopper_gray.jpg", "pil_sample_cmyk.jpg", "sugarshack.mpo", "tiff_16bit_RGB.tiff"):
        assert distance(decoded[name], cv2.imread(str(folder / name))[..., ::-1]) < 2, name
    for name in ("transparent.png", "transparent.webp"):
        assert decoded[name][0, 0].tolist() == [255, 255, 255]
    assert decoded["multipage.tiff"][0, 0].tolist() == [0, 128, 0]
    assert decoded["samplefilehub.heif"].std() > 10
    assert len(decoded) == 15
