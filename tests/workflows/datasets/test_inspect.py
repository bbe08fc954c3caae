import csv
import json
import shutil

import numpy as np
import pytest

from ifef.audit.shortlist import choose_photos
from ifef.core.errors import InputError
from ifef.data.scenes import write_scenes
from ifef.workflows.audit.model import audit_model
from ifef.workflows.audit.predictions.job import audit_predictions
from ifef.workflows.datasets.inspect import inspect_dataset
from ifef.workflows.datasets.shortlist import shortlist_photos
from tests.photos import photo, put


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Train has 6 lit and 2 dark cats, and 4 lit dogs. Test has a lit cat, a dog and a copy."""
    root = tmp_path_factory.mktemp("dataset")
    for n in range(12):
        picture = photo(n, brightest=60 if n in (6, 7) else 255)
        put(root / f"train/{'cat' if n < 8 else 'dog'}/{n}.jpg", picture)
    put(root / "test/cat/12.jpg", photo(12))
    put(root / "test/dog/13.jpg", photo(13))
    put(root / "test/dog/copy.png", photo(0, (120, 90), kind="PNG"))
    put(root / "test/dog/empty.jpg", b"")
    put(root / "test/metadata.csv", "file_name,site\ncat/12.jpg,[red]x\n")
    return root


def test_counts_weights_and_thin_spots(dataset):
    result = inspect_dataset(dataset, by="lighting", min_images=3)

    assert result.splits == {"train": 12, "test": 3}
    assert [(each.n, each.weight) for each in result.per_class] == [(9, 0.75), (6, 1.5)]
    assert [each.by_split["train"] for each in result.cells] == [2, 6, 0, 4]
    assert [each.weight for each in result.cells] == [2, pytest.approx(2 / 3), None, 1]
    assert result.cells[1].rare_in == ("test",)
    (thin,) = result.coverage["train"].uncovered
    assert (thin.class_, thin.group, thin.n) == (None, {"lighting": "low"}, 2)
    assert [(s.class_, s.more_images) for s in result.coverage["train"].plan] == [("dog", 1)]
    assert [each.file for each in result.skipped] == ["test/dog/empty.jpg"]


def test_a_resized_copy_in_another_split_is_found(run, dataset):
    shown = run("inspect", dataset, "--by", "Site,lighting")
    duplicates = json.loads(run("inspect", dataset, "--json").stdout)["duplicates"]

    assert (duplicates["across_splits"], duplicates["with_different_labels"]) == (1, 1)
    assert duplicates["sets"][0]["files"] == ["train/cat/0.jpg", "test/dog/copy.png"]
    assert "1 across splits" in shown.stdout
    assert "site=[red]x" in shown.stdout
    assert "site=missing" in shown.stdout


def test_the_scenes_have_the_cells_that_were_drawn(scenes):
    result = inspect_dataset(scenes)

    assert [cell.n for cell in result.cells] == [10] * 20
    assert result.coverage["all"].images_to_fill_cells == 400


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--by", "ligthing"), "Did you mean 'lighting'"),
        (("--budget", 3), "without --label-for"),
        (("--label-for", "absent"), "absent does not exist"),
    ],
)
def test_bad_input_is_named(run, dataset, arguments, message):
    shown = run("inspect", dataset, *arguments)

    assert (shown.exit_code, message in shown.stderr) == (2, True)


def test_a_photos_chance_is_how_often_it_turns_out_to_be_needed():
    rng = np.random.default_rng(0)
    held, needed = np.array([[7000, 5000], [3000, 5000]]), np.array([[4, 0], [9, 0]])

    rows, chances = choose_photos(np.tile([0, 1, -1], 60), held, needed, rng=rng)

    first = rng.random((4000, len(rows))) < 0.7
    useful = np.where(first, first.cumsum(axis=1) <= 4, (~first).cumsum(axis=1) <= 9)
    assert chances == pytest.approx(useful.mean(axis=0), abs=0.03)
    assert set(rows % 3) == {0}
    assert 30 < len(rows) < 60


def test_the_group_with_the_thinnest_cells_comes_first():
    held = np.array([[80, 10], [80, 10]])

    rows, _ = choose_photos(np.tile([0, 1], 200), held, 200 - held, rng=np.random.default_rng(0))

    assert set(rows[:130] % 2) == {1}
    assert set(rows[150:160] % 2) == {0, 1}


@pytest.fixture(scope="module")
def undecided(tmp_path_factory, demo_model):
    """Audits of twenty photos, and an unlabelled pool that also holds four of them."""
    root = tmp_path_factory.mktemp("undecided")
    write_scenes(root / "test", per_cell=1, seed=2)
    write_scenes(root / "pool", per_cell=3, seed=3)
    (root / "pool/metadata.csv").unlink()
    shutil.copytree(root / "test/cat", root / "pool/seen")
    options = {"explain": False, "images": False, "notions": "none"}
    for name, by in (("audit", "lighting"), ("binned", "brightness")):
        report = audit_model(demo_model, root / "test", by=by, out=root / name, **options)
        assert report.verdict == "inconclusive"
    return root


def test_the_list_holds_fresh_photos_of_the_needy_groups(run, undecided, tmp_path):
    out = tmp_path / "list.csv"
    arguments = ("inspect", undecided / "pool", "--label-for", undecided / "audit", "--out", out)

    result = json.loads(run(*arguments, "--budget", 25, "--json").stdout)

    assert (result["pool"], len(result["photos"])) == (60, 25)
    for each in result["photos"]:
        assert each["file"].split("/")[1].startswith(each["group"]["lighting"])
    rows = list(csv.DictReader(out.read_text().splitlines()))
    assert rows == [{"file_name": each["file"], "label": ""} for each in result["photos"]]
    assert "4 copies" in result["notes"][0]
    assert "exists" in run(*arguments).stderr


def test_a_number_is_cut_where_the_audit_cut_it(undecided):
    result = shortlist_photos(undecided / "pool", undecided / "binned")

    darkest = [each.file for each in result.photos if each.group["brightness"].startswith("<")]
    assert darkest
    assert all("/low-" in file for file in darkest)


def test_a_number_on_a_rounded_edge_falls_in_the_level_that_names_it(tmp_path):
    table = {"label": [0, 1] * 20, "prediction": [0, 1] * 20, "age": np.arange(40) + 0.0004}
    audit_predictions(table, by="age", out=tmp_path / "audit")
    put(tmp_path / "pool/a.jpg", photo(0))
    put(tmp_path / "pool/metadata.csv", "file_name,age\na.jpg,20\n")

    (pick,) = shortlist_photos(tmp_path / "pool", tmp_path / "audit").photos

    assert pick.group == {"age": "20 to < 30"}


def test_a_decided_audit_needs_nothing(run, undecided, tmp_path):
    labels = np.tile([0, 1], 1000)
    table = {"label": labels, "prediction": labels, "lighting": np.repeat(["low", "high"], 1000)}
    audit_predictions(table, by="lighting", out=tmp_path / "audit")

    result = shortlist_photos(undecided / "pool", tmp_path / "audit", out=tmp_path / "list.csv")

    assert (result.verdict, result.photos) == ("pass", ())
    assert not (tmp_path / "list.csv").exists()


def test_an_attribute_that_the_pool_lacks_is_named(undecided, tmp_path):
    table = {"label": [0, 1] * 4, "prediction": [0, 1] * 4, "site": list("aabbaabb")}
    audit_predictions(table, by="site", out=tmp_path / "audit")

    with pytest.raises(InputError, match="by site, which cannot be measured"):
        shortlist_photos(undecided / "pool", tmp_path / "audit")
