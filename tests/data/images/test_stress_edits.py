"""Each edit of the stress test does what its name says, and more so at each strength."""

import io

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from ifef.core.evidence.conditions import EDITS, STRENGTHS
from ifef.data.images.stress import edited

COARSE = np.random.default_rng(0).integers(30, 180, size=(56, 56, 3), dtype=np.uint8)
PHOTO = np.asarray(Image.fromarray(COARSE).resize((224, 224), Image.Resampling.BICUBIC))


def under(edit, strength, photo=PHOTO):
    return edited(photo, edit, strength, np.random.default_rng(1)).astype(float)


@pytest.mark.parametrize("edit", EDITS)
def test_each_strength_changes_more_and_the_original_stays(edit):
    original = PHOTO.copy()

    changes = [np.abs(under(edit, strength) - PHOTO).mean() for strength in STRENGTHS]

    assert 0.5 < changes[0] < changes[1] < changes[2]
    assert np.array_equal(PHOTO, original)


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("size", [(1, 1), (2, 31), (28, 28)])
def test_any_input_size_is_kept(edit, size):
    view = np.ascontiguousarray(PHOTO[: size[0], : size[1]])

    result = edited(view, edit, 3, np.random.default_rng(0))

    assert (result.shape, result.dtype) == (view.shape, np.uint8)


def test_the_amounts_are_the_stated_ones():
    file, dot = io.BytesIO(), np.zeros_like(PHOTO)
    Image.fromarray(PHOTO).save(file, "JPEG", quality=15)
    dot[112, 112] = 255
    streak = np.argwhere(under("motion", 3, dot)[..., 0] > 3)
    blurred = ndimage.gaussian_filter(PHOTO.astype(float), (4.48, 4.48, 0), mode="mirror")
    gains = under("colour_cast", 2).mean(axis=(0, 1)) / PHOTO.mean(axis=(0, 1))

    assert np.abs(under("blur", 3) - blurred).max() < 2
    assert np.abs(under("jpeg", 2) - np.asarray(Image.open(file))).mean() < 1
    assert np.hypot(*np.ptp(streak, axis=0)) == pytest.approx(22.4, abs=2.5)
    assert (under("noise", 2) - PHOTO).std() == pytest.approx(0.06 * 255, rel=0.02)
    assert (under("occlusion", 3) != PHOTO).any(axis=2).mean() == pytest.approx(0.25, abs=0.005)
    assert under("darkness", 2).mean() == pytest.approx(PHOTO.mean() / 4, rel=0.02)
    assert under("glare", 2, 0 * PHOTO).max() == pytest.approx(0.7 * 255, abs=1)
    assert sorted(gains) == pytest.approx([0.8, 1, 1.2], abs=0.01)
