import os
import pickle
import shutil
import tempfile
import unicodedata
from io import BytesIO
from pathlib import Path

import fsspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ifef.core.errors import InputError
from ifef.data.datasets import find_splits, open_dataset
from ifef.data.images.decode import UnreadableImageError


def png(pixels):
    buffer = BytesIO()
    Image.fromarray(np.array(pixels, dtype=np.uint8)).save(buffer, "PNG")
    return buffer.getvalue()


IMAGE = png([[7, 7], [7, 7]])


def lay_out(root, paths, **contents):
    """Make an image at each path, or a folder where it ends in a slash."""
    for path in paths.split() if isinstance(paths, str) else paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).mkdir() if path.endswith("/") else (root / path).write_bytes(IMAGE)
    if "metadata" in contents:
        (root / "metadata.csv").write_text(contents["metadata"].replace(" ", "\n"))
    return root


def labelled(dataset):
    return dict(zip(dataset.files, dataset.labels.values(), strict=True))


def test_class_folders_are_read_at_any_depth_and_under_any_extension(tmp_path):
    files = ["cat/a.JPG", "cat/day/2/b.webp", "dog/no_extension", "dog/wrong.bin", "猫/é ü.jpeg"]

    dataset = open_dataset(lay_out(tmp_path, files))

    assert labelled(dataset) == dict(zip(files, ["cat", "cat", "dog", "dog", "猫"], strict=True))
    assert all(dataset.image(row).shape == (2, 2, 3) for row in range(5))
    assert dataset.skipped == dataset.warnings == dataset.notes == ()


def test_clutter_is_ignored_at_any_depth(tmp_path):
    clutter = ".ipynb_checkpoints/a.jpg __MACOSX/cat/._a.jpg cat/._a.jpg cat/Thumbs.db .DS_Store"
    lay_out(tmp_path, f"cat/a.jpg {clutter} cat/x/.ipynb_checkpoints/b.jpg cat/@eaDir/a.jpg/t.jpg")

    dataset = open_dataset(tmp_path)

    assert (labelled(dataset), dataset.labels.levels) == ({"cat/a.jpg": "cat"}, ("cat",))
    assert dataset.skipped == dataset.notes == ()


def test_other_files_are_noted_and_their_folder_is_no_class(tmp_path):
    dataset = open_dataset(lay_out(tmp_path, "cat/a.jpg cat/a.txt annotations/a.xml README.md"))

    assert dataset.labels.levels == ("cat",)
    assert "2 files that are not images (.xml, .txt)" in dataset.notes[0]


def test_an_empty_class_folder_keeps_its_place_so_later_classes_do_not_shift(tmp_path):
    dataset = open_dataset(lay_out(tmp_path, "cat/a.jpg chair/ dog/a.jpg"))

    assert (dataset.labels.levels, dataset.labels.codes.tolist()) == (
        ("cat", "chair", "dog"),
        [0, 2],
    )
    assert "chair" in dataset.warnings[0]


def test_numbered_folders_keep_their_names(tmp_path):
    dataset = open_dataset(lay_out(tmp_path, [f"{n}/a.png" for n in range(12)]))

    assert dataset.labels.levels[:5] == ("0", "1", "10", "11", "2")
    assert all(file == f"{label}/a.png" for file, label in labelled(dataset).items())


def test_links_are_followed_once_and_broken_ones_are_listed(tmp_path):
    root = lay_out(tmp_path, "data/cat/a.jpg elsewhere/b.jpg") / "data"
    (root / "dog").symlink_to(tmp_path / "elsewhere")
    (root / "cat/loop").symlink_to(root)
    (root / "cat/above").symlink_to(tmp_path)
    (root / "cat/gone.jpg").symlink_to("nowhere.jpg")
    os.mkfifo(root / "cat/pipe.jpg")

    dataset = open_dataset(root)

    assert labelled(dataset) == {"cat/a.jpg": "cat", "dog/b.jpg": "dog"}
    assert [(x.file, x.reason, x.class_) for x in dataset.skipped] == [
        ("cat/gone.jpg", "a broken link", "cat"),
        ("cat/pipe.jpg", "not a regular file", "cat"),
    ]


def test_names_from_macs_and_old_windows_archives_are_shown_and_read(tmp_path):
    decomposed = unicodedata.normalize("NFD", "thé/é.jpg")
    lay_out(tmp_path, [os.fsdecode(b"caf\xe9/\xe0.jpg"), decomposed])
    (tmp_path / "metadata.csv").write_text("file_name,n\ncafé/à.jpg,a\nthé/é.jpg,b\n")

    dataset = open_dataset(tmp_path)

    assert labelled(dataset) == {"café/à.jpg": "café", decomposed: "thé"}
    assert dataset.attributes["n"].values().tolist() == ["a", "b"]
    assert dataset.read(0) == IMAGE


@pytest.mark.parametrize(
    ("paths", "splits"),
    [
        ("train/cat/a.jpg Valid/cat/a.jpg test/cat/a.jpg docs/x.md", ["train", "val", "test"]),
        ("test/cat/a.jpg test/dog/a.jpg scripts/x.py", ["test"]),
        ("train/a.jpg bus/a.jpg", []),
        ("train/day/a.jpg train/night/a.jpg bus/day/a.jpg", []),
        ("valid/a.jpg invalid/a.jpg", []),
    ],
)
def test_splits_are_told_from_classes_of_the_same_name(tmp_path, paths, splits):
    assert list(find_splits(lay_out(tmp_path, paths))) == splits


def test_the_chosen_split_is_stated(tmp_path):
    lay_out(tmp_path, "train/cat/1.jpg val/cat/2.jpg test/cat/3.jpg")

    assert open_dataset(tmp_path, split="train").files.tolist() == ["cat/1.jpg"]
    assert "test split" in open_dataset(tmp_path).notes[0]
    shutil.rmtree(tmp_path / "test")
    assert open_dataset(tmp_path).location == str(tmp_path / "val")
    shutil.rmtree(tmp_path / "val")
    assert "too good" in open_dataset(tmp_path).warnings[0]
    with pytest.raises(InputError, match="no val split"):
        open_dataset(tmp_path, split="val")


@pytest.mark.parametrize(
    ("paths", "inside", "message"),
    [
        ("", "absent", "does not exist"),
        ("photos.zip", "photos.zip", "Unpack it"),
        ("cat/ dog/", "", "no images"),
        ("a.jpg b.jpg", "", "have no labels(.|\n)*metadata.csv"),
        ("cat/" + "x/" * 40 + "a.jpg", "", "32 folders deep"),
    ],
)
def test_a_folder_that_is_no_dataset_is_refused_with_the_remedy(tmp_path, paths, inside, message):
    with pytest.raises(InputError, match=message):
        open_dataset(lay_out(tmp_path, paths) / inside)


def test_a_loose_image_is_skipped_unless_no_labels_are_needed(tmp_path):
    lay_out(tmp_path, "cat/a.jpg loose.jpg")

    assert [each.file for each in open_dataset(tmp_path).skipped] == ["loose.jpg"]
    assert labelled(open_dataset(tmp_path, labelled=False))["loose.jpg"] == "missing"


def test_a_wrapping_folder_is_pointed_out(tmp_path):
    dataset = open_dataset(lay_out(tmp_path, "photos/cat/a.jpg photos/dog/a.jpg"))

    assert f"name {tmp_path}/photos instead" in dataset.warnings[0]


def test_metadata_labels_a_flat_folder_and_accounts_for_what_does_not_match(tmp_path):
    metadata = "file_name,label a.jpg,cat b.jpg,Cat c.jpg, gone.jpg,dog ,dog e.jpg,cat"

    dataset = open_dataset(lay_out(tmp_path, "a.jpg b.jpg c.jpg d.jpg e.jpg", metadata=metadata))

    assert labelled(dataset) == {"a.jpg": "cat", "b.jpg": "cat", "e.jpg": "cat"}
    assert [(x.file, x.class_) for x in dataset.skipped] == [
        ("gone.jpg", "dog"),
        ("row 6 of the metadata", "dog"),
        ("c.jpg", None),
        ("d.jpg", None),
    ]


@pytest.mark.parametrize(
    "path",
    [r"cat\a.jpg", "./cat/a.jpg", "CAT/A.JPG", "a.jpg", "a", r"C:\Photos\cat\a.jpg", "cat//a.jpg"],
)
def test_a_path_written_on_another_machine_finds_its_file(tmp_path, path):
    lay_out(tmp_path, "cat/a.jpg dog/b.jpg", metadata=f"File_Name,Site {path},x")

    dataset = open_dataset(tmp_path).spelt_as(["site"])

    assert dataset.attributes["site"].values().tolist() == ["x", "missing"]
    assert "no row for 1 image (dog/b.jpg)" in dataset.warnings[0]


def test_one_table_may_serve_all_splits(tmp_path):
    metadata = "file_name,site train/cat/a.jpg,x test/cat/a.jpg,y"

    dataset = open_dataset(lay_out(tmp_path, "train/cat/a.jpg test/cat/a.jpg", metadata=metadata))

    assert (dataset.attributes["site"].values().tolist(), dataset.skipped) == (["y"], ())


def test_the_tables_label_wins_and_a_folder_that_is_no_class_labels_nothing(tmp_path):
    moved = "file_name,label cat/a.jpg,DOG dog/b.jpg,dog cat/c.jpg,cat"
    lay_out(tmp_path / "1", "cat/a.jpg dog/b.jpg cat/c.jpg", metadata=moved)
    lay_out(tmp_path / "2", "images/a.jpg images/b.jpg", metadata="file,label images/a.jpg,1.0")

    first, second = open_dataset(tmp_path / "1"), open_dataset(tmp_path / "2")

    assert labelled(first)["cat/a.jpg"] == "dog"
    assert "another label than the folder" in first.warnings[0]
    assert (labelled(second), second.skipped[0].file) == ({"images/a.jpg": "1"}, "images/b.jpg")


def test_a_column_named_like_a_measured_one_is_kept_under_another_name(tmp_path):
    dataset = open_dataset(lay_out(tmp_path, "cat/a.jpg", metadata="file,Lighting cat/a.jpg,neon"))

    assert list(dataset.attributes) == ["metadata_lighting"]
    assert "metadata_lighting" in dataset.notes[0]


def test_a_region_comes_from_the_mask_or_else_the_box(tmp_path):
    metadata = (
        "file_name,mask,xmin,ymin,xmax,ymax cat/a.jpg,masks/a.png,0,0,1,1 "
        "cat/b.jpg,,0.5,0,1.01,0.25 cat/c.jpg,,,,,"
    )
    lay_out(tmp_path, "cat/a.jpg cat/b.jpg cat/c.jpg masks/unused.png", metadata=metadata)
    (tmp_path / "masks/a.png").write_bytes(png([[0, 0], [1, 0]]))

    dataset = pickle.loads(pickle.dumps(open_dataset(tmp_path))).take([2, 1, 0])

    assert (dataset.labels.levels, dataset.attributes, dataset.warnings) == (("cat",), {}, ())
    assert dataset.region(0, (4, 4)) is None
    assert np.argwhere(dataset.region(1, (4, 4))).tolist() == [[0, 2], [0, 3]]
    assert np.argwhere(dataset.region(2, (2, 4))).tolist() == [[1, 0], [1, 1]]


def test_masks_beside_their_images_are_not_audited(tmp_path):
    metadata = "file_name,mask cat/a.jpg,cat/a_mask.png"

    dataset = open_dataset(
        lay_out(tmp_path, "cat/a.jpg cat/a_mask.png cat/b.jpg", metadata=metadata)
    )

    assert dataset.files.tolist() == ["cat/a.jpg", "cat/b.jpg"]


def test_masks_may_lie_beside_the_splits_but_not_outside_the_dataset(tmp_path):
    lay_out(tmp_path, "outside.png data/masks/a.png data/test/cat/a.jpg data/test/cat/b.jpg")
    metadata = "file_name,mask cat/a.jpg,../masks/a.png cat/b.jpg,../../outside.png"
    lay_out(tmp_path / "data/test", "", metadata=metadata)

    dataset = open_dataset(tmp_path / "data")

    assert dataset.region(0, (2, 2)).all()
    assert dataset.region(1, (2, 2)) is None
    assert "1 mask" in dataset.warnings[0]


def test_a_mask_column_of_yes_and_no_is_an_attribute(tmp_path):
    dataset = open_dataset(lay_out(tmp_path, "cat/a.jpg", metadata="file_name,mask cat/a.jpg,yes"))

    assert (dataset.masks, dataset.attributes["mask"].levels) == (None, ("yes",))


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ("name,label x,cat", "No column .* names the images. Its columns are name, label"),
        ("file_name,site other/z.jpg,x", "No row .* names a file(.|\n)*as in cat/a.jpg"),
        ("file_name,site /data/train/cat/a.jpg,x", "No row"),
        ("file_name,site a.jpg,x", "could be cat/a.jpg, dog/a.jpg"),
        ("file_name,site cat/a.jpg,x cat/a.jpg,y", "row 3 is about the same file as row 2"),
        ("file_name,xmin,ymin cat/a.jpg,0,0", "part of a box"),
        ("file_name,xmin,ymin,xmax,ymax cat/a.jpg,10,20,300,200", "row 2.*not in 0-1"),
        ("file_name,xmin,ymin,xmax,ymax cat/a.jpg,0.5,0.5,0.2,0.2", "ends before it starts"),
        ("file_name,xmin,ymin,xmax,ymax cat/a.jpg,0,0,1,", "lacks a corner"),
    ],
)
def test_bad_metadata_is_refused_with_its_place(tmp_path, metadata, message):
    with pytest.raises(InputError, match=message):
        open_dataset(lay_out(tmp_path, "cat/a.jpg dog/a.jpg", metadata=metadata))


def test_a_misplaced_table_is_pointed_out(tmp_path):
    dataset = open_dataset(lay_out(tmp_path, "cat/a.jpg metadata.xlsx"))

    assert "Not read: metadata.xlsx" in dataset.warnings[0]


@pytest.mark.parametrize("store", ["memory", "file", "zip"])
def test_a_url_gives_what_the_folder_gives(tmp_path, store):
    paths = "train/cat/a.jpg test/cat/a[1].jpg test/dog/x/b.jpg test/dog/._b.jpg"
    root = lay_out(tmp_path / "data", paths)
    (root / "test/metadata.csv").write_text("file_name;site\ncat/a[1].jpg;x\ndog/x/b.jpg;y\n")
    url = {"memory": f"memory://{tmp_path.name}", "file": f"file://{root}/"}.get(store)
    if store == "memory":
        for path in filter(Path.is_file, root.rglob("*")):
            fsspec.filesystem("memory").pipe_file(
                f"{url}/{path.relative_to(root)}", path.read_bytes()
            )
    url = url or f"zip://::{shutil.make_archive(tmp_path / 'photos', 'zip', root)}"

    dataset = pickle.loads(pickle.dumps(open_dataset(url)))

    assert labelled(dataset) == labelled(open_dataset(root))
    assert dataset.attributes["site"].values().tolist() == ["x", "y"]
    assert dataset.read(0) == IMAGE


def test_a_url_with_nothing_behind_it_is_refused():
    with pytest.raises(InputError, match="nothing at memory://absent"):
        open_dataset("memory://absent")
    with pytest.raises(InputError, match="Check the URL"):
        open_dataset("nosuchstore://photos")


def test_a_file_that_vanishes_is_named(tmp_path):
    dataset = open_dataset(lay_out(tmp_path, "cat/a.jpg"))
    (tmp_path / "cat/a.jpg").unlink()

    with pytest.raises(UnreadableImageError, match=r"cat/a\.jpg: cannot be read"):
        dataset.image(0)


folders = st.lists(st.sampled_from(["cat", "Cat", "é", "10", ".git", "a b", "masks"]), max_size=2)
paths = st.tuples(folders, st.sampled_from(["a.jpg", "A.PNG", "b.jpg", "._a.jpg", "c.txt"])).map(
    lambda parts: "/".join([*parts[0], parts[1]])
)
rows = st.lists(st.tuples(paths, st.sampled_from(["", "cat", "dog"])), max_size=3)


@given(st.sets(paths, max_size=8), st.none() | rows, st.data())
def test_every_image_is_a_row_or_is_skipped(files, extra_rows, data):
    images = {x for x in files if not x.endswith(".txt") and "/." not in f"/{x}"}
    with tempfile.TemporaryDirectory() as folder:
        root = lay_out(Path(folder), files)
        if extra_rows is not None:
            listed = [(x, "cat") for x in sorted(images) if data.draw(st.booleans())] + extra_rows
            lines = [f"{path},{label}\n" for path, label in [("file_name", "label"), *listed]]
            (root / "metadata.csv").write_text("".join(lines))
        try:
            dataset = open_dataset(root)
        except InputError as error:
            assert folder in str(error)
            assert extra_rows is not None or not any("/" in image for image in images)
            return

    seen = [*dataset.files, *(each.file for each in dataset.skipped)]
    assert all(seen.count(image) == 1 for image in images)
    assert set(dataset.files) <= files
