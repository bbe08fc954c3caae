"""Image edits and thumbnails."""

import io

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from PIL import Image

from ifef.data.images import edits
from ifef.data.images.presets import PRESETS
from ifef.data.images.recipes import Recipe
from ifef.data.images.thumbnails import draw_heat, encode_jpeg
from ifef.data.scenes import draw_scene

RNG = np.random.default_rng
SCENE = draw_scene(RNG(0), 1, dark=False, cluttered=True)
FAR = cv2.dilate(SCENE.mask.astype(np.uint8), np.ones((9, 9))) == 0
sizes = st.tuples(st.integers(1, 40), st.integers(1, 40))


@given(st.floats(0.05, 1))
def test_darkening_keeps_the_share_of_brightness_asked_for(factor):
    dark = edits.darken(SCENE.image, factor, RNG(0))

    assert dark.mean() == pytest.approx(factor * SCENE.image.mean(), abs=0.3)


def test_darkening_to_a_level_reaches_it_and_never_brightens():
    assert edits.darken_to(SCENE.image, 40, RNG(0)).max(axis=2).mean() == pytest.approx(40, abs=1)
    assert np.array_equal(edits.darken_to(SCENE.image, 255, RNG(0)), SCENE.image)


def test_the_noise_is_that_of_counting_photons():
    factor, level, strength = 0.3, 200, 10
    exposure = factor**edits.GAMMA
    electrons = exposure * (level / 255) ** edits.GAMMA * edits.FULL_WELL
    shot = RNG(1).poisson(electrons, 100_000) + RNG(2).normal(0, edits.READ_NOISE, 100_000)
    expected = np.std(255 * (shot / edits.FULL_WELL) ** (1 / edits.GAMMA)) * (1 - exposure) ** 0.5

    dark = edits.darken(np.full((200, 200, 3), level, np.uint8), factor, RNG(0), noise=strength)

    assert dark.std() == pytest.approx(strength * expected, rel=0.03)


def test_brightening_multiplies_shadows_and_keeps_highlights_apart():
    ramp = np.arange(256, dtype=np.uint8).reshape(1, -1, 1).repeat(3, axis=2)

    bright = edits.brighten(ramp, 2)[0, :, 0].astype(int)

    assert bright[:8].tolist() == list(range(0, 16, 2))
    assert bright[150] < bright[200] < bright[255] == 255


@given(sizes.flatmap(lambda size: npst.arrays(bool, size)), sizes)
def test_background_edits_never_touch_the_object(mask, other_size):
    image = RNG(0).integers(256, size=(*mask.shape, 3), dtype=np.uint8)
    other = RNG(1).integers(256, size=(*other_size, 3), dtype=np.uint8)

    for edited in (
        edits.blur_background(image, mask, 0.08),
        edits.replace_background(image, mask, other),
    ):
        assert edited.shape == image.shape
        assert np.array_equal(edited[mask], image[mask])


def test_blurring_leaves_no_halo_of_the_object_and_removing_leaves_no_trace():
    image = np.where(SCENE.mask[..., None], 255, RNG(0).integers(0, 60, (224, 224, 3)))
    image, outside = image.astype(np.uint8), FAR

    blurred = edits.blur_background(image, SCENE.mask, 0.05)

    assert blurred[outside].std() < 0.1 * image[outside].std()
    assert blurred[outside].max() < 60
    assert edits.remove_object(image, SCENE.mask).max() < 60


def test_a_new_background_is_as_bright_as_the_old():
    dark, white = edits.darken(SCENE.image, 0.25, RNG(0)), np.full((9, 9, 3), 240, np.uint8)

    replaced = edits.replace_background(dark, SCENE.mask, white)

    assert replaced.mean() == pytest.approx(dark.mean(), abs=1)
    assert replaced[FAR].std() < 1


@pytest.mark.parametrize("recipe", [PRESETS["unit"], PRESETS["imagenet"], Recipe(geometry="pad")])
def test_heat_lands_on_the_part_of_the_photo_that_the_model_saw_there(recipe):
    spot = np.zeros((120, 192, 3), np.uint8)
    spot[26:35, 116:125] = 255
    heat = recipe.resize(spot, (64, 64))[..., 0].astype(np.float32)

    drawn = draw_heat(np.zeros_like(spot), heat, recipe, (64, 64))

    assert np.argwhere(drawn[..., 0] > 100).mean(axis=0) == pytest.approx([30, 120], abs=1.5)


def test_even_noise_fits_its_byte_budget():
    content = encode_jpeg(RNG(0).integers(256, size=(192, 192, 3), dtype=np.uint8), 4000)

    assert len(content) <= 4000
    assert Image.open(io.BytesIO(content)).format == "JPEG"
