"""From an audit to a better ONNX file, and its proof."""

import csv
import json
import shlex
import shutil
from functools import partial

import numpy as np
import onnx
import pytest
from PIL import Image

from ifef.core.errors import InputError
from ifef.core.evidence.data_spec import DataSpec
from ifef.inference.model.file import load_model
from ifef.workflows.audit.model import audit_model
from ifef.workflows.mitigate import photos, refit
from ifef.workflows.mitigate.refit import refit_model
from ifef.workflows.scoring import collecting
from tests.mitigation import networks

TINTS = {"blue": (0.3, 0.3, 1.0), "green": (0.3, 1.0, 0.3), "red": (1.0, 0.3, 0.3)}
SPEC = DataSpec(label_column="colour")


def write_split(root, split, count, *, colours=tuple(TINTS), people=None):
    rng, lines = np.random.default_rng(list(split.encode())), ["file,colour,site,person"]
    (root / split).mkdir(parents=True)
    for row in range(count):
        colour = colours[row % len(colours)]
        pixels = 255 * rng.uniform(0.2, 1, (4, 4, 3)) * TINTS[colour]
        Image.fromarray(pixels.astype(np.uint8)).resize((16, 16)).save(root / split / f"{row}.png")
        lines.append(f"{row}.png,{colour},{'ab'[row // 3 % 2]},{split}{row % (people or count)}")
    (root / split / "metadata.csv").write_text("\n".join(lines))
    return root / split


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("tints")
    for split, count in (("train", 60), ("val", 90), ("test", 45)):
        write_split(root, split, count)
    return root


@pytest.fixture(scope="module", autouse=True)
def untrained_models_are_audited():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(collecting, "_check_scores", lambda *_: ())
        patch.setattr(refit, "_TIMING_S", 0.005)
        yield


def audit(model, folder, out, **options):
    options = {"classes": list(TINTS), "preprocess": "unit", "data_spec": SPEC} | options
    audit_model(model, folder, by="site", out=out, explain=False, notions="none", **options)
    return out


def accuracy_on(model, folder):
    """Audit a written model with no flag but those on the data."""
    report = audit_model(model, folder, by="site", data_spec=SPEC, explain=False, notions="none")
    return report.overall.accuracy.value


@pytest.fixture(scope="module")
def audited(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("audited")
    return audit(networks.torch_cnn(folder / "model.onnx"), data / "val", folder / "audit")


NETWORKS = {
    "torch": networks.torch_cnn,
    "batches of 4": partial(networks.torch_cnn, batch=4, opset=9),
    "fp16": partial(networks.torch_cnn, dtype=np.float16),
    "keras": networks.keras_cnn,
    "caffe": networks.caffe_cnn,
    "transformer": networks.transformer,
    "transformer of Gemm": partial(networks.transformer, gemm=True),
    "static int8": partial(networks.quantised, dynamic=False),
    "dynamic int8": partial(networks.quantised, dynamic=True),
}


@pytest.mark.parametrize("kind", NETWORKS)
def test_any_exporters_network_gets_a_head_that_works_on_new_photos(kind, data, tmp_path):
    model = NETWORKS[kind](tmp_path / "old.onnx")
    content = model.read_bytes()

    result = refit_model(audit(model, data / "val", tmp_path / "audit"), out=tmp_path / "fit")

    assert result.outcome == "better" and len(result.features) > 1
    assert accuracy_on(tmp_path / "fit/model.onnx", data / "test") > 0.9
    assert model.read_bytes() == content
    onnx.checker.check_model(tmp_path / "fit/model.onnx")


def test_a_slice_gives_a_model_of_its_classes(data, tmp_path):
    model = networks.torch_cnn(tmp_path / "old.onnx", width=8)
    output = f"{load_model(model).outputs[0].name}[4:7]"

    refit_model(audit(model, data / "val", tmp_path / "a", output=output), out=tmp_path / "fit")

    new = load_model(tmp_path / "fit/model.onnx")
    assert new.metadata.classes == tuple(TINTS) and new.outputs[0].shape[1] == 3
    assert accuracy_on(new.path, data / "test") > 0.9


def test_one_head_of_several_is_refitted_on_its_own_column(data, run, tmp_path):
    model = networks.torch_cnn(tmp_path / "old.onnx", width=5)
    name = load_model(model).outputs[0].name
    heads = ("--head", f"site={name}[0:2]=a,b", "--head", f"colour={name}[2:5]=blue,green,red")
    given = ("--model", model, "--data", data / "val", "--by", "lighting", "--preprocess", "unit")
    assert run("audit", *given, *heads, "--no-explain", "--out", tmp_path / "a").exit_code == 0
    command = ("mitigate", tmp_path / "a", "--train", data, "--out", tmp_path / "fit")

    unnamed, named = run(*command), run(*command, "--head", "colour")

    assert unnamed.exit_code == 2 and "--head" in unnamed.stderr
    assert named.exit_code == 0 and "--label-column colour" in named.stdout
    assert accuracy_on(tmp_path / "fit/model.onnx", data / "test") > 0.9


@pytest.fixture(scope="module")
def trained(audited, data, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    return refit_model(audited, train=data, out=out), out


def test_a_later_audit_leaves_out_every_photo_that_was_fitted_on(trained, data, tmp_path):
    result, out = trained
    for split in ("train", "val", "test"):
        for file in (data / split).glob("*.png"):
            folder = tmp_path / list(TINTS)[int(file.stem) % 3]
            folder.mkdir(exist_ok=True)
            shutil.copy(file, folder / f"{len(split)}-{file.name}")

    report = audit_model(out / "model.onnx", tmp_path, explain=False, notions="none")

    assert (result.rows_audited, result.rows_trained) == (90, 60)
    assert (report.samples.audited, report.samples.left_out) == (45, 150)


def test_the_next_step_runs_as_it_is_given(trained, data, run, tmp_path, monkeypatch):
    words = shlex.split(next(x for x in trained[0].next_steps if "ifef audit" in x).split(": ")[1])
    monkeypatch.chdir(tmp_path)

    done = run(*words[1:], "--no-explain", "--json")

    assert str(data / "test") in words
    assert json.loads(done.stdout)["overall"]["accuracy"]["value"] > 0.9


def test_each_training_photo_gets_a_weight(trained, data):
    with (trained[1] / "sample_weights.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))

    assert list(rows[0]) == ["file", "path", "label", "weight"]
    assert {row["path"] for row in rows} == set(map(str, (data / "train").glob("*.png")))
    assert np.mean([float(row["weight"]) for row in rows]) == pytest.approx(1, abs=1e-3)


def test_a_refit_of_a_refit_proves_nothing_more_and_says_what_to_try(trained, data, tmp_path):
    more = write_split(tmp_path, "more", 75)
    again = audit(
        trained[1] / "model.onnx", more, tmp_path / "audit", classes=None, preprocess=None
    )

    result = refit_model(again, out=tmp_path / "fit")

    assert result.conclusion.startswith("No proven gain.")
    assert result.next_steps[0].startswith("Keep the audited model.")
    assert result.next_steps[-1].endswith(
        f"{again} --out {tmp_path / 'fit'} --backbone dinov2-small"
    )
    assert len(load_model(tmp_path / "fit/model.onnx").metadata.training_digests) == 150 + 75


def test_training_photos_that_the_audit_has_count_once(audited, data, tmp_path):
    train = shutil.copytree(data / "train", tmp_path / "train")
    shutil.copy(data / "val/3.png", train / "0.png")
    (train / "1.png").write_bytes(b"not an image")
    (train / "metadata.csv").rename(tmp_path / "labels.csv")

    result = refit_model(audited, train=train, train_labels=tmp_path / "labels.csv")

    assert result.rows_trained == 58 and result.files == ()
    assert "1 photo of --train" in " ".join(result.notes) and "1.png" in " ".join(result.warnings)


def test_clusters_join_the_audit_to_the_training_photos(data, tmp_path, monkeypatch):
    train = shutil.copytree(data / "train", tmp_path / "train")
    (train / "metadata.csv").write_text(
        (train / "metadata.csv").read_text().replace("train", "val")
    )
    folder = audit(
        networks.torch_cnn(tmp_path / "m.onnx"), data / "val", tmp_path / "a", cluster="person"
    )
    seen, fit = [], refit.cross_fit
    monkeypatch.setattr(
        refit, "cross_fit", lambda rows, **how: seen.append(rows) or fit(rows, **how)
    )

    refit_model(folder, train=train)

    relatives = seen[0].relatives
    assert len(set(relatives)) == len(set(relatives[:90])) == 90


@pytest.mark.parametrize("head", [True, False], ids=["a classifier", "tokens alone"])
def test_any_onnx_file_serves_as_a_backbone(head, audited, data, tmp_path):
    backbone = networks.transformer(tmp_path / "backbone.onnx", head=head)

    result = refit_model(audited, backbone=backbone, out=tmp_path / "fit")

    assert "--preprocess" in " ".join(result.notes) and result.old_share == 0
    assert result.cost_after.size_bytes == (tmp_path / "fit/model.onnx").stat().st_size
    assert result.cost_before.latency_ms > 0 and result.cost_after.latency_ms > 0
    assert accuracy_on(tmp_path / "fit/model.onnx", data / "test") > 0.9


def test_the_command_decides_first_and_writes_a_page(audited, run, tmp_path):
    done = run("mitigate", audited, "--target", "Red / A", "--no-images", "--out", tmp_path)

    stored = json.loads((tmp_path / "mitigation.json").read_text())
    assert done.exit_code == 0 and (stored["format"], stored["target"]) == (1, "red/a")
    assert done.stdout.startswith(("SHIP", "HOLD")) and "all rows" in done.stdout
    assert "<svg" in (page := (tmp_path / "report.html").read_text()) and "image/jpeg" not in page


def test_one_seed_gives_one_model(audited, trained, data, tmp_path):
    refit_model(audited, train=data, out=tmp_path)
    assert (tmp_path / "model.onnx").read_bytes() == (trained[1] / "model.onnx").read_bytes()


class TestBeforeTheLongWork:
    @pytest.fixture(autouse=True)
    def no_features_are_read(self, monkeypatch):
        monkeypatch.setattr(photos, "score_dataset", lambda *_, **__: pytest.fail("too late"))

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            (["--target", "wrost"], "Did you mean 'worst'"),
            (["--by", "sight"], "no attribute 'sight'"),
            (["--backbone", "dinov2-smal"], "Did you mean 'dinov2-small'"),
            (["--backbone", "{data}"], "cannot be read as weights of DINOv2"),
            (["--train", "absent"], "absent"),
            (["--train-labels", "x.csv"], "without --train"),
            (["--preprocess", "unit"], "without --backbone"),
            (["--out", "{audit}"], "holds an audit"),
            (["--out", "{audit}/.."], "is an input"),
        ],
    )
    def test_bad_usage(self, arguments, message, audited, data, run, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        done = run("mitigate", audited, *(x.format(audit=audited, data=data) for x in arguments))
        assert done.exit_code == 2 and message in " ".join(done.stderr.split())
        assert not list(tmp_path.iterdir())

    @pytest.mark.parametrize(
        ("count", "options", "message"),
        [
            (30, {}, "30 distinct photos"),
            (60, {"colours": ("blue", "red")}, "no photo of green"),
            (60, {"people": 6}, "6 values of person"),
        ],
    )
    def test_too_few_photos(self, count, options, message, tmp_path):
        folder = write_split(tmp_path, "val", count, **options)
        model = networks.torch_cnn(tmp_path / "m.onnx")
        with pytest.raises(InputError, match=message):
            refit_model(audit(model, folder, tmp_path / "a", cluster="person"))

    def test_a_graph_with_no_features(self, data, tmp_path):
        folder = audit(networks.no_layers(tmp_path / "m.onnx"), data / "val", tmp_path / "a")
        with pytest.raises(InputError, match=r"no features(.|\n)*--backbone"):
            refit_model(folder)

    def test_training_photos_that_lack_an_attribute(self, audited, data, tmp_path):
        train = shutil.copytree(data / "train", tmp_path / "train")
        (train / "metadata.csv").write_text(
            (train / "metadata.csv").read_text().replace("site", "x")
        )
        with pytest.raises(InputError, match="groups by site"):
            refit_model(audited, train=train)


def test_a_photo_that_changed_since_the_audit_is_named(audited, data, tmp_path):
    moved = shutil.copytree(data / "val", tmp_path / "val")
    shutil.copy(data / "test/7.png", moved / "7.png")
    with pytest.raises(InputError, match=r"changed or left .*7\.png"):
        refit_model(audited, data=moved)
