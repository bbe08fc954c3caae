import shutil

import numpy as np
import pytest
from PIL import Image

from ifef import InputError
from ifef.training.data.corpus import read_corpus
from ifef.training.experiment.protocol import fold_rows

TWENTY = {"blue": 20, "red": 20}


def read(folder, by=(), seed=0):
    return read_corpus(folder, by=by, test=True, seed=seed)


def test_an_unsplit_folder_is_cut_by_class_and_by_seed(tmp_path, write_tinted):
    write_tinted(tmp_path, {"blue": 40, "red": 20})

    first, again, other = read(tmp_path), read(tmp_path), read(tmp_path, seed=1)

    parts = (first.train, first.val, first.test)
    assert [np.bincount(part.labels).tolist() for part in parts] == [[28, 14], [6, 3], [6, 3]]
    assert len({file for part in parts for file in part.files}) == 60
    assert list(first.test.files) == list(again.test.files) != list(other.test.files)
    assert "70/15/15" in first.notes[-1]


def test_copies_in_another_format_stay_on_one_side_of_every_split_and_fold(tmp_path, write_tinted):
    for path in list(write_tinted(tmp_path, TWENTY).glob("*/*.jpg")):
        Image.open(path).save(path.with_suffix(".png"))

    corpus = read(tmp_path)

    folds = ([corpus.pool.take(rows) for rows in fold] for fold in fold_rows(corpus.pool, 3, 0))
    for parts in ([corpus.train, corpus.val, corpus.test], *folds):
        stems = [{file[:-4] for file in part.files} for part in parts]
        assert sum(map(len, stems)) == len(set.union(*stems))


def test_folds_score_every_image_once_and_never_learn_from_it(corpus):
    folds = list(fold_rows(corpus.pool, 5, seed=3))

    everything = list(range(len(corpus.pool)))
    assert sorted(np.concatenate([held_out for _, _, held_out in folds])) == everything
    assert all(sorted(np.concatenate(fold)) == everything for fold in folds)


def test_without_val_it_is_taken_from_train(tmp_path, write_tinted):
    write_tinted(tmp_path / "train", TWENTY)
    write_tinted(tmp_path / "test", {"blue": 2, "red": 3}, seed=1)

    corpus = read(tmp_path)

    assert (len(corpus.train), len(corpus.val), len(corpus.test)) == (34, 6, 5)


def test_a_class_that_one_split_lacks_does_not_shift_the_others(tmp_path, write_tinted):
    write_tinted(tmp_path / "train", {"blue": 4, "green": 4, "red": 4})
    write_tinted(tmp_path / "val", {"green": 1, "red": 2}, seed=1)

    assert read(tmp_path).val.labels.tolist() == [1, 2, 2]


def test_a_training_file_is_never_scored(tinted, tmp_path):
    shutil.copytree(tinted, tmp_path / "data")
    shutil.copy(tinted / "train/red/0.jpg", tmp_path / "data/test/red/leak.jpg")
    Image.open(tinted / "train/red/1.jpg").save(tmp_path / "data/val/red/alike.png")

    corpus = read(tmp_path / "data")

    assert len(corpus.test) == 36
    assert "red/leak.jpg" in corpus.warnings[0]
    assert "red/alike.png" in corpus.warnings[1]


def test_a_number_is_cut_once_for_all_splits(tinted):
    corpus = read(tinted, by=("contrast",))

    levels = corpus.train.table.attribute("contrast").levels
    assert len(levels) == 4
    assert corpus.val.table.attribute("contrast").levels == levels


def write_sites(folder, heading):
    rows = (f"{path.parent.name}/{path.name},s{path.stem}" for path in folder.glob("*/*.jpg"))
    (folder / "metadata.csv").write_text("\n".join([f"file_name,{heading}", *rows]))


def test_a_column_is_joined_across_spellings_and_must_be_in_every_split(tmp_path, write_tinted):
    write_sites(write_tinted(tmp_path / "train", {"blue": 3, "red": 3}), "site")
    val = write_tinted(tmp_path / "val", {"blue": 2, "red": 2}, seed=1)

    with pytest.raises(InputError, match="no value of 'site' for the images of val"):
        read(tmp_path, by=("site",))
    write_sites(val, "Site")
    assert read(tmp_path, by=("site",)).val.groups.tolist() == [0, 1, 0, 1]


def test_the_test_split_is_opened_only_on_request_and_no_note_names_a_split(tinted, corpus):
    without = read_corpus(tinted, by=(), test=False, seed=0)

    assert (len(without.test), len(corpus.test), corpus.notes) == (0, 36, ())


def test_a_file_that_changes_during_the_run_is_noticed(tmp_path, write_tinted):
    train = read(write_tinted(tmp_path, TWENTY)).train
    shutil.copy(tmp_path / train.files[1], tmp_path / train.files[0])

    with pytest.raises(InputError, match="changed during the run"):
        train.image(0, 32)
