import csv

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ifef.data.scenes import CELLS, CLASSES, DEMO_MODEL, WEAK_CELL, draw_scene, write_scenes
from ifef.inference.model.file import load_model
from ifef.inference.runners.classifier import open_classifier


def measure(rgb):
    """Brightness and edge density as the paper defines them, without ifef's own code."""
    edges = cv2.Canny(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), 50, 150)
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV)[..., 2].mean(), (edges > 0).mean()


@pytest.mark.parametrize("cell", CELLS)
def test_scenes_lie_well_clear_of_both_thresholds(cell):
    index, dark, cluttered = CELLS[cell]
    rng = np.random.default_rng(index)

    for _ in range(12):
        brightness, edges = measure(draw_scene(rng, index, dark=dark, cluttered=cluttered).image)

        assert brightness < 80 if dark else brightness > 100
        assert edges > 0.115 if cluttered else edges < 0.07


@given(st.integers(0, 2**32), st.integers(0, 4), st.booleans(), st.booleans())
def test_the_box_is_the_outline_of_a_whole_subject(seed, index, dark, cluttered):
    scene = draw_scene(np.random.default_rng(seed), index, dark=dark, cluttered=cluttered)
    ys, xs = np.nonzero(scene.mask)

    assert scene.image.shape == (224, 224, 3)
    assert np.multiply(scene.box, 224) == pytest.approx(
        (xs.min(), ys.min(), xs.max() + 1, ys.max() + 1)
    )
    assert min(scene.box) > 0 and max(scene.box) < 1


def test_each_written_file_measures_as_its_name_says(scenes):
    with (scenes / "metadata.csv").open() as file:
        rows = list(csv.DictReader(file))

    assert len(rows) == len(list(scenes.rglob("*.jpg"))) == 200
    for row in rows:
        brightness, edges = measure(cv2.imread(str(scenes / row["file_name"]))[..., ::-1].copy())
        truth = f"{'low' if brightness < 85 else 'high'}-{'complex' if edges > 0.1 else 'simple'}"
        assert row["file_name"].startswith(f"{row['label']}/{truth}")


def test_a_seed_gives_the_same_scenes_whatever_their_number(scenes, tmp_path):
    file = "dog/low-simple-001.jpg"
    for seed in (1, 2):
        write_scenes(tmp_path / str(seed), per_cell=0, seed=seed, sizes={"dog/low/simple": 2})

    assert len(list(tmp_path.rglob("*.jpg"))) == 4
    assert (tmp_path / "1" / file).read_bytes() == (scenes / file).read_bytes()
    assert (tmp_path / "2" / file).read_bytes() != (scenes / file).read_bytes()


def test_the_bundled_model_is_small_and_weak_in_one_cell_alone():
    classifier, rng = open_classifier(load_model(DEMO_MODEL)), np.random.default_rng(7)
    accuracy = {}
    for cell, (index, dark, cluttered) in CELLS.items():
        images = [draw_scene(rng, index, dark=dark, cluttered=cluttered).image for _ in range(20)]
        accuracy[cell] = np.mean(classifier.predict(images).argmax(axis=1) == index)

    assert DEMO_MODEL.stat().st_size < 200_000
    assert classifier.model.metadata.classes == CLASSES
    assert accuracy.pop(WEAK_CELL) <= 0.6
    assert min(accuracy.values()) >= 0.75 and np.mean(list(accuracy.values())) >= 0.95
