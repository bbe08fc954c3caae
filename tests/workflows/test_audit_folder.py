import resource
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ifef.audit.compare.row_matching import pair_rows
from ifef.audit.report import build_report
from ifef.core.errors import InputError
from ifef.core.evidence.evidence import Picture, Run, Skipped
from ifef.core.storage.records import to_plain
from ifef.data.tables import write_csv
from ifef.workflows.audit.gate import gate_audit
from ifef.workflows.audit.model import audit_model
from ifef.workflows.audit.predictions.job import audit_predictions
from ifef.workflows.audit_folder import load_evidence, write_audit
from tests.tables import from_counts


@pytest.fixture(scope="module")
def evidence():
    return replace(
        from_counts([[10, 19, 18, 19], [19, 19, 18, 17]], 20),
        run=Run(seed=3, data="photos", preprocess={"format": 1}, latency_ms=2.5),
        skipped=(Skipped("c0/\udcff.jpg", "cut short", "c0"),),
        left_out=(Skipped("c1/seen.jpg", "a training image"),),
        notes=("A note.",),
        warnings=("A warning.",),
        pictures={12: Picture(b"photo", b"overlay"), 13: Picture(b"plain")},
    )


@pytest.fixture
def folder(evidence, tmp_path):
    write_audit(tmp_path / "audit", evidence, build_report(evidence, notions=(), search=False))
    return tmp_path / "audit"


def test_the_evidence_comes_back_whole(evidence, folder):
    loaded = load_evidence(folder)

    assert loaded.pictures == evidence.pictures
    assert to_plain(replace(loaded, pictures={})) == to_plain(
        replace(evidence, pictures={}, notions=())
    )


@pytest.mark.parametrize("name", ["evidence.json", "predictions.parquet", "examples.zip"])
@pytest.mark.parametrize(
    "damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:60])]
)
def test_a_damaged_folder_is_an_error_that_names_the_file(folder, name, damage):
    damage(folder / name)

    with pytest.raises(InputError, match=name):
        load_evidence(folder)


def test_a_folder_from_a_later_release_asks_for_an_upgrade(folder):
    (folder / "evidence.json").write_text('{"format": 3}')

    with pytest.raises(InputError, match="Upgrade ifef"):
        load_evidence(folder)


def test_an_audit_that_runs_out_of_room_exits_4_and_the_earlier_one_opens_whole(folder, tmp_path):
    rng = np.random.default_rng(0)
    write_csv(
        tmp_path / "t.csv", {name: rng.integers(0, 2, 99) for name in ("label", "prediction", "a")}
    )
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    command = [
        "-m",
        "ifef",
        "audit",
        "--predictions",
        tmp_path / "t.csv",
        "--by",
        "a",
        "--out",
        folder,
    ]

    result = subprocess.run(
        [sys.executable, "-B", *command],
        capture_output=True,
        text=True,
        # The kernel then refuses writes part-way through a file, as it does on a full disk.
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )

    assert result.returncode == 4
    assert "Free some space" in result.stderr
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before
    assert len(load_evidence(folder).predictions) == 160


def test_file_names_that_are_not_utf8_still_match_a_stored_baseline(evidence, tmp_path):
    files = evidence.predictions.files + "\udce9"
    odd = replace(evidence, predictions=replace(evidence.predictions, files=files))
    write_audit(tmp_path, odd, build_report(odd, notions=(), search=False))

    assert pair_rows(load_evidence(tmp_path), odd).unmatched == 0


def test_a_folder_that_the_system_will_not_open_is_bad_input(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*too long"):
        load_evidence(tmp_path / ("x" * 300))


def test_an_audits_own_table_keeps_its_lost_files_and_clusters(tmp_path):
    whole = from_counts(np.full((2, 4), 450), 500)
    lossy = replace(
        whole,
        predictions=replace(whole.predictions, scores={"person": np.arange(4000.0) % 2000}),
        skipped=(Skipped("c0/x.jpg", "cut short", "c0"),) * 500,
        warnings=("Some photos are copies.",),
        cluster="person",
    )
    write_audit(tmp_path, lossy, build_report(lossy, notions=(), search=False))

    again = audit_predictions(tmp_path / "predictions.parquet", by="lighting", notions="none")

    assert (again.verdict, len(again.samples.skipped)) == ("inconclusive", 500)
    assert "Some photos are copies." in again.warnings
    assert "Rows with the same person are related" in " ".join(again.notes)


@pytest.mark.parametrize(
    "job",
    [
        lambda folder: audit_predictions(folder / "predictions.parquet", out=folder),
        lambda folder: audit_predictions("new.csv", baseline=folder, out=folder / ".." / "audit"),
        lambda folder: audit_model("new.onnx", "photos", baseline=folder, out=folder),
        lambda folder: gate_audit("new-audit", baseline=folder, out=folder),
    ],
)
def test_an_audit_never_replaces_the_one_that_it_reads_or_is_judged_against(folder, job):
    before = (folder / "evidence.json").read_bytes()

    with pytest.raises(InputError, match=r"would replace .*\nChoose another --out"):
        job(folder)

    assert (folder / "evidence.json").read_bytes() == before
