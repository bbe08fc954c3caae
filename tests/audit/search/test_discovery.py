"""The whole search, on tables whose weak slices are known."""

import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageFilter

from ifef.audit.findings.finding import Finding
from ifef.audit.search.discovery import find_slices, searched_rows
from ifef.audit.search.slices import slice_findings
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.predictions import NO_PREDICTION
from ifef.workflows.audit.model import audit_model
from tests.audit.search.planted import table, two_terms

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def rules(rows, by=(), **options):
    return [found.rule for found in find_slices(rows, by, **options).slices]


def planted(chance, rows=8000, seed=0, **options):
    return table(np.random.default_rng(seed), rows, chance=chance, **options)


def test_a_slice_is_reported_in_at_most_one_run_in_twenty_when_there_is_none():
    found = [rules(table(np.random.default_rng(seed)), seed=seed) for seed in range(200)]
    assert sum(map(bool, found)) <= 10


@pytest.mark.parametrize("by", [(), ("a0", "a5")])
def test_the_exact_planted_rule_is_recovered_in_nine_runs_of_ten(by):
    found = [rules(planted(two_terms, 5000, seed), by, seed=seed) for seed in range(100)]
    assert sum("a0 = v1 and a1 = v2" in each for each in found) >= 90


def test_figures_come_from_the_rows_that_were_not_searched():
    rows = planted(two_terms)
    member = (rows.attributes["a0"].codes == 1) & (rows.attributes["a1"].codes == 2)
    fresh = ~searched_rows(rows, seed=0)

    (found,) = find_slices(rows).slices

    assert found.n == np.count_nonzero(member & fresh)
    assert found.accuracy.value == pytest.approx(rows.correct[member & fresh].mean())
    assert found.rest_accuracy.value == pytest.approx(rows.correct[~member & fresh].mean())
    assert found.effect.low < 0.25 < found.effect.high
    assert len(found.examples) == 6 and (member & ~rows.correct)[list(found.examples)].all()


def test_a_weakness_of_the_searched_rows_alone_is_not_confirmed():
    searched = searched_rows(planted(two_terms), seed=0)
    search, slices = find_slices(planted(lambda c: 0.15 + 0.4 * ((c["a0"] == 1) & searched)))
    assert search.rules_tested >= 1 and slices == ()


def test_a_hard_class_an_audited_condition_and_their_stand_ins_are_not_restated():
    rows = planted(lambda c: 0.05 + 0.3 * (c["class"] == 1) + 0.2 * (c["a2"] == 0), 20_000)
    noise = np.random.default_rng(1).random((2, len(rows)))
    scores = {
        "like_a2": rows.attributes["a2"].codes + noise[0],
        "like_class": rows.y_true + noise[1],
    }
    rows = replace(rows, scores=scores)

    assert rules(rows, ["a2"]) == []
    assert rules(rows)[0] in ("a2 = v0", "like_a2 < 1")


def test_one_cause_is_one_slice_however_many_columns_and_thresholds_show_it():
    rows = planted(lambda c: 0.05 + 0.6 * np.maximum(0, 1 - c["s0"] / 0.37), 60_000, scores=1)
    copy = 100 * rows.scores["s0"] + np.random.default_rng(1).normal(0, 4, len(rows))

    (found,) = find_slices(replace(rows, scores={**rows.scores, "copy": copy})).slices

    assert found.rule.startswith("s0 < ") and found.alike[0].startswith("copy < ")


def test_both_ends_of_a_score_and_a_rule_with_a_class_are_separate_slices():
    def chance(c):
        return (
            0.08 + 0.35 * (abs(c["s0"] - 0.5) > 0.4) + 0.35 * ((c["class"] == 2) & (c["a3"] == 0))
        )

    found = find_slices(planted(chance, 20_000, scores=1)).slices

    by_kind = {(s.terms[0].column, s.terms[0].below is None, s.class_): s.terms[0] for s in found}
    assert by_kind.keys() == {("s0", False, None), ("s0", True, None), ("a3", True, "c2")}
    assert by_kind["s0", False, None].below == pytest.approx(0.1, abs=0.02)
    assert by_kind["s0", True, None].at_least == pytest.approx(0.9, abs=0.02)


def test_missing_scores_and_failed_predictions_can_form_a_slice():
    rows = planted(lambda _: 0.1, scores=1)
    lost = rows.scores["s0"] < 0.04
    rows = replace(
        rows,
        y_pred=np.where(lost, NO_PREDICTION, rows.y_pred),
        probabilities=np.where(lost[:, None], np.nan, np.eye(3)[rows.y_pred]),
        scores={"depth": np.where(lost, np.nan, np.arange(len(rows)))},
    )
    assert rules(rows) == ["depth = missing"]


def test_a_boundary_across_scores_is_found_by_the_linear_auditor():
    rows = planted(lambda c: 0.1 + 0.4 * (c["s0"] - c["s1"] + c["s2"] > 0.9), scores=4)

    found = find_slices(rows).slices[0]

    assert found.method == "linear"
    assert [f"s{j}" in found.rule for j in range(4)] == [True, True, True, False]
    formula = found.rule.translate(str.maketrans({"×": "*", "−": "-", "≥": ">=", "≤": "<="}))
    member = eval(formula, dict(rows.scores))
    assert found.n == np.count_nonzero(member & ~searched_rows(rows, seed=0))


def test_a_weak_region_that_no_column_describes_is_found_in_the_embedding():
    rng = np.random.default_rng(3)
    blob = rng.integers(20, size=4000)
    rows = planted(lambda _: np.where(blob == 7, 0.6, 0.1), 4000)
    embeddings = 8 * np.eye(20)[blob] + rng.normal(size=(4000, 20))

    search, slices = find_slices(replace(rows, embeddings=embeddings))

    (found,) = slices
    assert found.method == "cluster" and f"cluster {search.clusters[0].number}" in found.rule
    assert set(blob[list(found.examples)]) == {7}


def test_identifiers_are_not_searched_and_that_is_said():
    rows = planted(two_terms)
    ids = Categorical.from_values(np.arange(len(rows)) // 2)

    search, slices = find_slices(replace(rows, attributes={**rows.attributes, "id": ids}))

    assert "id" not in search.columns and "id (4,000 levels)" in search.notes[0]
    assert len(slices) == 1


def test_copies_of_rows_make_false_slices_unless_they_are_marked_as_related():
    copies = np.repeat(np.arange(400), 12)
    tables = [planted(lambda _: 0.15, 400, seed).take(copies) for seed in range(12)]
    assert sum(bool(rules(rows)) for rows in tables[:3]) == 3
    assert sum(bool(rules(rows, cluster=copies)) for rows in tables) <= 1


def test_the_split_follows_the_files_and_not_their_order():
    rows = planted(two_terms)
    rows = replace(rows, files=np.array([f"é/{n}\udcff.jpg" for n in range(8000)], dtype=object))
    order = np.random.default_rng(0).permutation(8000)
    searched = searched_rows(rows, seed=0)

    assert np.array_equal(searched_rows(rows.take(order), seed=0), searched[order])
    assert searched.mean() == pytest.approx(0.5, abs=0.03)
    assert np.mean(searched == searched_rows(rows, seed=1)) == pytest.approx(0.5, abs=0.03)


def test_a_thousand_classes_do_not_hide_a_slice():
    assert rules(planted(two_terms, 20_000, classes=1000), ["a4"]) == ["a0 = v1 and a1 = v2"]


@pytest.mark.parametrize("chance", [0.0, 1.0])
def test_a_model_that_is_always_right_or_always_wrong_has_no_slice(chance):
    assert rules(planted(lambda _: chance, 500)) == []


def test_no_columns_or_too_few_rows_give_an_empty_search():
    assert rules(planted(lambda _: 0.2, 500, levels=())) == []
    assert "too few" in find_slices(planted(two_terms, 50)).search.notes[0]


def test_a_slice_becomes_a_finding_unless_one_names_its_group():
    slices = find_slices(planted(two_terms)).slices
    known = Finding(kind="condition", text="", group={"a1": "v2", "a0": "v1"})

    (finding,) = slice_findings(slices)

    assert finding.text.startswith("Where a0 = v1 and a1 = v2, accuracy is ")
    assert slice_findings(slices, known=[known]) == []


def test_the_default_path_imports_nothing_heavy():
    script = (
        "import sys, numpy\n"
        "from tests.audit.search.planted import table, two_terms\n"
        "from ifef.audit import notions\nfrom ifef.audit.diagnostics import calibration, curves\n"
        "from ifef.audit.notions.measure import measure_notions\n"
        "from ifef.audit.search.discovery import find_slices\n"
        "rows = table(numpy.random.default_rng(0), chance=two_terms, scores=2)\n"
        "find_slices(rows), measure_notions(rows, ['a0']), curves.accuracy_curves(rows)\n"
        "print({'sklearn', 'scipy.stats', 'scipy.optimize', 'pandas'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == "set()"


def test_the_default_audit_names_sharpness_when_a_fifth_of_real_photos_are_blurred(
    real_data, tmp_path
):
    folder = shutil.copytree(
        real_data / "five/test", tmp_path / "photos", copy_function=shutil.copyfile
    )
    files = sorted(folder.glob("*/*.jpg"))
    for row in np.random.default_rng(0).choice(len(files), len(files) // 5, replace=False):
        Image.open(files[row]).filter(ImageFilter.GaussianBlur(5)).save(files[row], quality=92)

    report = audit_model(
        real_data / "models/five_baseline.onnx", folder, preprocess="unit", explain=False
    )

    assert report.slices[0].rule.startswith("sharpness < ")
    assert any(finding.text.startswith("Where sharpness < ") for finding in report.findings)
