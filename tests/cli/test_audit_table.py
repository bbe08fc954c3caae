"""``ifef audit --predictions``, ``ifef gate`` and ``ifef compare``, as a user runs them."""

import json
import shlex

import pytest

import ifef
from ifef.data.tables import read_table, write_csv
from tests.tables import from_counts

TABLES = {
    "pass": from_counts([[270] * 4, [240] * 4], 300),
    "fail": from_counts([[150, 150, 270, 270], [120, 120, 240, 240]], 300),
    "inconclusive": from_counts([[8, 9, 9, 9], [8] * 4], 10),
}


@pytest.fixture(scope="module")
def audits(tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("audits")
    for verdict, evidence in TABLES.items():
        table = evidence.predictions
        columns = {"file": table.files, "label": table.y_true, "prediction": table.y_pred}
        columns |= {name: column.values() for name, column in table.attributes.items()}
        write_csv(folder / f"{verdict}.csv", columns)
        result = run("audit", "--predictions", folder / f"{verdict}.csv", "--out", folder / verdict)
        assert result.exit_code == 0, "without a gate, every verdict exits 0"
    return folder


@pytest.mark.parametrize(("verdict", "code"), [("pass", 0), ("fail", 1), ("inconclusive", 3)])
def test_each_verdict_has_its_exit_code(run, audits, tmp_path, verdict, code):
    table = audits / f"{verdict}.csv"

    gated = run("audit", "--predictions", table, "--gate", "--out", tmp_path, "--json")

    assert (gated.exit_code, json.loads(gated.stdout)["verdict"]) == (code, verdict)
    assert gated.stdout == (tmp_path / "report.json").read_text()
    assert run("gate", audits / verdict).exit_code == code
    assert (tmp_path / "junit.xml").exists()
    assert not (audits / verdict / "junit.xml").exists()


def test_python_the_command_and_a_later_gate_give_one_report(run, audits):
    stored = json.loads((audits / "inconclusive" / "report.json").read_text())

    called = ifef.audit_predictions(audits / "inconclusive.csv").to_dict()

    assert json.loads(run("gate", audits / "inconclusive", "--json").stdout) == stored
    assert {**called, "run": None} == {**stored, "run": None}


def test_the_recorded_command_repeats_the_run(run, audits, tmp_path):
    first = ifef.audit_predictions(audits / "fail.csv", by=["lighting"], seed=4, out=tmp_path)

    again = json.loads(run(*shlex.split(shlex.join(first.run.command))[1:], "--json").stdout)

    assert {**again, "run": None} == {**first.to_dict(), "run": None}


def test_a_policy_implies_a_gate(run, audits, tmp_path):
    arguments = ("--predictions", audits / "fail.csv", "--out", tmp_path)

    assert run("audit", *arguments, "--policy", "strict").exit_code == 1


def test_gate_writes_a_new_verdict_only_where_asked(run, audits, tmp_path):
    run("gate", audits / "pass", "--policy", "paper", "--out", tmp_path)

    policies = [
        json.loads((folder / "report.json").read_text())["decision"]["policy"]
        for folder in (audits / "pass", tmp_path)
    ]

    assert policies == ["default", "paper"]


@pytest.mark.parametrize(("later", "code"), [("pass", 0), ("fail", 1)])
def test_the_regression_policy_judges_against_a_baseline(run, audits, later, code):
    arguments = ("--policy", "regression", "--baseline", audits / "pass")

    assert run("gate", audits / later, *arguments).exit_code == code


def test_compare_lists_every_image_that_flipped(run, audits, tmp_path):
    result = run("compare", audits / "pass", audits / "fail", "--out", tmp_path, "--json")

    assert json.loads(result.stdout)["overall"]["change"]["value"] == pytest.approx(-0.2)
    assert list(read_table(tmp_path / "flips.csv").texts("change")) == ["broken"] * 480


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("audit", "Give --model and --data, or --predictions"),
        ("audit --predictions nowhere.csv", "nowhere.csv"),
        ("audit --predictions pass.csv --by lihgting", "lighting"),
        ("audit --predictions pass.csv --cluster who", "who"),
        ("audit --predictions pass.csv --notions best", "best"),
        ("audit --predictions pass.csv --model m.onnx", "--model does not apply"),
        ("audit --predictions pass.csv --out pass.csv", "is not a folder"),
        ("audit --predictions pass.csv --policy pass.csv", "not valid TOML"),
        ("gate nowhere", "does not exist"),
        ("gate .", "is not an audit"),
        ("gate pass --policy regression", "--baseline"),
        ("compare pass pass.csv", "is a file"),
    ],
)
def test_bad_input_exits_2_with_a_message(run, audits, monkeypatch, arguments, message):
    monkeypatch.chdir(audits)

    result = run(*arguments.split())

    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("error", "code", "message"), [(KeyError("x"), 4, "Traceback"), (KeyboardInterrupt, 130, "")]
)
def test_only_a_failed_gate_exits_1(run, audits, monkeypatch, error, code, message):
    def broken(*_, **__):
        raise error

    monkeypatch.setattr("ifef.workflows.audit.gate.gate_audit", broken)

    result = run("gate", audits / "pass")

    assert result.exit_code == code
    assert message in result.stderr


def test_the_five_class_table_gives_its_known_results(real_data):
    table = real_data / "tables" / "five_test_predictions.csv"

    report, by_light = ifef.audit_predictions(table), ifef.audit_predictions(table, by="lighting")

    def rounded(*values):
        return [round(value, 4) for value in values]

    gaps, lit = report.gaps, by_light.gaps["condition_gap"]
    worst = min(report.cells, key=lambda cell: cell.accuracy.value)
    sizes = [cell.n for cell in report.cells]
    assert (report.overall.correct, report.overall.n) == (737, 863)
    assert (len(sizes), min(sizes), max(sizes)) == (20, 11, 147)
    assert (worst.class_, *worst.group.values(), worst.correct, worst.n) == (
        "chair",
        "low",
        "simple",
        50,
        74,
    )
    assert rounded(gaps["eo_gap"].value, gaps["eo_gap"].low, gaps["eo_gap"].high) == [
        0.2767,
        0.0682,
        0.4738,
    ]
    assert rounded(gaps["eo_gap_within_class"].value) == [0.1797]
    assert gaps["eo_gap_within_class"].worst.startswith("dog/")
    assert rounded(gaps["condition_gap"].value, gaps["condition_gap"].high) == [0.1096, 0.1978]
    assert rounded(gaps["dp_gap"].value, gaps["dp_gap"].from_labels) == [0.4080, 0.3880]
    assert rounded(report.share_against_accuracy.value, lit.value, lit.high) == [
        0.3255,
        0.0750,
        0.1158,
    ]
    assert {g.group["lighting"]: round(g.accuracy.value, 4) for g in by_light.groups} == {
        "low": 0.8118,
        "high": 0.8981,
    }
    assert (report.verdict, by_light.verdict) == ("inconclusive", "pass")
    assert ifef.audit_predictions(table, policy="paper").verdict == "fail"


def test_compas_gives_the_published_error_rates(real_data):
    report = ifef.audit_predictions(real_data / "tables" / "compas.csv", by="race")

    rates = {
        each.group["race"]: [
            round(r.value, 4)
            for r in (each.binary.false_positive_rate, each.binary.false_negative_rate)
        ]
        for each in report.groups
    }

    assert (rates["African-American"], rates["Caucasian"]) == ([0.4485, 0.2799], [0.2345, 0.4772])


@pytest.mark.parametrize(("notions", "kept"), [("parity_ratio", ["parity_ratio"]), ("none", [])])
def test_a_gate_keeps_the_audits_notions(run, audits, tmp_path, notions, kept):
    run("audit", "--predictions", audits / "pass.csv", "--notions", notions, "--out", tmp_path)

    assert run("gate", tmp_path, "--out", tmp_path).exit_code == 0
    assert list(json.loads((tmp_path / "report.json").read_text())["notions"]) == kept


def test_a_baseline_of_other_images_is_refused_before_they_are_scored(
    audits, demo_model, scenes, monkeypatch
):
    monkeypatch.delattr("ifef.workflows.audit.model.collect")

    with pytest.raises(ifef.InputError, match="baseline shares no image"):
        ifef.audit_model(demo_model, scenes, baseline=audits / "pass")
