import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats
from sklearn.utils.class_weight import compute_class_weight

from ifef import InputError
from ifef.training.data.augment import (
    BaselineSettings,
    BwaSettings,
    Edit,
    apply_edit,
    bwa,
    draw_baseline,
    draw_bwa,
)
from ifef.training.data.balance import bias_weights

DRAWS = 3000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def draws(weight, max_weight, rng, **settings):
    return [draw_bwa(weight, max_weight, 224, rng, BwaSettings(**settings)) for _ in range(DRAWS)]


def assert_uniform(values, low, high):
    margin = (high - low) / 100
    assert low <= min(values) < low + margin
    assert high - margin < max(values) <= high
    assert stats.kstest(values, stats.uniform(low, high - low).cdf).pvalue > 0.001


def assert_chance(flags, chance):
    assert stats.binomtest(int(sum(flags)), len(flags), chance).pvalue > 0.001


def test_the_papers_counts_give_its_formulas_weights():
    weights = bias_weights([1203, 845, 978, 1024, 842])

    assert weights == pytest.approx([0.8133, 1.1579, 1.0004, 0.9555, 1.1620], abs=5e-5)


@given(st.lists(st.integers(1, 200), min_size=1, max_size=8))
def test_weights_match_scikit_learns_balanced_ones(counts):
    classes = np.arange(len(counts))

    oracle = compute_class_weight("balanced", classes=classes, y=np.repeat(classes, counts))

    assert bias_weights(counts) == pytest.approx(oracle)


def test_cell_weights_count_only_populated_cells():
    np.testing.assert_allclose(bias_weights([[60, 0], [20, 10]]), [[0.5, np.nan], [1.5, 3]])


@pytest.mark.parametrize("w", [0.6, 1.7])
def test_geometry_spans_the_specified_ranges(w, rng):
    edits = draws(w, 2.0, rng)

    assert_chance([edit.flip for edit in edits], 0.5)
    assert_uniform([edit.degrees for edit in edits], -30 * w, 30 * w)
    assert_uniform([edit.scale for edit in edits], 0.8, 1 + 0.2 * w)
    right, down = np.transpose([edit.shift for edit in edits])
    assert_uniform(right, -0.2 * w, 0.2 * w)
    assert_uniform(down, -0.2 * w, 0.2 * w)
    assert abs(np.corrcoef(right, down)[0, 1]) < 0.06


@pytest.mark.parametrize("w", [0.6, 1.7, 2.0])
def test_lighting_changes_with_chance_w_over_the_largest(w, rng):
    edits = draws(w, 2.0, rng)

    assert_chance([edit.brightness != 1 for edit in edits], w / 2.0)
    assert all((edit.brightness == 1) == (edit.contrast == 1) for edit in edits)
    assert_uniform([edit.brightness for edit in edits if edit.brightness != 1], 0.5, 1.5)
    assert_uniform([edit.contrast for edit in edits if edit.contrast != 1], 0.7, 1.3)


@pytest.mark.parametrize(
    ("height", "w", "patches"), [(224, 1.0, 33), (224, 0.8133, 27), (100, 1.4, 21), (6, 1.0, 0)]
)
def test_patches_and_noise_follow_the_weight(height, w, patches, rng):
    edit = draw_bwa(w, 3.0, height, rng)

    assert (edit.patches, edit.patch, edit.noise) == (patches, 10, pytest.approx(0.1 * w))


def test_noise_can_be_read_as_a_variance(rng):
    assert draw_bwa(1.6, 2, 224, rng, BwaSettings(noise_as_variance=True)).noise == 0.4


def test_a_weight_above_the_cap_acts_as_the_cap():
    first, second = np.random.default_rng(1), np.random.default_rng(1)

    assert draws(8.0, 20.0, first)[:50] == draws(3.0, 3.0, second)[:50]
    assert_chance([edit.brightness != 1 for edit in draws(1.5, 20.0, first)], 0.5)


def test_the_baseline_only_flips_turns_and_brightens(rng):
    edits = [draw_baseline(rng, BaselineSettings()) for _ in range(DRAWS)]

    assert_chance([edit.flip for edit in edits], 0.5)
    assert_uniform([edit.degrees for edit in edits], -15, 15)
    assert_uniform([edit.brightness for edit in edits], 0.8, 1.2)
    assert {replace(edit, flip=False, degrees=0, brightness=1) for edit in edits} == {Edit()}


def test_geometry_matches_scipys_steps_in_the_specified_order(rng):
    image = ndimage.gaussian_filter(rng.random((61, 81)), 3)
    image = (image - image.min()) / np.ptp(image)
    edit = Edit(flip=True, degrees=25, scale=1.2, shift=(0.1, -0.05))

    turned = ndimage.rotate(image[:, ::-1], 25, reshape=False, mode="reflect")
    centre = np.array([30, 40])
    scaled = ndimage.affine_transform(turned, np.eye(2) / 1.2, centre - centre / 1.2)
    oracle = ndimage.shift(scaled, (-0.05 * 61, 0.1 * 81))

    inner = np.s_[8:-8, 12:-12]
    assert apply_edit(image, edit, rng)[inner] == pytest.approx(oracle[inner], abs=0.02)


def test_borders_reflect(rng):
    image = rng.integers(0, 256, (10, 20, 3), dtype=np.uint8)

    moved = apply_edit(image, Edit(shift=(0.2, 0)), rng)

    assert np.array_equal(moved, np.pad(image, ((0, 0), (4, 0), (0, 0)), "symmetric")[:, :20])


def test_contrast_is_about_the_mean_of_the_brightened_image(rng):
    image = np.array([[40, 40], [120, 200]], dtype=np.uint8)

    relit = apply_edit(image, Edit(brightness=0.5, contrast=1.2), rng)

    assert relit.tolist() == [[14, 14], [62, 110]]


def test_a_patch_is_a_whole_black_square_anywhere_in_the_image(rng):
    white = np.full((12, 13, 3), 255, np.uint8)

    covered = [apply_edit(white, Edit(patches=1), rng) == 0 for _ in range(200)]

    assert {int(each.sum()) for each in covered} == {300}
    assert len({each.tobytes() for each in covered}) == 3 * 4


def test_noise_has_its_deviation_comes_last_and_is_clipped(rng):
    grey = np.full((200, 200, 3), 0.5)

    assert apply_edit(grey, Edit(noise=0.1), rng).std() == pytest.approx(0.1, rel=0.01)
    black = apply_edit(grey[:10, :10], Edit(noise=0.1, patches=1), rng)
    assert black.min() == 0
    assert np.mean(black > 0) == pytest.approx(0.5, abs=0.1)


@given(
    shape=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    channels=st.sampled_from([(), (1,), (3,), (4,)]),
    dtype=st.sampled_from([np.uint8, np.float32, np.float64]),
    weight=st.floats(0.01, 10),
)
def test_any_image_keeps_its_shape_type_and_range(shape, channels, dtype, weight):
    white = 255 if dtype is np.uint8 else 1
    image = (np.random.default_rng(0).random(shape + channels) * white).astype(dtype)
    image.flags.writeable = False

    copy, again = (
        bwa(image, weight=weight, max_weight=10, rng=np.random.default_rng(1)) for _ in range(2)
    )

    assert (copy.shape, copy.dtype) == (image.shape, image.dtype)
    assert 0 <= copy.min() <= copy.max() <= white
    assert np.array_equal(copy, again)


@pytest.mark.parametrize(
    ("image", "weight", "remedy"),
    [
        (np.zeros((3, 32, 32), np.float32), 1, "permute"),
        (np.full((32, 32, 3), -1.5), 1, "before you normalise"),
        (np.zeros((32, 32, 3), np.uint8), 3, "at most max_weight"),
        (np.zeros((32, 32, 3), np.uint8), np.nan, "nanmax"),
    ],
)
def test_a_wrong_argument_gets_its_remedy(image, weight, remedy, rng):
    with pytest.raises(InputError, match=remedy):
        bwa(image, weight=weight, max_weight=2, rng=rng)


def test_bwa_and_the_method_table_load_without_the_train_extra():
    code = (
        "import sys, ifef.training.data.augment, ifef.workflows.train.job, "
        "ifef.workflows.train.experiment;"
        "assert not {'keras', 'tensorflow', 'tf2onnx'} & set(sys.modules)"
    )

    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
