"""The short way through a JPEG must give Pillow's pixels, or leave the file to Pillow."""

from contextlib import suppress
from io import BytesIO

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ifef.data.images.decode import UnreadableImageError, decode_image
from ifef.data.images.plain_jpeg import decode_plain_jpeg, plain_jpeg_size


def jpeg(size=(24, 40), mode="RGB", **options):
    noise = np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)
    file = BytesIO()
    Image.fromarray(noise).convert(mode).save(file, "JPEG", **options)
    return file.getvalue()


@given(
    st.tuples(st.integers(1, 70), st.integers(1, 70)),
    st.sampled_from(["RGB", "L"]),
    st.fixed_dictionaries(
        {"progressive": st.booleans(), "subsampling": st.integers(0, 2)},
        optional={"comment": st.just(b"\xff\xda\xff\xe1"), "icc_profile": st.just(b"x" * 300)},
    ),
)
def test_a_plain_file_gives_pillows_pixels(size, mode, options):
    payload = jpeg(size, mode, **options)

    assert plain_jpeg_size(payload) == size
    assert np.array_equal(decode_plain_jpeg(payload), Image.open(BytesIO(payload)).convert("RGB"))


def test_files_that_may_be_turned_or_cut_short_or_in_ink_are_left_to_pillow():
    exif = Image.Exif()
    exif[0x0112] = 6
    others = [jpeg(exif=exif), jpeg(xmp=b"<x/>"), jpeg(mode="CMYK", dpi=(72, 72)), jpeg()[:-9]]

    assert [plain_jpeg_size(payload) for payload in others] == [None] * 4


def test_a_header_that_claims_too_many_pixels_is_refused_undecoded():
    payload = bytearray(jpeg())
    frame = payload.index(b"\xff\xc0")
    payload[frame + 5 : frame + 9] = (20_000).to_bytes(2, "big") * 2

    with pytest.raises(UnreadableImageError, match="limit of 250,000,000 pixels"):
        decode_image(bytes(payload))


def test_any_damaged_byte_of_the_header_gives_an_image_or_a_reason():
    whole, decoded = jpeg(), 0
    for place in range(whole.index(b"\xff\xc4") + 4):
        with suppress(UnreadableImageError):
            assert decode_image(whole[:place] + b"\x00" + whole[place + 1 :]).shape[2] == 3
            decoded += 1

    assert 100 < decoded < place
