"""Tables on which other tools give a wrong number, followed to the report and the gate."""

import json

import pytest

import ifef


def table_of(*cells):
    """Repeat each (label, prediction, site, rows)."""
    rows = [cell[:3] for cell in cells for _ in range(cell[3])]
    columns = zip(*rows, strict=True)
    return dict(zip(("label", "prediction", "site"), map(list, columns), strict=True))


def test_a_model_that_predicts_one_class_has_no_precision_for_the_other_and_a_warning():
    table = table_of(*((label, "cat", site, 10) for label in ("cat", "dog") for site in "ab"))

    report = ifef.audit_predictions(table, by="site")

    assert [each.precision.value for each in report.per_class] == [0.5, None]
    assert [cell.precision.value for cell in report.cells] == [0.5, 0.5, None, None]
    assert "never predicts dog" in " ".join(report.warnings)


def test_rows_with_no_attribute_stay_in_the_cells_the_reports_and_the_gate(tmp_path):
    right = [(label, label, site, 100) for label in ("cat", "dog") for site in "ab"]
    table = table_of(*right, ("cat", "dog", "", 30), ("dog", "cat", None, 20))

    report = ifef.audit_predictions(table, by="site", out=tmp_path)

    assert {each.group["site"]: each.n for each in report.groups} == {
        "a": 200,
        "b": 200,
        "missing": 50,
    }
    assert sum(cell.n for cell in report.cells) == report.overall.n == 450
    assert (report.verdict, report.gaps["condition_gap"].worst) == ("fail", "site=missing")
    assert "site is missing" in ifef.gate_audit(tmp_path).decision.summary
    assert "cat/missing" in (tmp_path / "report.html").read_text()


def test_a_group_that_lacks_a_class_is_null_and_listed_and_stalls_a_strict_gate(tmp_path):
    table = table_of(("cat", "cat", "a", 300), ("cat", "cat", "b", 300), ("dog", "dog", "a", 300))

    ifef.audit_predictions(table, by="site", policy="strict", out=tmp_path)

    stored = json.loads((tmp_path / "report.json").read_text())
    assert stored["cells"][3]["accuracy"] == {"value": None, "low": None, "high": None}
    assert stored["gaps"]["eo_gap_within_class"]["value"] == 0
    assert stored["verdict"] == "inconclusive"
    assert "class dog" in stored["decision"]["summary"]


def test_opposite_gaps_in_the_two_error_rates_are_both_shown_and_the_larger_is_judged():
    wrong = {(0, "a"): 10, (0, "b"): 40, (1, "a"): 35, (1, "b"): 10}
    cells = [(y, 1 - y, site, n) for (y, site), n in wrong.items()]
    table = table_of(*cells, *((y, y, site, 100 - n) for y, _, site, n in cells))

    report = ifef.audit_predictions(table, by="site")

    rates = [each.binary for each in report.groups]
    assert [each.false_positive_rate.value for each in rates] == [0.1, 0.4]
    assert [each.false_negative_rate.value for each in rates] == [0.35, 0.1]
    assert report.decision.rules[1].estimate.value == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("rule", "message"),
    [('metric = "eo_gap"\nmax = nan', "Give a number"), ('metric = "eo"\nmax = 0.1', "dp_gap")],
)
def test_a_bad_policy_exits_2_before_the_model_is_opened(run, tmp_path, rule, message):
    (tmp_path / "p.toml").write_text(f"format = 1\n[[rule]]\n{rule}")

    result = run("audit", "--model", "no.onnx", "--data", "none", "--policy", tmp_path / "p.toml")

    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize(
    "cells",
    [
        [("cat", "cat", "a", 1)],
        [("cat", "cat", "a", 3), ("cat", "cat", "b", 3)],
        [("cat", "cat", "a", 300), ("dog", "dog", "a", 300)],
        [("cat", "dog", "a", 300), ("dog", "cat", "b", 300)],
    ],
    ids=["one row", "one class", "one group", "all wrong and no class in common"],
)
def test_a_table_with_too_little_to_compare_is_inconclusive(cells, tmp_path):
    report = ifef.audit_predictions(table_of(*cells), by="site", gate=True, out=tmp_path)

    assert report.verdict == "inconclusive"
