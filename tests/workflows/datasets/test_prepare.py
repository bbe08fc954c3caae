import errno
import subprocess
import sys

import pytest
from filelock import FileLock

from ifef.core.errors import InputError, UnavailableError
from ifef.data.datasets.pooling import pool_splits
from ifef.workflows.datasets import images as prepare_images
from ifef.workflows.datasets.prepare import prepare_dataset
from tests.photos import metadata, names_in, photo, put


@pytest.fixture
def source(tmp_path):
    for n in range(40):
        put(tmp_path / "photos" / ("cat", "dog")[n % 2] / f"{n}.jpg", photo(n))
    return tmp_path / "photos"


def prepare(source, name="out", **options):
    return prepare_dataset("folder", source, out=source.parent / name, **options)


def splits_of(dataset):
    return {stem: row["split"] for stem, row in metadata(dataset).items()}


def test_the_command_splits_each_class_and_copies_files_unchanged(run, source, tmp_path):
    shown = run("prepare", "folder", source, "--out", tmp_path / "out")

    assert shown.exit_code == 0
    assert "cat 14 3 3 dog 14 3 3" in " ".join(shown.stdout.split())
    rows = metadata(tmp_path / "out")
    assert all(rows[str(n)]["path"].read_bytes() == photo(n) for n in range(40))
    assert names_in(tmp_path) == ["out", "photos"]


def test_the_seed_decides_the_sample_and_the_split(source, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        prepare(source, name, per_class=10, seed=seed)

    assert splits_of(tmp_path / "a") == splits_of(tmp_path / "b") != splits_of(tmp_path / "c")
    assert len(splits_of(tmp_path / "a")) == 20


def test_resized_copies_share_a_split_and_identical_files_are_kept_once(source, tmp_path):
    for n in range(0, 40, 2):
        put(source / f"cat/{n}-large.png", photo(n, (160, 120), kind="PNG"))
    put(source / "dog/again.jpg", photo(1))
    put(source / "cat/mislabelled.jpg", photo(3))

    result = prepare(source)

    splits = splits_of(tmp_path / "out")
    assert all(splits[str(n)] == splits[f"{n}-large"] for n in range(0, 40, 2))
    assert result.near_duplicates == 40
    assert ("1" in splits) != ("again" in splits)
    assert not {"3", "mislabelled"} & set(splits)
    assert "different labels" in result.warnings[0]
    assert len(splits) + sum(result.left_out.values()) == 62


def test_columns_are_kept_and_a_cluster_stays_in_one_split(source, tmp_path):
    rows = "".join(f"{('cat', 'dog')[n % 2]}/{n}.jpg,0{n // 4},{n / 8}\n" for n in range(40))
    put(source / "metadata.csv", "file_name,Owner,age\n" + rows)

    prepare(source, cluster="owner")

    kept = metadata(tmp_path / "out")
    assert (kept["5"]["Owner"], kept["5"]["age"]) == ("01", "0.625")
    assert len({(row["Owner"], row["split"]) for row in kept.values()}) == 10
    assert {row["split"] for row in kept.values()} == {"train", "val", "test"}


def test_old_splits_are_pooled_with_a_warning(source, tmp_path):
    prepare(source, "first")

    result = prepare(tmp_path / "first", "second", subsets="train,val", shares="50,50,0")

    assert sum(sum(sizes.values()) for sizes in result.images.values()) == 34
    assert "pooled" in result.warnings[0]
    assert not (tmp_path / "second/test").exists()


def test_any_label_survives_as_text_and_stays_inside_the_dataset(tmp_path):
    labels = ["../up", "a/b", ".hidden", "=SUM(1)", "masks", "猫", "NUL", "x" * 300, "__MACOSX"]
    for n in range(len(labels)):
        put(tmp_path / f"flat/{n}/same.jpg", photo(n))
    rows = "".join(f"{n}/same.jpg,{label}\n" for n, label in enumerate(labels))
    put(tmp_path / "flat/metadata.csv", "file_name,label\n" + rows)

    prepare(tmp_path / "flat")

    dataset, _ = pool_splits(tmp_path / "out")
    assert {dataset.read(row): label for row, label in enumerate(dataset.labels.values())} == {
        photo(n): label for n, label in enumerate(labels)
    }
    assert names_in(tmp_path) == ["flat", "out"]


def test_an_unreadable_photo_is_named(source):
    put(source / "cat/cut.jpg", photo(99)[:700])

    assert [each.file for each in prepare(source).skipped] == ["cat/cut.jpg"]


@pytest.mark.parametrize(
    ("fault", "error"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "full"), UnavailableError)],
)
def test_an_interrupted_run_leaves_nothing(source, tmp_path, monkeypatch, fault, error):
    def fail(path):
        if path.stem == "20":
            raise fault

    monkeypatch.setattr(prepare_images, "flush", fail)

    with pytest.raises(error):
        prepare(source)

    assert names_in(tmp_path) == ["photos"]


def test_a_kill_at_the_last_moment_leaves_no_dataset_and_the_next_run_clears_up(source, tmp_path):
    script = (
        "import os, sys; from ifef.workflows.datasets import prepare;"
        "prepare.write_file = lambda *_: os._exit(9);"
        "prepare.prepare_dataset('folder', sys.argv[1], out=sys.argv[2])"
    )

    killed = subprocess.run([sys.executable, "-c", script, source, tmp_path / "out"], check=False)

    assert killed.returncode == 9
    assert names_in(tmp_path) == [".out.unfinished", "photos"]
    prepare(source, per_class=5)
    assert names_in(tmp_path) == ["out", "photos"]
    assert len(list((tmp_path / "out").rglob("*.jpg"))) == 10


def test_two_runs_cannot_prepare_one_folder(source, tmp_path):
    (tmp_path / ".out.unfinished").mkdir()

    with FileLock(tmp_path / ".out.unfinished/lock"), pytest.raises(InputError, match="Another"):
        prepare(source)


def test_a_finished_dataset_is_reused_only_while_nothing_has_changed(source, tmp_path):
    (tmp_path / "out").mkdir()
    prepare(source)

    assert "nothing was written" in prepare(source).notes[0]
    with pytest.raises(InputError, match="other options"):
        prepare(source, seed=1)
    put(source / "cat/new.jpg", photo(99))
    with pytest.raises(InputError, match="changed"):
        prepare(source)
    metadata(tmp_path / "out")["0"]["path"].unlink()
    with pytest.raises(InputError, match="lost or gained"):
        prepare(source)


def test_a_users_own_folder_is_never_replaced(source, tmp_path):
    put(tmp_path / "out/notes.txt", "mine")

    with pytest.raises(InputError, match="not empty"):
        prepare(source)

    assert names_in(tmp_path / "out") == ["notes.txt"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "photos/out"}, "inside the source"),
        ({"classes": "cat,dgo"}, "Did you mean 'dog'"),
        ({"classes": "pet=cat+dog,cat"}, "uses 'cat' twice"),
        ({"shares": "70,30"}, "three shares"),
        ({"shares": "70,20,20"}, "add up to 100"),
        ({"shares": "nan,15,15"}, "three shares"),
        ({"min_area": 5}, "share from 0 to 1"),
        ({"crop": True}, "needs boxes"),
        ({"cluster": "owner"}, "no metadata column 'owner'"),
        ({"subsets": "train"}, "no subset 'train'"),
        ({"mirror": "anywhere"}, "only to a download"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(source, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        prepare(source, **options)

    assert names_in(tmp_path) == ["photos"]


def test_a_folder_is_read_by_the_flags_of_an_audit(tmp_path, run):
    for n in range(8):
        put(tmp_path / f"photos/{'ab'[n % 2]}_{'xy'[n < 2]}_{n}.jpg", photo(n))
    given = (tmp_path / "photos", "--out", tmp_path / "out", "--name-pattern", "{label}_{site}_*")

    first, again = (run("prepare", "folder", *given, "--where", "site=x") for _ in range(2))

    assert (first.exit_code, again.exit_code) == (0, 0)
    assert sorted(row["label"] for row in metadata(tmp_path / "out").values()) == list("aaabbb")
    assert "other options" in run("prepare", "folder", *given).stderr
    assert "--name-pattern applies only" in run("prepare", "voc", *given).stderr
