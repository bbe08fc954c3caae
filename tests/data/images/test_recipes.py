import json
import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ifef.core.errors import InputError
from ifef.data.images.presets import PRESETS, load_recipe
from ifef.data.images.recipes import Recipe


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8)


def test_unit_is_pillows_bilinear_stretch_over_255():
    photo, unit = noise(333, 500), PRESETS["unit"]
    expected = np.asarray(Image.fromarray(photo).resize((200, 224), Image.BILINEAR), np.float32)

    assert np.array_equal(unit.normalise(unit.resize(photo, (224, 200))), expected / 255)


@pytest.mark.parametrize(
    ("shape", "resized", "corner"),
    [((333, 500), (384, 256), (80, 16)), ((500, 375), (256, 341), (16, 58))],
)
def test_imagenet_resizes_the_short_side_to_256_and_keeps_the_centre(shape, resized, corner):
    photo, (left, top) = noise(*shape), corner
    whole = Image.fromarray(photo).resize(resized, Image.BILINEAR)

    result = PRESETS["imagenet"].resize(photo, (224, 224))

    assert np.array_equal(result, whole.crop((left, top, left + 224, top + 224)))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("unit", [1, 0.4, 0]),
        ("tf", [1, -0.2, -1]),
        ("raw", [255, 102, 0]),
        ("imagenet", [0.515 / 0.229, -0.056 / 0.224, -0.406 / 0.225]),
        ("caffe", [-103.939, 102 - 116.779, 255 - 123.68]),
        ("caffe-rgb", [255 - 123.68, 102 - 116.779, -103.939]),
        ("UNIT-BGR", [0, 0.4, 1]),
    ],
)
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_each_preset_gives_its_published_values(name, expected, dtype):
    batch = np.full((2, 3, 4, 3), (255, 102, 0), dtype=dtype)

    values = load_recipe(name).normalise(batch)

    assert (values.shape, values.dtype) == (batch.shape, np.float32)
    assert values[1, 2, 3] == pytest.approx(expected, abs=1e-5)


def test_fine_stripes_shrink_to_grey_unless_the_recipe_says_opencv():
    stripes = np.zeros((672, 672, 3), dtype=np.uint8)
    stripes[:, ::2] = 255

    aliased = Recipe(filter="opencv-linear").resize(stripes, (224, 224))

    assert PRESETS["unit"].resize(stripes, (224, 224)).std() < 20
    assert np.array_equal(aliased, cv2.resize(stripes, (224, 224)))
    assert aliased.std() > 120


def test_pad_keeps_the_whole_photo_between_bars():
    result = Recipe(geometry="pad", pad_value=114).resize(np.zeros((50, 100, 3), np.uint8), (8, 8))

    assert result[:, 0, 0].tolist() == [114, 114, 0, 0, 0, 0, 114, 114]


@pytest.mark.parametrize(("rounding", "left"), [("torchvision", 4), ("transformers", 3)])
def test_a_crop_that_falls_between_pixels_goes_as_its_library_does(rounding, left):
    photo = noise(8, 15)

    result = Recipe(geometry="crop", rounding=rounding).resize(photo, (8, 8))

    assert np.array_equal(result, photo[:, left : left + 8])


@pytest.mark.parametrize(
    "new", [{"rounding": "timm"}, {"pad_value": (1, 2, 3)}, {"crop_fraction": 1.15}], ids=str
)
def test_only_a_recipe_that_format_1_cannot_hold_is_written_as_format_2(new):
    first = "name geometry crop_fraction filter pad_value scale mean std channel_order size"

    assert Recipe(**new).to_plain()["format"] == 2
    assert PRESETS["imagenet"].to_plain()["format"] == 1
    assert list(PRESETS["imagenet"].to_plain())[1:] == first.split()


def test_a_preset_comes_in_the_other_geometry_by_name():
    stretched, cropped = load_recipe("imagenet-stretch"), load_recipe("unit-crop-bgr")

    assert (stretched.geometry, stretched.crop_fraction) == ("stretch", 1)
    assert stretched.mean == PRESETS["imagenet"].mean
    assert (cropped.geometry, cropped.channel_order) == ("crop", "bgr")


recipes = st.builds(
    Recipe,
    geometry=st.sampled_from(["stretch", "crop", "pad"]),
    crop_fraction=st.sampled_from([1.0, 0.875, 0.9, 224 / 232]),
    rounding=st.sampled_from(["torchvision", "transformers", "timm"]),
    pad_value=st.sampled_from([0, (1, 2, 3)]),
    filter=st.sampled_from(["nearest", "bicubic", "opencv-area"]),
    mean=st.tuples(*[st.floats(0, 200)] * 3),
    channel_order=st.sampled_from(["rgb", "bgr"]),
    size=st.none() | st.tuples(st.integers(1, 500), st.integers(1, 500)),
)
sizes = st.tuples(st.integers(1, 90), st.integers(1, 90))


@given(recipes, sizes | st.just((1, 30_000)), sizes)
def test_any_photo_comes_out_at_the_asked_size(recipe, shape, size):
    result = recipe.resize(np.full((*shape, 3), 7, dtype=np.uint8), size)

    assert result.shape == (*size, 3)
    assert recipe.geometry == "pad" or (result == 7).all()


@given(recipes)
def test_a_recipe_survives_json_and_pickle(recipe):
    assert Recipe.from_plain(json.loads(json.dumps(recipe.to_plain()))) == recipe
    assert pickle.loads(pickle.dumps(recipe)) == recipe == recipe.swapped().swapped()


def test_a_mask_moves_with_its_photo():
    mask = np.zeros((120, 200), dtype=bool)
    mask[30:70, 60:110] = True
    photo, recipe = np.dstack([mask * np.uint8(255)] * 3), PRESETS["imagenet"]

    moved = recipe.resize_mask(mask, (64, 64))

    assert np.array_equal(moved, recipe.resize(photo, (64, 64))[..., 0] > 127)
    assert 0.1 < moved.mean() < 0.3


def test_a_file_from_notepad_needs_only_what_differs_from_unit(tmp_path):
    path = tmp_path / "preprocess.json"
    path.write_text('{"Mean": 0.5,\r\n "std": [0.5], "channel_order": "BGR"}', encoding="utf-16")

    assert load_recipe(path) == Recipe(mean=(0.5,) * 3, std=(0.5,) * 3, channel_order="bgr")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"maen": 0.5}', "Did you mean 'mean'"),
        ('{"std": [0.2, 0, 0.2]}', "std .* must be above 0"),
        ('{"mean": [0.5, 0.5]}', "one number, or three"),
        ('{"mean": NaN}', "mean is nan"),
        ('{"scale": 255}', "multiplied by"),
        ('{"filter": ["x"]}', "one of nearest"),
        ('{"size": [100000, 8]}', "up to 8192"),
        ('{"mean": 0, "mean": 1}', "twice"),
        ('{"format": 3}', "Upgrade"),
        ("[]", "no recipe"),
        ('{"mean": 0.5,}', "not valid JSON"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, message):
    (tmp_path / "p.json").write_text(text)

    with pytest.raises(InputError, match=rf"(?s)p\.json.*{message}"):
        load_recipe(str(tmp_path / "p.json"))


def test_a_misspelt_preset_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'imagenet'"):
        load_recipe("imagnet")


@pytest.mark.parametrize("geometry", ["pad", "letterbox", "pad-corner"])
@pytest.mark.parametrize("photo", [(31, 50), (47, 20), (9, 9)])
def test_placement_is_where_the_photo_lies_in_the_input(geometry, photo):
    recipe = Recipe(geometry=geometry)

    rows, columns = np.nonzero(recipe.resize(np.full((*photo, 3), 255, "u1"), (32, 40))[..., 0])

    found = (rows.min(), columns.min(), np.ptp(rows) + 1, np.ptp(columns) + 1)
    assert recipe.placement(photo, (32, 40)) == found
    assert (found[:2] == (0, 0)) == (geometry == "pad-corner")
