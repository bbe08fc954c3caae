"""Names and recipes as other tools export them."""

import json

import numpy as np
import pytest

from ifef.core.errors import InputError
from ifef.inference.autoconfig.vendors import declared_names, declared_recipe
from ifef.inference.model.file import load_model
from tests.colour_models import write_model

IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
ORANGE = np.array([[[255, 102, 0]]], dtype=np.uint8)


@pytest.fixture
def model_with(tmp_path):
    def build(files=None, properties=None, place="m.onnx"):
        for name, content in (files or {}).items():
            (tmp_path / name).write_text(
                content if isinstance(content, str) else json.dumps(content)
            )
        return load_model(write_model(tmp_path / place, properties=properties))

    return build


def test_a_bare_model_declares_nothing(model_with):
    model = model_with({"labels.txt": "a\nb\nc", "config.json": {"learning_rate": 0.1}})

    assert declared_names(model) is declared_recipe(model) is None


def test_ultralytics(model_with):
    names = """{0: 'cat', 2: "jack-o'-lantern", 1: 'dog'}"""
    model = model_with(properties={"task": "classify", "imgsz": "[64, 64]", "names": names})

    recipe, _ = declared_recipe(model)

    assert declared_names(model).names == ("cat", "dog", "jack-o'-lantern")
    assert (recipe.geometry, recipe.crop_fraction, recipe.size) == ("crop", 1, (64, 64))
    assert recipe.normalise(ORANGE).ravel() == pytest.approx([1, 0.4, 0])


@pytest.mark.parametrize(
    ("pixel_format", "pixel_range", "values"),
    [
        ("Bgr8", "NominalRange_0_255", [0, 102, 255]),
        ("Rgb8", "Normalized_0_1", [1, 0.4, 0]),
        ("rgb8", "normalized_1_1", [1, -0.2, -1]),
        ("Rgb8", "NominalRange_16_235", [235, 103.6, 16]),
    ],
)
def test_custom_vision(model_with, pixel_format, pixel_range, values):
    properties = {
        "Image.BitmapPixelFormat": pixel_format,
        "Image.NominalPixelRange": pixel_range,
        "CustomVision.Preprocess.CropMethod": "FullImageShorterSide",
        "CustomVision.Preprocess.NormalizeMean": "[0.0, 0.0, 0.0]",
    }
    model = model_with({"labels.txt": "b\r\na\r\nc"}, properties)

    recipe, _ = declared_recipe(model)

    assert declared_names(model).names == ("b", "a", "c")
    assert recipe.geometry == "crop"
    assert recipe.normalise(ORANGE).ravel() == pytest.approx(values, abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "config", "geometry", "resized", "size"),
    [
        ("ViT", {"size": 224}, "stretch", 224, 224),
        ("ViT", {"size": {"height": 384, "width": 384}}, "stretch", 384, 384),
        ("ConvNext", {"size": 224, "crop_pct": 0.875}, "crop", 256, 224),
        ("ConvNext", {"size": {"shortest_edge": 384}, "crop_pct": 0.875}, "stretch", 384, 384),
        ("DeiT", {"size": 256, "do_center_crop": True, "crop_size": 224}, "stretch", 256, 224),
        (
            "MobileNetV2",
            {
                "size": {"shortest_edge": 256},
                "do_center_crop": True,
                "crop_size": {"height": 224, "width": 224},
            },
            "crop",
            256,
            224,
        ),
    ],
)
def test_transformers_image_processors(model_with, kind, config, geometry, resized, size):
    config = {"image_processor_type": f"{kind}ImageProcessor", "resample": 3, **IMAGENET, **config}

    recipe, source = declared_recipe(model_with({"preprocessor_config.json": config}))

    assert (recipe.geometry, recipe.filter, recipe.size) == (geometry, "bicubic", (size, size))
    assert size / recipe.crop_fraction == pytest.approx(resized)
    assert recipe.normalise(ORANGE)[0, 0, 0] == pytest.approx((1 - 0.485) / 0.229)
    assert (recipe.rounding == "transformers") == (resized != size)
    assert "preprocessor_config.json" in source


def test_transformers_names_are_ordered_by_number_and_found_above_the_onnx_folder(model_with):
    labels = {str(number): f"c{number}" for number in sorted(range(12), key=str)}

    model = model_with({"config.json": {"id2label": labels}}, place="onnx/model.onnx")

    assert declared_names(model).names == tuple(f"c{number}" for number in range(12))


def test_placeholder_names_are_no_names(model_with):
    config = {"id2label": {"0": "LABEL_0", "1": "LABEL_1"}}

    assert declared_names(model_with({"config.json": config})) is None


@pytest.mark.parametrize("rest", [{"2": "b"}, {"1": None}, {"1": " "}], ids=str)
def test_a_class_with_no_name_is_an_error(model_with, rest):
    with pytest.raises(InputError, match="class 1 has no name"):
        declared_names(model_with({"config.json": {"id2label": {"0": "a", **rest}}}))


def test_timm(model_with):
    settings = {"input_size": [3, 160, 160], "crop_pct": 0.95, "mean": [0.5] * 3, "std": [0.5] * 3}

    recipe, _ = declared_recipe(model_with({"config.json": {"pretrained_cfg": settings}}))

    assert (recipe.size, recipe.crop_fraction, recipe.mean) == ((160, 160), 0.95, (0.5,) * 3)


def timm_recipe(model_with, **settings):
    settings = {"input_size": [3, 20, 20], "mean": [0.2, 0.4, 0.6], "std": [1] * 3, **settings}
    return declared_recipe(model_with({"config.json": {"pretrained_cfg": settings}}))[0]


def test_timms_border_mode_pads_with_the_mean_colour(model_with):
    recipe = timm_recipe(model_with, crop_mode="border", crop_pct=1.0)

    # 20 * 29 / 60 = 9.67 rows, which timm rounds to 10.
    column = recipe.resize(np.zeros((29, 60, 3), np.uint8), recipe.size)[:, 0]

    assert column.tolist() == [[51, 102, 153]] * 5 + [[0, 0, 0]] * 10 + [[51, 102, 153]] * 5


def test_timms_crop_pct_above_one_leaves_a_black_border(model_with):
    recipe = timm_recipe(model_with, crop_pct=1.15)

    row = recipe.resize(np.full((50, 50, 3), 9, np.uint8), recipe.size)[10, :, 0]

    assert row.tolist() == [0] + [9] * 17 + [0, 0]


def test_ultralytics_stretches_to_a_size_that_is_not_square(model_with):
    recipe, _ = declared_recipe(model_with(properties={"task": "classify", "imgsz": "[64, 96]"}))

    assert (recipe.geometry, recipe.size) == ("stretch", (64, 96))


@pytest.mark.parametrize("offset", [False, True])
@pytest.mark.parametrize("top", [{}, {"include_top": True}, {"include_top": False}], ids=str)
def test_efficientnet_offsets_and_divides_again(model_with, offset, top):
    config = {"image_processor_type": "EfficientNetImageProcessor", "size": 224, **IMAGENET}
    config |= {"rescale_factor": 1 / 127.5, "rescale_offset": offset, **top}
    values = (ORANGE / 127.5 - offset - IMAGENET["image_mean"]) / IMAGENET["image_std"]
    if top.get("include_top", True):
        values /= IMAGENET["image_std"]

    recipe, _ = declared_recipe(model_with({"preprocessor_config.json": config}))

    assert recipe.normalise(ORANGE) == pytest.approx(values, rel=1e-5)


def test_a_declaration_that_cannot_be_read_names_the_flag_that_replaces_it(model_with):
    model = model_with({"preprocessor_config.json": {"size": "big"}}, {"names": "{1: 'a'"})

    with pytest.raises(InputError, match=r"'names' metadata.*\n.*--classes"):
        declared_names(model)
    with pytest.raises(InputError, match=r"preprocessor_config\.json.*\n.*--preprocess"):
        declared_recipe(model)
