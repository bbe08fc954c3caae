import mmap
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from ifef import InputError, UnavailableError
from ifef.core.progress import shown_on
from ifef.core.storage import matrices
from ifef.training import trainer as trainer_module
from ifef.training.data.augmentations import ORIGINAL, Augmentation
from ifef.training.fitting import examples
from ifef.training.fitting.export import run_exported
from ifef.training.fitting.heads import build_top, cross_entropy
from ifef.training.fitting.loop import train_top
from ifef.training.fitting.objective import Objective
from ifef.training.methods.method import Method, fit_paper_head
from ifef.training.methods.registry import find_method
from ifef.training.network.device import Device, find_device
from ifef.training.network.trunk import Trunk
from ifef.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("keras")
BASELINE = find_method("baseline")


@pytest.fixture
def passes(monkeypatch):
    """The sizes of the batches of real images that go through a trunk."""
    sizes, run = [], Trunk.run

    def counted(trunk, images):
        sizes.append(len(images) if images.any() else 0)
        return run(trunk, images)

    monkeypatch.setattr(Trunk, "run", counted)
    return sizes


@pytest.fixture
def fit(tiny, corpus, tmp_path, monkeypatch):
    """Train with a new trainer, as a new process would, and an empty cache at first."""
    monkeypatch.setenv("IFEF_CACHE_DIR", str(tmp_path))

    def fit(method=BASELINE, seed=0, **changes):
        with Trainer(replace(tiny, **changes)) as trainer:
            return trainer.fit(method, corpus.train, corpus.val, seed)

    return fit


def under(objective):
    return Method(name="test", summary="", fit=lambda *given: fit_paper_head(*given, objective))


def test_an_image_goes_through_the_backbone_once_and_a_seed_gives_one_model(fit, corpus, passes):
    train, val = len(corpus.train), len(corpus.val)

    cold = fit(learning_rate=0.01)
    assert sum(passes) == cold.cost.backbone_passes == 2 * train + val
    warm = fit(learning_rate=0.01)
    assert sum(passes) == 2 * train + val
    other = fit(seed=1, learning_rate=0.01)
    assert sum(passes) == 3 * train + val

    assert np.array_equal(cold.predict(corpus.test), warm.predict(corpus.test))
    assert not np.allclose(cold.predict(corpus.test), other.predict(corpus.test), atol=1e-4)
    assert np.mean(cold.predict(corpus.test).argmax(axis=1) == corpus.test.labels) > 0.9


def test_other_weights_constants_or_class_counts_are_never_served_stale(
    trainer, tiny, corpus, tmp_path
):
    def last_copy(trainer, spec, photos):
        method = find_method(spec)
        views = method.views(photos.grouped(()), method.options)
        trunk = trainer._trunk(method)
        return examples.encode(trunk, photos, views, seed=0).features[-1].tobytes()

    (tmp_path / "other").write_text("1")
    with Trainer(replace(tiny, weights=tmp_path / "other")) as other:
        copies = [
            last_copy(trainer, "bwa", corpus.train),
            last_copy(other, "bwa", corpus.train),
            last_copy(trainer, "bwa:noise=0.01", corpus.train),
            last_copy(trainer, "bwa", corpus.train.take(np.arange(30, 84))),
        ]

    assert len(set(copies)) == 4
    assert last_copy(trainer, "bwa", corpus.train.take(np.r_[82:-1:-1, 83])) == copies[0]


def test_bwa_weights_classes_and_bwa_cell_weights_cells(trainer, corpus):
    seen = {}
    for name in ("bwa", "bwa-cell"):
        method = replace(find_method(f"{name}:cap=99"), fit=lambda _, views: views[1].parameters)
        seen[name] = trainer.fit(method, corpus.train, corpus.val, 0).top[:, 0]

    assert seen["bwa"] == pytest.approx(np.repeat([84 / 144, 84 / 72, 84 / 36], [48, 24, 12]))
    cells = corpus.train.cells.tolist()
    assert len(set(cells)) > 6
    assert seen["bwa-cell"] == pytest.approx([84 / cells.count(c) / len(set(cells)) for c in cells])


def test_online_draws_new_copies_each_epoch_and_stores_none(fit, corpus, passes, tmp_path):
    fed = []

    def look(task, views):
        feed = task.feed(views)
        fed.extend(feed(epoch).features for epoch in (0, 1, 1))

    cost = fit(Method(name="look", summary="", fit=look), online=True, cache=False).cost

    n = len(corpus.train)
    assert sum(passes) == cost.backbone_passes == 4 * n
    assert np.array_equal(fed[0][:n], fed[1][:n])
    assert (fed[0][n:] != fed[1][n:]).any(axis=1).all()
    assert np.array_equal(fed[1], fed[2])
    assert not list(tmp_path.iterdir())


def test_a_view_may_cover_some_photos_and_move_them_to_another_group(trainer, corpus, monkeypatch):
    monkeypatch.setattr(matrices, "_MOST_BYTES_IN_MEMORY", 0)
    photos, rows = corpus.train, np.array([5, 60])
    moved = np.full(len(photos), 3)
    black = Augmentation(name="black", edit=lambda image, *_: image * 0, rows=rows, groups=moved)

    found = examples.encode(trainer._trunk(BASELINE), photos, [ORIGINAL, black], seed=0)

    assert isinstance(found.features.base, mmap.mmap)
    assert (found.rows[-2:].tolist(), found.cells[-2:].tolist()) == ([5, 60], [3, 7])
    assert np.array_equal(found.features[-1], found.features[-2])
    assert not np.array_equal(found.features[5], found.features[-2])


class Stateful(Objective):
    """Uses every kind of state that a checkpoint must hold, and can be interrupted."""

    def __init__(self, stop_at=None):
        super().__init__()
        self.stop_at, self.steps = stop_at, 0

    def start(self, loop):
        import keras

        self.state["weights"] = np.ones(len(loop.train))
        self.layers = [keras.layers.Dense(1)]
        self.layers[0].build((None, 1024))

    def inputs(self, loop, rows):
        if loop.step == self.stop_at:
            raise KeyboardInterrupt
        self.steps += 1
        self.state["weights"][rows] *= loop.rng.uniform(0.5, 1.5, len(rows))
        return {"weights": self.state["weights"][rows]}

    def loss(self, outputs, batch):
        import keras

        penalty = keras.ops.mean(keras.ops.square(self.layers[0](outputs["hidden"]) - 1))
        return super().loss(outputs, batch) + penalty


def test_an_interrupted_run_resumes_to_the_very_same_model(fit, corpus):
    whole = fit(under(Stateful()), epochs=4, patience=4)
    with pytest.raises(KeyboardInterrupt):
        fit(under(Stateful(stop_at=2 * 7 + 3)), epochs=4, patience=4)

    resumed = fit(under(rest := Stateful()), epochs=4, patience=4)

    assert rest.steps == 2 * 7
    assert resumed.epochs == whole.epochs
    assert np.array_equal(resumed.predict(corpus.test), whole.predict(corpus.test))


def test_the_bar_knows_its_length_and_shows_the_epoch_and_the_loss(trainer, corpus):
    @contextmanager
    def display(description, total):
        shown[description] = [total]
        yield lambda steps=1, status="": shown[description].append(status)

    shown = {}
    with shown_on(display):
        epochs = trainer.fit(BASELINE, corpus.train, corpus.val, 0).epochs

    total, *statuses = shown["Training"]
    assert total == 5 * 7
    assert statuses[6] == f"epoch 1/5, loss {epochs[0].loss:.3f}"


def test_a_methods_own_pooling_has_its_own_activations_and_cannot_fine_tune(fit):
    def strongest(network):
        import keras

        return keras.layers.GlobalMaxPooling2D()(network.get_layer("block1").output)

    def width(task, _):
        return task.examples(task.val).features.shape[1]

    plain = Method(name="plain", summary="", fit=width)

    assert (fit(plain).top, fit(replace(plain, pooling=strongest)).top) == (24, 16)
    with pytest.raises(InputError, match="cannot fine-tune"):
        fit(replace(plain, pooling=strongest), fine_tune=1)


def test_training_stops_after_two_stale_epochs_and_keeps_the_best(trainer, corpus):
    class Scripted(Objective):
        def validation_loss(self, loop, logits):
            real.append(super().validation_loss(loop, logits))
            return [0.9, 0.5, 0.5, 0.7, 0.1][loop.epoch]

    real = []
    trained = trainer.fit(under(Scripted()), corpus.train, corpus.val, 0)

    assert [epoch.kept for epoch in trained.epochs] == [False, True, False, False]
    loss = cross_entropy(np.log(trained.predict(corpus.val)), corpus.val.labels).mean()
    assert loss == pytest.approx(real[1], rel=1e-4)
    assert loss != pytest.approx(real[3], rel=1e-2)


def test_the_loop_takes_the_steps_that_keras_fit_takes(trainer, corpus):
    import keras

    class InOrder(Objective):
        def batches(self, loop):
            return np.split(np.arange(84), 3)

        def inputs(self, loop, rows):
            return {"weights": weights[rows]}

    def both(task, _):
        train, top = task.examples(task.train), build_top(task, hidden=8, dropout=0)
        oracle = keras.models.clone_model(keras.Model(top.inputs[0], top.output["logits"]))
        oracle.set_weights(top.get_weights())
        oracle.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        oracle.fit(
            train.features, train.labels, 28, verbose=0, sample_weight=weights, shuffle=False
        )
        one_epoch = replace(task, schedule=replace(task.schedule, epochs=1))
        train_top(one_epoch, top, lambda _: train, train, InOrder())
        return top.get_weights(), oracle.get_weights()

    weights = np.random.default_rng(0).uniform(0, 2, 84)
    method = Method(name="both", summary="", fit=both)

    for ours, theirs in zip(*trainer.fit(method, corpus.train, corpus.val, 0).top, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_fine_tuning_moves_only_a_copy_of_the_last_blocks_kernels(fit, corpus):
    trained = fit(fine_tune=1, epochs=1)

    pretrained = trained.task.trunk.backbone.network.get_weights()[-5:]
    tuned = trained.top.get_layer("tail").get_weights()
    unchanged = [np.array_equal(a, b) for a, b in zip(pretrained, tuned, strict=True)]
    assert unchanged == [False, True, True, True, True]
    assert np.abs(pretrained[0] - tuned[0]).max() < 7 * 1e-4 * 1.5
    exported = run_exported(trained.export()[0], corpus.test, 32)
    assert exported == pytest.approx(trained.predict(corpus.test), abs=2e-3)


def test_the_gpu_route_trains_in_half_precision_and_exports_in_full(fit, corpus, monkeypatch):
    import keras
    import onnx

    monkeypatch.setattr(trainer_module, "find_device", lambda: Device("mock GPU", gpu=True))

    trained = fit(fine_tune=1, epochs=1)

    assert trained.top.get_layer("hidden").compute_dtype == "float16"
    assert trained.top.get_layer("tail").layers[1].compute_dtype == "float16"
    assert keras.config.dtype_policy().name == "float32"
    half = trained.predict(corpus.test)
    model, _ = trained.export()
    assert "Cast" not in {node.op_type for node in onnx.load_from_string(model).graph.node}
    assert run_exported(model, corpus.test, 32) == pytest.approx(half, abs=0.02)


def test_only_the_backbone_computes_in_half_precision(trainer):
    plain = trainer._trunk(find_method("bwa-adaptive"))

    mixed = Trunk(plain.backbone, plain.cut, Device("mock GPU", gpu=True), plain.cache)._mixed

    kinds = {type(layer).__name__: layer.compute_dtype for layer in mixed.layers}
    assert kinds["Conv2D"] == "float16"
    assert {kinds[name] for name in ("UnitNormalization", "Concatenate")} == {"float32"}


@pytest.mark.parametrize("started", [False, True])
def test_training_takes_one_gpu_and_only_the_memory_that_it_needs(started, monkeypatch):
    import tensorflow as tf

    calls = []

    def record(*arguments):
        if started:
            raise RuntimeError("Visible devices cannot be modified after being initialized")
        calls.append(arguments)

    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["first", "second"])
    monkeypatch.setattr(tf.config, "set_visible_devices", record)
    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", record)
    monkeypatch.setattr(tf.config.experimental, "enable_op_determinism", lambda: None)
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: {})

    assert find_device.__wrapped__().gpu
    assert calls == ([] if started else [("first", "GPU"), ("first", True)])


def test_an_export_that_disagrees_with_keras_is_refused(fit):
    trained = fit(epochs=1)
    first = trained.task.trunk.model.layers[2]
    first.set_weights([-first.get_weights()[0]])

    with pytest.raises(UnavailableError, match="differ from Keras's"):
        trained.export()


def test_divergence_is_an_error_and_not_a_model(fit):
    with pytest.raises(InputError, match="--learning-rate"):
        fit(learning_rate=1e30)
