import json
import shutil

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, f1_score

from ifef.core.storage import digests as source
from ifef.data.attributes.measure import DEFAULT_BY
from ifef.training.data.corpus import read_corpus
from ifef.training.experiment.protocol import Protocol
from ifef.training.methods.registry import find_method
from ifef.training.network import trunk
from ifef.training.trainer import Trainer
from ifef.workflows.audit_folder import load_evidence
from tests.browser import check_page, chromium

pytestmark = pytest.mark.usefixtures("keras")
# One slow epoch leaves mistakes to count. Whole batches spare Keras a second trace.
SCHEDULE = ("--epochs", 1, "--learning-rate", 2e-4, "--batch-size", 56)
FLAGS = ("--backbone", "tiny", "--image-size", 32, *SCHEDULE)
METHODS = ("--methods", "baseline,bwa-cell:noise=0.3", "--seeds", "4,5")
RUNS = [f"runs/{name}-seed{seed}" for name in ("baseline", "bwa-cell,noise=0.3") for seed in (4, 5)]


@pytest.fixture(scope="module")
def experiment(run, tiny, tinted):
    def experiment(out, *flags, data=tinted):
        quick = () if "--explain-samples" in flags else ("--no-explain",)
        return run("experiment", "--data", data, "--out", out, *quick, *FLAGS, *flags)

    return experiment


@pytest.fixture(scope="module")
def finished(experiment, tmp_path_factory):
    out = tmp_path_factory.mktemp("experiment")
    result = experiment(out, *METHODS)
    assert result.exit_code == 0, result.stderr
    return out, json.loads((out / "report.json").read_text()), result.stdout


@pytest.fixture
def fits(monkeypatch):
    calls, fit = [], Trainer.fit

    def recorded(trainer, method, train, val, seed):
        calls.append((method.name, seed, {*train.digests, *val.digests}))
        return fit(trainer, method, train, val, seed)

    monkeypatch.setattr(Trainer, "fit", recorded)
    return calls


def test_the_figures_are_those_of_the_runs_own_predictions(finished):
    out, report, _ = finished
    method = report["methods"][1]
    tables = [load_evidence(out / folder / "audit").predictions for folder in method["runs"]]

    accuracies = [table.correct.mean() for table in tables]
    f1 = [f1_score(table.y_true, table.y_pred, average=None) for table in tables]
    confusion = [confusion_matrix(t.y_true, t.y_pred, normalize="true") for t in tables]

    assert method["runs"] == RUNS[2:]
    assert 0 < min(accuracies) < 1
    assert method["accuracy"]["value"] == pytest.approx(np.mean(accuracies))
    assert method["accuracy"]["sd"] == pytest.approx(np.std(accuracies, ddof=1))
    assert [each["f1"]["value"] for each in method["per_class"]] == pytest.approx(np.mean(f1, 0))
    np.testing.assert_allclose(method["confusion"], np.mean(confusion, axis=0))
    gaps = [each["gaps"]["eo_gap"]["value"] for each in report["methods"]]
    assert method["against_reference"]["eo_gap"]["value"] == pytest.approx(gaps[1] - gaps[0])
    assert report["dataset"]["images"]["train"] == [48, 24, 12]
    assert report["cells"][report["rarest_cell"]]["class"] == "red"


def test_a_run_is_scored_as_an_audit_of_its_model_would_be(finished, run, tinted, tmp_path):
    folder = finished[0] / RUNS[2]
    flags = ("--classes", "blue,green,red", "--preprocess", "unit", "--no-explain")

    run("audit", "--model", folder / "model.onnx", "--data", tinted, "--out", tmp_path, *flags)

    ours, audit = load_evidence(folder / "audit"), load_evidence(tmp_path)
    for name in ("model_sha256", "data", "attribute_settings"):
        assert getattr(ours.run, name) == getattr(audit.run, name)
    ours, audit = ours.predictions, audit.predictions
    assert (list(ours.files), list(ours.digests)) == (list(audit.files), list(audit.digests))
    assert ours.probabilities == pytest.approx(audit.probabilities, abs=1e-5)
    for name in ("lighting", "background"):
        assert list(ours.attribute(name).values()) == list(audit.attribute(name).values())


def test_the_page_has_the_papers_tables_and_figures_and_the_terminal_fits(finished):
    out, _, terminal = finished

    page = (out / "report.html").read_text()

    for title in (*(f"Table {n}." for n in range(1, 5)), *(f"Figure {n}." for n in range(1, 6))):
        assert title in page
    assert "noise alone" in page
    assert "noise alone" in " ".join(terminal.split())
    assert max(map(len, terminal.splitlines())) <= 80


def test_the_page_works_in_a_browser(finished):
    with chromium() as browser:
        check_page(browser, finished[0] / "report.html")


def test_only_missing_damaged_or_outdated_runs_are_repeated(finished, experiment, fits, tmp_path):
    out = shutil.copytree(finished[0], tmp_path / "out")
    (out / RUNS[1] / "run.json").unlink()
    (out / RUNS[2] / "model.onnx").write_bytes(b"cut short")

    again = json.loads(experiment(out, *METHODS, "--json").stdout)
    experiment(out, "--methods", "baseline", "--seeds", 4, "--batch-size", 84)

    assert [call[:2] for call in fits] == [
        ("bwa-cell:noise=0.3", 4),
        ("baseline", 5),
        ("baseline", 4),
    ]
    for old, new in zip(finished[1]["methods"], again["methods"], strict=True):
        assert old["cells"] == new["cells"]


def test_a_run_is_not_reused_once_the_code_or_the_boxes_have_changed(
    tiny, tinted, corpus, tmp_path, monkeypatch
):
    def key(corpus):
        with Trainer(tiny) as trainer:
            return Protocol(corpus, "test", None).key(trainer, find_method("baseline"), 0)

    def copy():
        return read_corpus(data, by=DEFAULT_BY, test=True, seed=0)

    data = shutil.copytree(tinted, tmp_path / "data")
    before = key(corpus)
    assert key(copy()) == before

    monkeypatch.setattr(trunk, "source_digest", lambda: "edited")
    assert key(corpus) != before
    monkeypatch.undo()

    keys = set()
    for right in (0.5, 0.6):
        rows = (f"{p.parent.name}/{p.name},0,0,{right},1" for p in data.glob("train/*/*"))
        (data / "train/metadata.csv").write_text(
            "\n".join(["file_name,xmin,ymin,xmax,ymax", *rows])
        )
        keys.add(key(copy()))
    assert len(keys) == 2


def test_the_source_digest_follows_every_module(tmp_path, monkeypatch):
    (tmp_path / "core").mkdir()
    monkeypatch.setattr(source, "__file__", str(tmp_path / "core/storage/digests.py"))
    digests = set()
    for text in ("a = 1", "a = 2"):
        (tmp_path / "core/method.py").write_text(text)
        digests.add(source.source_digest.__wrapped__())
    assert len(digests) == 2


def test_explanations_are_added_without_training_again(finished, experiment, fits, tmp_path):
    out = shutil.copytree(finished[0], tmp_path / "out")

    result = experiment(
        out, "--methods", "baseline", "--seeds", 4, "--explain-samples", 1, "--json"
    )

    assert fits == []
    found = json.loads(result.stdout)["methods"][0]["explanations"]
    assert 0 < found["object_share"]["value"] < 1
    assert "Saliency on the object" in (out / "report.html").read_text()


def test_folds_pool_train_and_val_and_leave_test_alone(experiment, corpus, fits, tmp_path):
    result = experiment(tmp_path, "--methods", "baseline", "--seeds", 1, "--folds", 3, "--json")

    scored = load_evidence(tmp_path / "runs/baseline-seed1/audit").predictions
    assert json.loads(result.stdout)["n"] == len(set(scored.files)) == 84 + 18
    assert {file.partition("/")[0] for file in scored.files} == {"train", "val"}
    assert {sum(each in seen for *_, seen in fits) for each in scored.digests} == {2}
    assert not any(seen & set(corpus.test.digests) for *_, seen in fits)


def test_class_names_stay_text(experiment, write_tinted, tmp_path):
    data = write_tinted(tmp_path / "data", {"<img src=x>": 14, "red": 14})

    experiment(tmp_path / "out", "--methods", "baseline", "--seeds", 1, "--split", "val", data=data)

    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;img src=x&gt;" in page
    assert "<img src=x>" not in page


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--methods", "bwa,BWA"), "each once"),
        (("--seeds", "1,1"), "each once"),
        (("--seeds", "five"), "not a valid integer"),
        (("--folds", 1), "Give 2 to 20"),
        (("--folds", 19), "too few for 19 folds"),
        (("--folds", 5, "--split", "test"), "Leave --split out"),
    ],
)
def test_a_bad_choice_is_exit_2_before_any_training(flags, message, experiment, fits, tmp_path):
    result = experiment(tmp_path, *flags)

    assert (result.exit_code, message in result.stderr, fits) == (2, True, []), result.stderr


def test_an_audit_is_not_written_over(finished, experiment):
    result = experiment(finished[0] / RUNS[0] / "audit")

    assert (result.exit_code, "holds an audit" in result.stderr) == (2, True)
