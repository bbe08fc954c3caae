"""The SIMD resize against Pillow's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ifef.data.images.presets import PRESETS
from ifef.data.images.resize import scale

sides = st.integers(1, 400)


def pillows(image, size):
    return np.asarray(Image.fromarray(image).resize(size[::-1], Image.Resampling.BILINEAR))


@given(sides, sides, st.sampled_from([(224, 224), (96, 128), (16, 16)]))
def test_no_value_is_further_from_pillows_than_rounding_in_two_passes(height, width, size):
    image = np.random.default_rng(height).integers(256, size=(height, width, 3), dtype="u1")

    difference = scale(image, size, "bilinear", simd=True).astype(int) - pillows(image, size)

    assert np.abs(difference).max() <= 2


@pytest.mark.parametrize("shape", [(251, 181), (181, 251), (307, 263), (263, 251), (131, 101)])
def test_the_passes_come_in_pillows_order(shape):
    image = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype="u1")

    same = scale(image, (224, 224), "bilinear", simd=True) == pillows(image, (224, 224))

    # In the other order, about a fifth of these values would differ.
    assert same.mean() > 0.98


@pytest.mark.parametrize("name", PRESETS)
def test_channels_first_holds_the_same_values(name):
    views = np.random.default_rng(0).integers(256, size=(2, 5, 7, 3), dtype="u1")

    planes = PRESETS[name].normalise_planes(views)

    assert np.array_equal(planes.transpose(0, 2, 3, 1), PRESETS[name].normalise(views))
