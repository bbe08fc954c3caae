import csv
import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ifef.core.errors import InputError
from ifef.data.attributes.measure import (
    AttributeSettings,
    attribute_names,
    attribute_warnings,
    derive_attributes,
    measure_image,
    score_names,
)
from ifef.data.datasets import open_dataset
from ifef.data.datasets.measuring import measure_dataset
from tests.photos import read_image


def discs(side, seed=0):
    """A scene of overlapping discs, drawn at any size."""
    rng = np.random.default_rng(seed)
    image = np.full((side, side * 4 // 3, 3), 120, dtype=np.uint8)
    for x, y, radius, *colour in rng.random((60, 6)):
        centre = (round(x * side * 4 / 3 * 16), round(y * side * 16))
        cv2.circle(
            image, centre, round(radius * side * 2), [255 * c for c in colour], -1, cv2.LINE_AA, 4
        )
    return image


def flat(*colour):
    return np.full((224, 224, 3), colour, dtype=np.uint8)


@given(st.integers(1, 400), st.integers(1, 400), st.integers(0, 9))
def test_the_papers_scores_follow_their_definitions_at_any_size(height, width, seed):
    image = cv2.resize(discs(90, seed), (width, height))
    view = cv2.resize(image, (224, 224), interpolation=cv2.INTER_AREA)
    edges = cv2.Canny(cv2.cvtColor(view, cv2.COLOR_RGB2GRAY), 50, 150, apertureSize=3)

    scores = measure_image(image)

    assert scores["brightness"] == view.max(axis=2).mean()
    assert scores["edge_density"] == (edges > 0).mean()
    assert all(map(math.isfinite, scores.values()))


def test_levels_change_exactly_at_their_thresholds():
    derived = derive_attributes(
        {
            "brightness": np.array([84.999, 85, np.nan]),
            "edge_density": np.array([0.1, 0.10001, 0]),
            "aspect_ratio": np.array([0.75, 1.05, 1.5]),
            "sides_at_border": np.array([0, 2, np.nan]),
        }
    )

    assert {name: column.values().tolist() for name, column in derived.items()} == {
        "lighting": ["low", "high", "missing"],
        "background": ["simple", "complex", "simple"],
        "aspect": ["tall", "square", "wide"],
        "truncation": ["whole", "cut", "missing"],
    }


def test_thresholds_are_settings():
    settings = AttributeSettings(low_light_below=40, canny=(900, 1000))

    lighting = derive_attributes({"brightness": np.array([50.0])}, settings)["lighting"]

    assert lighting.values().tolist() == ["high"]
    assert measure_image(discs(224), settings=settings)["edge_density"] < 0.001
    with pytest.raises(InputError, match="0 to 255"):
        AttributeSettings(low_light_below=math.nan)


def test_sharpness_falls_with_blur_far_more_than_with_the_light():
    scene = discs(224)
    blurred = [scene, *(cv2.GaussianBlur(scene, (0, 0), sigma) for sigma in (1, 2, 4))]

    sharpness = [measure_image(image)["sharpness"] for image in blurred]

    assert sharpness == sorted(sharpness, reverse=True)
    assert sharpness[-1] < sharpness[0] / 3
    assert measure_image(scene // 2)["sharpness"] == pytest.approx(sharpness[0], rel=0.1)
    assert measure_image(scene // 5)["sharpness"] > sharpness[2]


@pytest.mark.parametrize("sigma", [2, 5, 12])
def test_noise_recovers_the_added_deviation_despite_edges(sigma):
    scene = cv2.resize(discs(224), (224, 224)) // 2 + 60
    noise = np.random.default_rng(0).normal(0, sigma, (224, 224, 1))

    measured = measure_image(np.rint(scene + noise).clip(0, 255).astype(np.uint8))["noise"]

    assert measured == pytest.approx(sigma, rel=0.12)


def test_colour_scores_tell_a_cast_from_colourfulness():
    halves = flat(200, 0, 0)
    halves[112:] = (0, 200, 200)

    orange, balanced, black = map(measure_image, (flat(200, 100, 50), halves, flat(0, 0, 0)))

    assert (orange["colour_cast"], orange["saturation"], orange["contrast"]) == (0.75, 0.75, 0)
    assert (balanced["colour_cast"], balanced["saturation"]) == (0, 1)
    assert balanced["contrast"] == pytest.approx((140 - 60) / 2)
    assert black["colour_cast"] == black["saturation"] == black["sharpness"] == black["noise"] == 0


def test_size_scores_are_those_of_the_full_photo():
    scores = measure_image(flat(9, 9, 9), full_size=(3000, 4500))

    assert (scores["resolution"], scores["aspect_ratio"]) == (3000, 1.5)


def test_box_scores_separate_the_object_from_its_surroundings():
    image = flat(100, 100, 100)
    image[20:100, 20:100:8] = 255

    around, beside = (measure_image(image, box=b) for b in ((0, 0, 0.5, 0.5), (0.5, 0.5, 0.9, 0.9)))

    assert (around["object_scale"], around["sides_at_border"]) == (0.25, 2)
    assert around["outside_clutter"] == beside["sides_at_border"] == 0
    assert beside["outside_clutter"] == pytest.approx(beside["edge_density"] / 0.84, rel=0.01)
    assert math.isnan(measure_image(image, box=(0, 0, 1, 1))["outside_clutter"])


def test_an_image_with_no_box_has_the_same_columns_as_the_others():
    scores = measure_image(flat(1, 2, 3), box=np.full(4, np.nan))

    assert tuple(scores) == score_names(boxes=True)
    assert math.isnan(scores["object_scale"])
    assert "truncation" in set(attribute_names(boxes=True)) - set(attribute_names(boxes=False))


def test_a_users_function_is_measured_on_its_own_copy():
    def red(image):
        value = image[..., 0].mean()
        image[:] = 0
        return value

    image = flat(7, 0, 0)
    settings = AttributeSettings(functions={"red": red, "unknown": lambda _: None})

    scores = measure_image(image, settings=settings)

    assert scores["red"] == image[0, 0, 0] == 7
    assert math.isnan(scores["unknown"])


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ({"mine": lambda image: 1 / 0}, "'mine' raised ZeroDivisionError"),
        ({"mine": lambda image: "indoor"}, "returned 'indoor'"),
        ({"lighting": np.mean}, "its own column 'lighting'"),
    ],
)
def test_a_faulty_function_is_named(functions, message):
    with pytest.raises(InputError, match=message):
        measure_image(flat(0, 0, 0), settings=AttributeSettings(functions=functions))


def assert_alike(large, small):
    """A photo and a smaller copy of it get nearly the same scores."""
    large, small = measure_image(large), measure_image(small)
    assert small["brightness"] == pytest.approx(large["brightness"], abs=1)
    assert small["edge_density"] == pytest.approx(large["edge_density"], abs=0.015)
    assert small["sharpness"] == pytest.approx(large["sharpness"], rel=0.1)
    assert small["contrast"] == pytest.approx(large["contrast"], abs=1)


def test_one_scene_scores_alike_at_two_resolutions():
    assert_alike(discs(1800), discs(700))


def test_a_real_photo_scores_alike_at_two_resolutions(real_data):
    photo = read_image(real_data / "files/exif/Portrait_1.jpg")

    assert_alike(photo, cv2.resize(photo, (500, 750), interpolation=cv2.INTER_AREA))


def test_many_enlarged_images_are_pointed_out():
    assert attribute_warnings({"resolution": np.array([500.0] * 9 + [64])}) == ()
    assert "50.0% of the images" in attribute_warnings({"resolution": np.array([500.0, 64])})[0]


def test_the_real_photos_give_the_reference_attributes(real_data):
    with (real_data / "tables/five_test_predictions.csv").open() as file:
        rows = list(csv.DictReader(file))

    dataset = measure_dataset(open_dataset(real_data / "five")).dataset

    assert dataset.files.tolist() == [row["file"] for row in rows]
    for name, rounding in (("brightness", 5.1e-4), ("edge_density", 5.1e-6)):
        assert dataset.scores[name] == pytest.approx([float(x[name]) for x in rows], abs=rounding)
    for name in ("lighting", "background"):
        assert dataset.attributes[name].values().tolist() == [row[name] for row in rows]
