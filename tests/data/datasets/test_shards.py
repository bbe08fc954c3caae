import json
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import fsspec
import numpy as np
import pytest

from ifef.core.errors import InputError, UnavailableError
from ifef.core.evidence.data_spec import DataSpec
from ifef.data.datasets import open_dataset
from ifef.data.datasets.pooling import pool_splits
from ifef.data.datasets.shards import listing, parquet, reading, tar
from ifef.data.images.decode import UnreadableImageError
from tests.photos import photo, put
from tests.shards import samples_of, write_parquet, write_shards, write_tar

KINDS = pytest.mark.parametrize("ending", ["parquet", "tar", "tar.gz"])


def samples(count, size=700, seed=0):
    """The bytes are no images, which reading never needs."""
    rng = np.random.default_rng(seed)
    return [
        (f"{n:04d}.jpg", rng.bytes(size + n % 9), {"label": "cat" if n % 3 else "dog", "n": n})
        for n in range(count)
    ]


def contents(dataset):
    return [
        (file, dataset.read(row), {"label": label, "n": number})
        for row, (file, label, number) in enumerate(
            zip(dataset.files, dataset.labels.values(), dataset.scores["n"], strict=True)
        )
    ]


@KINDS
@pytest.mark.parametrize("store", ["disk", "memory"])
def test_shards_give_the_test_split_with_its_fields(tmp_path, ending, store):
    write_shards(tmp_path / "data", samples(40), ending, 3)
    write_shards(tmp_path / "data", samples(5, seed=1), ending, 1, split="train")
    put(tmp_path / "figure.png", photo(0))
    location = tmp_path if store == "disk" else f"memory://{tmp_path.name}"
    if store == "memory":
        fsspec.filesystem("memory").put(f"{tmp_path}/", location, recursive=True)

    dataset = open_dataset(location)

    assert contents(dataset) == samples(40)
    assert (dataset.split.name, dataset.skipped, dataset.warnings) == ("test", (), ())


@KINDS
def test_any_thread_reads_any_row_of_a_pickled_slice(tmp_path, ending, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_BYTES", 5000)
    write_shards(tmp_path, samples(300), ending, 2)
    rows = np.random.default_rng(0).permutation(300)
    dataset = open_dataset(tmp_path)

    def read(part):
        sent = pickle.dumps(dataset.take(part))
        assert len(sent) < 3000
        return list(map(pickle.loads(sent).read, range(len(part))))

    with ThreadPoolExecutor(8) as pool:
        found = [image for part in pool.map(read, rows.reshape(-1, 10)) for image in part]

    written = samples(300)
    assert found == [written[row][1] for row in rows]


@KINDS
def test_a_large_shard_is_read_once_and_never_held_whole(tmp_path, ending, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_BYTES", 200_000)
    pages = {"use_dictionary": False, "write_batch_size": 5, "data_page_size": 100_000}
    options = {"rows_a_group": 10**6, **pages} if ending == "parquet" else {}
    write_shards(tmp_path, samples(200, 20_000), ending, 1, **options)
    dataset, opened = open_dataset(tmp_path), []
    for module in (parquet, tar):
        monkeypatch.setattr(
            module, "open_shard", lambda *a, **k: opened.append(a) or reading.open_shard(*a, **k)
        )

    tracemalloc.start()
    total = sum(len(dataset.read(row)) for row in range(200))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert total > 4_000_000 > 2 * peak
    assert len(opened) <= 1


def test_class_names_come_from_the_schema_and_an_unlabelled_split_is_passed_over(tmp_path):
    hidden = [(None, image, {"label": None}) for _, image, _ in samples(3)]
    nameless = [(None, image, fields) for _, image, fields in samples(3)]
    write_shards(tmp_path, hidden, "parquet", 1, classes=("dog", "cat"))
    write_shards(tmp_path, nameless, "parquet", 1, split="validation", classes=("dog", "cat"))

    dataset = open_dataset(tmp_path)

    assert dataset.labels.values().tolist() == ["dog", "cat", "cat"]
    assert dataset.class_order == ("dog", "cat")
    assert dataset.files[2] == "validation-00000-of-00001.parquet/2"
    assert "The test split has no labels" in dataset.notes[0]


def test_a_tar_gives_cls_files_and_sets_masks_aside(tmp_path):
    members = [
        ("a.jpg", b"a", {"label": 3}),
        ("a.mask.png", b"m", {}),
        ("b.png", b"b", {"label": 0}),
    ]
    write_tar(tmp_path / "one.tar", [*members, ("c.jpg", b"c", {})])

    dataset = open_dataset(tmp_path / "one.tar")

    assert (dataset.labels.values().tolist(), dataset.read(1)) == (["3", "0"], b"b")
    assert [each.file for each in dataset.skipped] == ["c.jpg"]


def test_a_table_beside_the_shards_labels_and_chooses_their_rows(tmp_path):
    write_tar(tmp_path / "0.tar", [(name, image, {}) for name, image, _ in samples(3)])
    put(tmp_path / "labels.csv", "key,label,site\n0000,cat,x\n0001,dog,y\n0002,dog,x\n")

    dataset = open_dataset(tmp_path, DataSpec(where={"site": "x"}))

    assert dataset.labels.values().tolist() == ["cat", "dog"]
    assert dataset.read(1) == samples(3)[2][1]


def test_archives_beside_class_folders_are_no_shards(tmp_path):
    write_tar(tmp_path / "backup.tar", samples(3))
    for name in ("cat", "dog"):
        put(tmp_path / name / "a.jpg", photo(0))

    assert open_dataset(tmp_path).files.tolist() == ["cat/a.jpg", "dog/a.jpg"]


@pytest.mark.parametrize("folders", [False, True])
def test_the_splits_of_shards_are_pooled(tmp_path, folders):
    for seed, split in enumerate(("train", "test")):
        write_shards(tmp_path / (split * folders), samples(4, seed=seed), "tar", 2, split=split)

    pooled, splits = pool_splits(tmp_path)

    assert splits.values().tolist() == ["train"] * 4 + ["test"] * 4
    assert (pooled.read(0), pooled.read(7)) == (samples(4)[0][1], samples(4, seed=1)[3][1])


@KINDS
@pytest.mark.parametrize("share", [0, 0.02, 0.31, 0.6])
def test_a_shard_that_is_cut_short_is_named_and_all_its_loss_is_counted(tmp_path, ending, share):
    path = write_shards(tmp_path, samples(60), ending, 3)[1]
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size) // 512 * 512])

    dataset = open_dataset(tmp_path)

    assert len(dataset) + len(dataset.skipped) == 60
    assert {each.file for each in dataset.skipped} == {path.name}
    assert f"The shard {path.name} is damaged" in dataset.warnings[0]
    assert all(sample in samples(60) for sample in contents(dataset))


def test_the_only_shard_cut_short_stops_a_gate(tmp_path):
    (path,) = write_shards(tmp_path, samples(20), "tar", 1)
    path.write_bytes(path.read_bytes()[:20_000])

    with pytest.raises(InputError, match="cannot be counted"):
        open_dataset(tmp_path).refuse_doubts()


def test_a_damaged_row_group_loses_only_its_own_rows(tmp_path):
    path = tmp_path / "a.parquet"
    write_parquet(path, samples(20), rows_a_group=10)
    path.write_bytes(b"PAR1" + b"\xff" * 30 + path.read_bytes()[34:])

    dataset = open_dataset(tmp_path)

    assert dataset.read(10) == samples(20)[10][1]
    with pytest.raises(UnreadableImageError, match=r"a\.parquet is damaged"):
        dataset.read(9)


@KINDS
def test_a_store_that_fails_is_not_taken_for_damage(tmp_path, ending, monkeypatch):
    write_shards(tmp_path, samples(20), ending, 2)
    dataset = open_dataset(f"file://{tmp_path}")

    def fail(*arguments, **options):
        raise ConnectionError("reset")

    monkeypatch.setattr(type(fsspec.filesystem("file")), "cat_file", fail)

    for step in (lambda: dataset.read(0), lambda: open_dataset(f"file://{tmp_path}")):
        with pytest.raises(UnavailableError, match="reset"):
            step()


@pytest.mark.parametrize(
    ("module", "limit", "ending"),
    [
        (listing, "MAX_SHARDS", "tar"),
        (listing, "MAX_IMAGES", "parquet"),
        (tar, "MAX_SHARD_MEMBERS", "tar"),
        (parquet, "MAX_SHARD_MEMBERS", "parquet"),
    ],
)
def test_past_a_limit_shards_are_refused(tmp_path, monkeypatch, module, limit, ending):
    write_shards(tmp_path, samples(12), ending, 4)
    monkeypatch.setattr(module, limit, 2)

    with pytest.raises(InputError, match="limit"):
        open_dataset(tmp_path)


def test_two_versions_of_a_dataset_are_not_mixed(tmp_path):
    for version in ("0.25", "1.25"):
        write_shards(tmp_path / version, samples(2), "parquet", 1)

    with pytest.raises(InputError, match=r"several versions(.|\n)*--data \S+0.25"):
        open_dataset(tmp_path)


@pytest.mark.parametrize("ending", ["parquet", "tar"])
def test_an_audit_of_shards_gives_the_folders_figures(tmp_path, scenes, demo_model, run, ending):
    write_shards(tmp_path / "shards", samples_of(open_dataset(scenes)), ending, 3)

    def audit(data):
        out = ("--out", tmp_path / f"out-{data.name}", "--no-explain", "--json")
        return json.loads(run("audit", "--model", demo_model, "--data", data, *out).stdout)

    folder, packed = audit(scenes), audit(tmp_path / "shards")

    assert (packed["cells"], packed["findings"]) == (folder["cells"], folder["findings"])


@pytest.mark.parametrize("outer", ["", "photos/"])
def test_an_archive_of_split_folders_gives_its_classes(tmp_path, outer):
    names = [f"{outer}{split}/{label}/1.jpg" for split in ("train", "test") for label in "ab"]
    write_tar(tmp_path / "all.tar", [(name, name.encode(), {}) for name in names])

    dataset = open_dataset(tmp_path / "all.tar")

    assert (dataset.files.tolist(), dataset.labels.values().tolist()) == (names[2:], ["a", "b"])
