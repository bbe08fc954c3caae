"""The right cause leads, absent ones are not claimed, and each figure matches an oracle."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from ifef.audit.causes.attributes import MEASURED
from ifef.audit.causes.weighing import diagnose
from ifef.audit.cells.counts import count_evidence
from ifef.audit.cells.values import Disparity, Tally
from ifef.audit.explanations.result import Explanations
from ifef.audit.findings.finding import Finding
from ifef.audit.report import build_report
from ifef.core.estimates import Estimate
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.evidence import Run
from ifef.data.attributes.image_stats import BOX_SCORES, IMAGE_SCORES
from tests.audit.causes.planted import CAUSES, diagnosed, planted, tally
from tests.tables import from_counts


def cause(evidence, name):
    return next(each for each in diagnosed(evidence).causes if each.name == name)


def with_table(evidence, **changes):
    return replace(evidence, predictions=replace(evidence.predictions, **changes))


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("name", CAUSES)
def test_the_planted_cause_leads_and_no_other_is_claimed(name, classes):
    leads, wrong = tally(name, range(10), classes=classes)

    assert leads >= 9
    assert wrong <= 1


@pytest.mark.parametrize("name", ["scarcity", "shortcut", "condition"])
def test_labels_are_not_blamed_for_a_cause_that_the_audit_cannot_see(name):
    blind = (replace(planted(name, seed), training=None, explanations=None) for seed in range(5))

    assert all(cause(evidence, "labels").status != "supported" for evidence in blind)


def test_a_biased_model_that_is_sure_of_its_mistakes_does_not_pass_for_wrong_labels():
    evidence = replace(planted("operating_point", 0), training=None)
    table = evidence.predictions
    logits = np.log(table.probabilities)
    struck = table.attributes["lighting"].has("low") & (table.y_true == 0)
    logits[struck] = np.random.default_rng(0).normal([0, 2.5], 1.4, (struck.sum(), 2))
    evidence = with_table(evidence, probabilities=softmax(logits, 1), y_pred=logits.argmax(1))

    found = cause(evidence, "labels")

    assert found.share.value > 0.7
    assert found.status == "undecided" and "biased model" in found.text


def test_the_labels_listed_are_the_flipped_ones():
    evidence = planted("labels", 0, classes=5)
    table, found = evidence.predictions, cause(evidence, "labels")
    rows = [each.row for each in found.examples]

    assert len(rows) >= 10
    assert table.attributes["lighting"].has("low")[rows].all() and not table.correct[rows].any()
    assert np.all(np.diff([each.confidence for each in found.examples]) <= 0)


def test_the_share_of_another_attribute_is_that_of_least_squares():
    evidence = planted("attribute", 1, classes=5)
    table, diagnosis = evidence.predictions, diagnosed(evidence)
    named = [k for k, name in enumerate(table.classes) if f"class {name} " in diagnosis.about]
    rows = np.isin(table.y_true, named or range(5))

    def coefficient(strata):
        design = np.c_[table.attributes["lighting"].has("low"), np.eye(10)[strata]]
        return np.linalg.lstsq(design[rows], 1.0 * table.correct[rows])[0][0]

    left = coefficient(2 * table.y_true + table.attributes["source"].codes)

    assert diagnosis.lead.column == "source"
    assert diagnosis.lead.share.value == pytest.approx(1 - left / coefficient(table.y_true))


def test_a_column_that_comes_from_the_model_or_restates_the_group_is_no_other_attribute():
    evidence = planted("condition", 0)
    table = evidence.predictions
    scores = {
        "loss": 1.0 * ~table.correct,
        "brightness": 200.0 * table.attributes["lighting"].codes,
    }

    assert cause(with_table(evidence, scores=scores), "attribute").status == "ruled out"


def test_a_column_that_picks_the_same_rows_is_never_ruled_out():
    evidence = planted("condition", 0)
    attributes = evidence.predictions.attributes
    twin = Categorical(attributes["lighting"].codes, ("night", "day"))

    found = cause(with_table(evidence, attributes={**attributes, "shift": twin}), "attribute")

    assert (found.status, found.column) == ("undecided", "shift")
    assert "lighting,shift" in found.command


def test_every_measured_score_is_known_as_one():
    assert {*IMAGE_SCORES, *BOX_SCORES} == MEASURED


def weak_cell(training):
    evidence = from_counts([[100, 190], [190, 190], [190, 190]], 200)
    return replace(evidence, training=from_counts(0, np.array(training)).predictions)


@pytest.mark.parametrize(
    ("training", "status", "words"),
    [
        ([[10, 490], [250, 250], [250, 250]], "supported", "0.7% of training (10 of 1,500)"),
        ([[0, 500], [250, 250], [250, 250]], "supported", "0.0% of training"),
        ([[250, 250]] * 3, "ruled out", "16.7% of training (250 of 1,500), against 16.7% here"),
        ([[50, 50], [350, 350], [350, 350]], "undecided", "the rest of that class is as scarce"),
    ],
)
def test_scarcity_sets_the_share_in_training_against_the_share_here(training, status, words):
    found = cause(weak_cell(training), "scarcity")

    assert found.status == status and words in found.text


def test_training_rows_with_no_value_are_not_counted_as_others():
    evidence = weak_cell([[250, 250]] * 3)
    site = evidence.training.attributes["site"]

    def blanked(rows):
        column = Categorical(np.where(rows, 2, site.codes), (*site.levels, "missing"))
        return replace(evidence, training=replace(evidence.training, attributes={"site": column}))

    assert "(150 of 900)" in cause(blanked(np.arange(1500) % 5 < 2), "scarcity").text
    assert not cause(blanked(np.arange(1500) % 5 < 4), "scarcity").weighed


def test_a_slice_and_a_range_of_a_number_are_counted_in_training_too():
    evidence = planted("labels", 0, rows=6000)
    table, training = evidence.predictions, evidence.training
    wrong = (table.scores["age"] >= 55) & (np.arange(len(table)) % 2 == 0)
    evidence = with_table(evidence, y_pred=table.y_true ^ wrong, probabilities=None)
    young = (training.scores["age"] < 50) | (np.arange(len(training)) % 20 == 0)
    evidence = replace(evidence, training=training.take(young))
    by_age = with_table(replace(evidence, by=("age",)), cuts={"age": (55.0,)})

    for each in (evidence, by_age):
        first = build_report(each, notions=()).causes[0]
        assert "age is ≥ 5" in first.about and first.lead.name == "scarcity"


def test_related_rows_widen_what_a_cause_may_account_for():
    evidence = planted("attribute", 0, rows=400)
    copies = evidence.predictions.take(np.repeat(np.arange(400), 8))
    copies = replace(copies, scores={"person": np.repeat(np.arange(400.0), 8)})
    evidence = replace(evidence, predictions=copies, explanations=None)

    naive, fair = (cause(replace(evidence, cluster=x), "attribute").share for x in (None, "person"))

    assert fair.high - fair.low > 2 * (naive.high - naive.low)


@pytest.mark.parametrize(
    ("name", "run", "command"),
    [
        ("scarcity", Run(model="m.onnx"), "ifef mitigate 'my audit'"),
        ("shortcut", Run(model="m.onnx", train="/t"), "ifef mitigate 'my audit' --train /t"),
        ("shortcut", Run(model="m.onnx", train_labels="/t.csv"), "ifef mitigate 'my audit'"),
        ("condition", Run(model="m.onnx"), "ifef mitigate 'my audit' --backbone dinov2-small"),
        ("operating_point", Run(), "ifef mitigate 'my audit' --method randomised"),
    ],
)
def test_the_next_step_is_the_leading_causes_command(name, run, command):
    report = build_report(replace(planted(name, 0), run=run), notions=(), search=False)

    assert report.at("my audit").brief.command == command
    assert report.brief.cause == report.causes[report.brief.diagnosis].lead.text


@pytest.mark.parametrize("seed", range(12))
def test_any_odd_table_gets_six_whole_sentences_for_each_finding(seed):
    rng = np.random.default_rng(seed)
    evidence = planted(CAUSES[seed % 6], seed, classes=int(rng.integers(2, 5)), rows=500)
    table = evidence.predictions
    lost = rng.random(500) < rng.choice([0, 0.2])
    scores = np.where(lost[:, None], np.nan, table.probabilities.round(rng.choice([0, 6])))
    table = replace(
        table,
        y_pred=np.where(lost | (table.y_true == 1) & (seed % 4 == 0), -1, table.y_pred),
        probabilities=scores.astype(np.float32),
        scores={"blank": np.full(500, np.nan), "flat": np.ones(500), **table.scores},
    )
    kept = table.take((table.y_true == 0) | (seed % 5 > 0))
    few = evidence.training.take(np.arange(rng.choice([1, 30, 3000])))
    by = [("lighting",), ("lighting", "age"), ()][seed % 3]

    report = build_report(
        replace(evidence, predictions=kept, training=few, by=by, explanations=None), notions=()
    )

    assert len(report.causes) == sum(each.kind != "explanation" for each in report.findings)
    for diagnosis in report.causes:
        assert sorted(each.name for each in diagnosis.causes) == sorted(CAUSES)
        assert not any("n/a" in x.text or "nan" in x.text.split() for x in diagnosis.causes)


def test_a_weakness_that_some_classes_share_is_counted_in_those_classes_alone():
    evidence = weak_cell([[5, 245], [10, 240], [250, 250]])
    affected = Disparity(
        classes=("c0", "c1"), own=Tally(1, 2), other=Tally(1, 1), against="", gap=Estimate(0.5)
    )
    finding = Finding(kind="condition", text="", group={"site": "s0"}, affected=affected)

    (found,) = diagnose(evidence, count_evidence(evidence), [finding], (), Explanations())

    assert found.lead.text == (
        "Rows of classes c0, c1 where site is s0 are 1.5% of training (15 of 1,000), against 33.3% "
        "here."
    )
