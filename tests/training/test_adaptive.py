"""``bwa-adaptive``: its moves, and a real export."""

import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import ifef
from ifef.core.errors import InputError
from ifef.core.evidence.columns import Categorical
from ifef.data.attributes.measure import DEFAULT_BY, measure_image
from ifef.training.data.corpus import read_corpus
from ifef.training.methods.adaptive.moves import filling_views
from ifef.training.methods.registry import find_method
from ifef.training.trainer import Trainer


@pytest.fixture(scope="module")
def task(scenes):
    photos = read_corpus(scenes, by=DEFAULT_BY, test=False, seed=0).train
    return SimpleNamespace(train=photos, size=224, seed=0)


def wanted_in(task, class_, **group):
    wanted = 0 * task.train.cell_counts()
    wanted[task.train.classes.index(class_), task.train.group_names.index(group)] = 4
    return wanted


@pytest.mark.parametrize(("lighting", "background"), [("low", "simple"), ("high", "complex")])
def test_moved_copies_really_lie_in_the_cell_that_they_fill(task, lighting, background):
    views = filling_views(task, wanted_in(task, "chair", lighting=lighting, background=background))

    copies = [(view, row) for view in views for row in view.rows]
    assert 1 <= len(copies) <= 4
    for view, row in copies:
        scores = measure_image(view.draw(task.train, row, task.train.image(row, 224), 0))
        assert (scores["brightness"] < 85) == (lighting == "low")
        assert (scores["edge_density"] > 0.1) == (background == "complex")
        assert task.train.classes[task.train.labels[row]] == "chair"
        assert view.groups[row] != task.train.groups[row]


def test_a_users_own_levels_of_lighting_are_not_measured(task):
    photos = task.train
    own = Categorical(photos.table.attributes["lighting"].codes, ("night", "day"))
    table = replace(photos.table, attributes={**photos.table.attributes, "lighting": own})
    task = SimpleNamespace(train=replace(photos, table=table).grouped(DEFAULT_BY), size=224, seed=0)

    views = filling_views(task, wanted_in(task, "chair", lighting="day", background="complex"))

    assert [view.family for view in views] == ["clutter"]


@pytest.fixture
def generators(tmp_path, monkeypatch):
    (tmp_path / "my_edits.py").write_text(
        "def dim(image, group, rng):\n    return image // 8\n"
        "def crop(image, group, rng):\n    return image[:9]\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("my_edits", None)


def test_a_users_generator_is_asked_first(task, generators):
    wanted = wanted_in(task, "cat", lighting="low", background="simple")

    views = filling_views(task, wanted, generator="my_edits.dim")

    assert [(view.family, len(view.rows)) for view in views] == [("generated", 4)]
    with pytest.raises(InputError, match="uint8 array of shape"):
        filling_views(task, wanted, generator="my_edits.crop")
    with pytest.raises(InputError, match="PYTHONPATH"):
        find_method("bwa-adaptive:generator=my_edits.absent")


def test_a_run_is_not_the_same_once_its_generator_changes(trainer, corpus, generators):
    method = find_method("bwa-adaptive:generator=my_edits.dim")
    before = trainer.key(method, corpus.train, corpus.val, 0)

    Path(sys.modules["my_edits"].__file__).write_text("def dim(image, *_):\n    return image // 9")

    assert trainer.key(method, corpus.train, corpus.val, 0) != before


@pytest.mark.parametrize(
    "spec", ["bwa-adaptive", "bwa-adaptive:pressure=5", "sufficiency:rounds=30"]
)
def test_a_head_that_is_solved_for_exports_and_audits_as_it_is(
    keras, tiny, corpus, tinted, tmp_path, spec
):
    with closing(Trainer(replace(tiny, batch_size=None))) as trainer:
        trained = trainer.fit(find_method(spec), corpus.train, corpus.val, 0)
        (tmp_path / "m.onnx").write_bytes(trained.export()[0])

    report = ifef.audit_model(tmp_path / "m.onnx", tinted, explain_samples=2)

    assert report.overall.accuracy.value > 0.9
    assert report.explanations.status == "complete"
