import csv
import json

import pytest

from ifef.core.errors import InputError, UnavailableError
from ifef.data.sources.open_images_files import download_folder
from ifef.workflows.datasets.prepare import prepare_dataset
from tests.photos import box_of, metadata, names_in, photo, put

BOXES = "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsOccluded,IsTruncated,"
BOXES += "IsGroupOf,IsDepiction,IsInside\n"
DETAILS = "ImageID,Subset,OriginalLandingURL,License,Author,Title,Rotation\n"
TREE = {
    "LabelName": "/m/entity",
    "Subcategory": [
        {
            "LabelName": "/m/person",
            "Subcategory": [{"LabelName": "/m/woman"}],
            "Part": [{"LabelName": "/m/face"}],
        },
        {"LabelName": "/m/cat"},
    ],
}
TABLES = {
    "validation": ("v5/validation-annotations-bbox", "validation/validation-images-with-rotation"),
    "test": ("v5/test-annotations-bbox", "test/test-images-with-rotation"),
    "train": ("v6/oidv6-train-annotations-bbox", "train/train-images-boxable-with-rotation"),
}


def name(number):
    return f"{number:016x}"


@pytest.fixture
def official(server):
    """Photos 0-11 are cats, 12-23 women, 24 a face, 25 a drawn cat and 26 a sideways one."""
    files = server.files
    files["/openimages/v7/oidv7-class-descriptions-boxable.csv"] = (
        b"LabelName,DisplayName\n/m/cat,Cat\n/m/person,Person\n/m/woman,Woman\n/m/face,Human face\n"
    )
    files["/openimages/2018_04/bbox_labels_600_hierarchy.json"] = json.dumps(TREE).encode()
    for place, (subset, (boxes_at, details_at)) in enumerate(TABLES.items()):
        boxes, details = BOXES, DETAILS
        for n in range(place, 27, 3):
            label = "face" if n == 24 else "woman" if 12 <= n < 24 else "cat"
            boxes += f"{name(n)},xclick,/m/{label},1,0.1,0.7,0.2,0.9,0,0,-1,{int(n == 25)},0\n"
            turn = "90.0" if n == 26 else ("0.0", "")[n % 2]
            details += f'{name(n)},{subset},page-{n},by-2.0,=author-{n},"two,\nlines",{turn}\n'
            files[f"/open-images-dataset/{subset}/{name(n)}.jpg"] = photo(n)
        files[f"/openimages/{boxes_at}.csv"] = boxes.encode()
        files[f"/openimages/2018_04/{details_at}.csv"] = details.encode()
    return server


def download(out, **options):
    return prepare_dataset("open-images", out=out, **{"classes": "person,cat", **options})


def photos_asked_for(server):
    return [path for path, _ in server.requests if path.endswith(".jpg")]


def test_only_the_photos_that_are_needed_are_downloaded(official, run, tmp_path):
    options = ("--classes", "person,cat", "--per-class", 7, "--mirror", official.url + "/")

    shown = run("prepare", "open-images", *options, "--out", tmp_path / "out", "--json")

    sizes = {"train": 5, "val": 1, "test": 1}
    assert json.loads(shown.stdout)["images"] == {"person": sizes, "cat": sizes}
    assert len(photos_asked_for(official)) == 14


def test_labels_boxes_and_credits_come_from_the_tables(official, tmp_path):
    result = download(tmp_path / "out", per_class=99)

    rows = metadata(tmp_path / "out")
    assert {stem: row["label"] for stem, row in rows.items()} == {
        name(n): "cat" if n < 12 else "person" for n in range(24)
    }
    assert box_of(rows[name(4)]) == [0.1, 0.2, 0.7, 0.9]
    assert rows[name(4)]["path"].read_bytes() == photo(4)
    assert sorted(result.left_out.values()) == [1, 1]
    credits = csv.DictReader((tmp_path / "out/credits.csv").read_text().splitlines())
    assert {row["original"]: row["author"] for row in credits}[f"{name(5)}.jpg"] == "'=author-5"


def test_a_subclass_that_is_wanted_itself_stays_apart(official, tmp_path):
    result = download(tmp_path / "out", classes="person,woman", per_class=3, subsets="test")

    assert list(result.images) == ["woman"]
    assert not any("train" in path for path, _ in official.requests)


def test_a_missing_photo_is_named_and_gives_way_to_another(official, tmp_path):
    for n in range(6):
        del official.files[f"/open-images-dataset/{list(TABLES)[n % 3]}/{name(n)}.jpg"]

    result = download(tmp_path / "out", classes="cat", per_class=6)

    assert sorted(metadata(tmp_path / "out")) == [name(n) for n in range(6, 12)]
    assert {each.reason for each in result.skipped} == {"the server does not have it"}


def test_an_outage_leaves_no_dataset_and_the_next_run_resumes(official, tmp_path):
    stuck = f"/open-images-dataset/train/{name(5)}.jpg"
    official.faults[stuck] = ["cut", 503, 503]

    with pytest.raises(UnavailableError, match="503"):
        download(tmp_path / "out", per_class=12)
    assert names_in(tmp_path) == ["cache"]
    download(tmp_path / "out", per_class=12)

    paths = [path for path, _ in official.requests if path != stuck]
    assert len(paths) == len(set(paths))
    assert [wanted for path, wanted in official.requests if path == stuck][-1] == "bytes=100-"
    assert metadata(tmp_path / "out")[name(5)]["path"].read_bytes() == photo(5)


def test_a_finished_download_is_recognised_without_the_network(official, tmp_path):
    first = download(tmp_path / "out", per_class=4)
    official.requests.clear()

    again = download(tmp_path / "out", per_class=4)

    assert (again.images, official.requests) == (first.images, [])
    assert "nothing was written" in again.notes[0]


def test_the_downloads_are_a_local_copy(official, tmp_path):
    download(tmp_path / "first", per_class=4)

    result = prepare_dataset(
        "open-images", download_folder(), classes="person,cat", out=tmp_path / "second"
    )

    assert metadata(tmp_path / "second").keys() == metadata(tmp_path / "first").keys()
    assert result.left_out["listed, but not in the local copy"] == 18


def test_a_misspelt_class_is_caught_before_the_large_tables(official, tmp_path):
    with pytest.raises(InputError, match="Did you mean 'Person'"):
        download(tmp_path / "out", classes="persn", per_class=4)

    assert len(official.requests) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "needs --classes and --per-class"), ({"per_class": 1, "mirror": "mirror"}, "no HTTP")],
)
def test_a_download_that_cannot_be_meant_is_refused(official, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        download(tmp_path / "out", **options)

    assert official.requests == []


def test_a_table_of_another_kind_is_named(tmp_path):
    put(tmp_path / "copy/classes.csv", "/m/cat,Cat\n")
    put(tmp_path / "copy/test-annotations-bbox.csv", "ImageID,LabelName\n1,/m/cat\n")
    put(tmp_path / "copy/1.jpg", photo(1))

    with pytest.raises(InputError, match=r"bbox\.csv is not a table of Open Images.*XMin"):
        prepare_dataset("open-images", tmp_path / "copy", out=tmp_path / "out")


def test_the_real_sample_keeps_each_photos_own_box(real_data, tmp_path):
    source = real_data / "labels/open-images"
    boxes = list(csv.DictReader((source / "labels/detections.csv").read_text().splitlines()))

    prepare_dataset("open-images", source, classes="person,cat,dog", out=tmp_path / "out")

    rows = metadata(tmp_path / "out")
    codes = {"person": "/m/01g317", "cat": "/m/01yrx", "dog": "/m/0bt9lr"}
    assert len(rows) == 14
    for stem, row in rows.items():
        own = [b for b in boxes if (b["ImageID"], b["LabelName"]) == (stem, codes[row["label"]])]
        assert box_of(row) in [[float(b[k]) for k in ("XMin", "YMin", "XMax", "YMax")] for b in own]
