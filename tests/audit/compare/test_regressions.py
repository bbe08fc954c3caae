"""The regression policy: each class and view is watched, and missing rows are accounted for."""

from dataclasses import replace

import numpy as np
import pytest

from ifef.audit.compare.comparison import compare
from ifef.audit.compare.paired import Paired
from ifef.audit.gate.metrics import MetricInputs
from ifef.audit.gate.policy import BUILT_IN
from ifef.audit.gate.verdict import judge
from ifef.audit.report import build_report
from ifef.audit.variants import Build, assess, recommend
from ifef.core.errors import InputError
from ifef.core.estimates import Estimate
from ifef.core.evidence.evidence import Skipped
from ifef.report.wording.comparison import conclusion
from ifef.workflows.audit_folder import write_audit
from tests.tables import from_counts

FORTY_GROUPS = {"race": tuple("abcde"), "sex": ("f", "m"), "age": tuple("wxyz")}
SHARES = np.einsum(
    "i,j,k->ijk", [0.55, 0.2, 0.13, 0.09, 0.03], [0.55, 0.45], [0.15, 0.45, 0.3, 0.1]
)


def edited(evidence, **changes):
    return replace(evidence, predictions=replace(evidence.predictions, **changes))


def rows_of(evidence, rows):
    return replace(evidence, predictions=evidence.predictions.take(rows))


def answering(evidence, correct):
    table = evidence.predictions
    return edited(evidence, y_pred=(table.y_true + ~correct) % len(table.classes))


def decide(before, after):
    paired = Paired.of(before, after)
    facts = MetricInputs(after, paired.counts, paired)
    return judge(facts, BUILT_IN["regression"], plan=False).decision


@pytest.fixture
def audit():
    """10,000 rows, 94% right. The class c2 has 152 of them, and the site s2 has 170."""
    sizes = np.array([[2420, 2420, 84], [2420, 2420, 84], [75, 75, 2]])
    return from_counts(np.rint(0.94 * sizes).astype(int), sizes)


def test_a_small_class_that_falls_to_nothing_fails_and_is_named(audit):
    table = audit.predictions
    after = answering(audit, table.correct & (table.y_true != 2))

    report = build_report(after, baseline=audit, notions=(), search=False)

    assert report.verdict == "fail"
    assert (report.decision.affected.class_, report.decision.affected.group) == ("c2", {})
    assert "0.0% right (0 of 152), against 93.4% (142 of 152)" in report.decision.summary


def test_a_group_that_has_vanished_holds_and_is_named(audit):
    site = audit.predictions.attributes["site"]
    after = rows_of(audit, site.codes != 2)
    after = edited(
        after, attributes={"site": type(site)(site.codes[site.codes != 2], ("s0", "s1"))}
    )

    report = build_report(after, baseline=audit, notions=(), search=False)

    assert report.verdict == "inconclusive"
    assert "170 rows of site=s2" in report.decision.summary


def test_a_cell_that_lost_its_hard_rows_holds_and_is_named():
    before = from_counts([[2000, 40], [2000, 2000]], [[2100, 70], [2100, 2100]])
    table = before.predictions
    hard = (table.y_true == 0) & table.attributes["site"].has("s1") & ~table.correct

    decision = decide(before, rows_of(before, ~hard))

    assert decision.verdict == "inconclusive"
    assert "30 of the earlier audit's 70 rows of c0/s1" in decision.summary


def renamed(evidence, rows):
    files = evidence.predictions.files.copy()
    files[rows] += ".new"
    return edited(evidence, files=files)


def test_audits_that_share_a_handful_of_names_are_refused(audit):
    with pytest.raises(InputError, match="share only 5 of 10,000 images"):
        compare(audit, renamed(audit, slice(5, None)))


def test_equal_scores_on_a_part_of_the_rows_are_not_called_identical(audit):
    scored = edited(audit, probabilities=np.eye(3)[audit.predictions.y_pred])

    assert conclusion(compare(scored, scored))[0] == "identical"
    assert conclusion(compare(scored, renamed(scored, slice(0, None, 2))))[0] == "inconclusive"


@pytest.mark.parametrize(("count", "verdict"), [(110, "pass"), (250, "inconclusive")])
def test_a_renamed_row_counts_once(audit, count, verdict):
    after = renamed(audit, np.random.default_rng(0).choice(10_000, count, replace=False))

    assert (compare(audit, after).unmatched, decide(audit, after).verdict) == (count, verdict)


def test_a_renamed_image_is_found_by_its_content_unless_it_has_a_twin(audit):
    hashed = edited(audit, digests=np.maximum(np.arange(10_000, dtype=np.uint64), 1))
    after = rows_of(renamed(hashed, slice(0, 3000)), np.arange(10_000)[::-1])

    found = compare(hashed, after)

    assert (found.unmatched, found.agreement) == (2, 1.0)


@pytest.mark.parametrize("declared_by", ["neither", "earlier", "later"])
def test_the_clusters_of_either_audit_are_used(declared_by):
    before = edited(from_counts([[900, 900]] * 2, 1000), scores={"who": np.arange(4000) // 50.0})
    after = answering(before, before.predictions.correct & (np.arange(4000) >= 100))
    before = replace(before, cluster="who" if declared_by == "earlier" else None)
    after = replace(after, cluster="who" if declared_by == "later" else None)

    found = conclusion(compare(before, after))[0]

    assert found == ("worse" if declared_by == "neither" else "inconclusive")


@pytest.mark.parametrize("patched_first", [False, True])
def test_the_images_that_a_model_was_fitted_on_are_set_aside(audit, patched_first):
    fitted = audit.predictions.files[::2]
    left_out = tuple(Skipped(file, "the model was trained on it") for file in fitted)
    patched = replace(rows_of(audit, np.arange(1, 10_000, 2)), left_out=left_out)
    sides = (patched, audit) if patched_first else (audit, patched)

    found = compare(*sides)

    assert (found.unmatched, decide(*sides).verdict) == (0, "pass")
    assert found.warnings == (
        "The comparison leaves out 5,000 rows that one model was trained on.",
    )


def test_compare_says_what_to_do_and_for_whom(audit, run, tmp_path):
    after = answering(audit, audit.predictions.correct & (audit.predictions.y_true != 2))
    for name, each in (("good", audit), ("bad", after)):
        write_audit(tmp_path / name, each, build_report(each, notions=(), search=False))

    worse, better = (
        " ".join(
            run("compare", *(tmp_path / n for n in pair), "--out", tmp_path / "out").stdout.split()
        )
        for pair in (("good", "bad"), ("bad", "good"))
    )

    assert "Do not ship." in worse
    assert "0.0% right (0 of 152), against 93.4% (142 of 152)" in worse
    assert "Ship." in better
    assert "93.4% right (142 of 152), against 0.0% (0 of 152)" in better


@pytest.mark.parametrize(
    ("hits", "sizes", "words"),
    [
        ([[250, 250], [250, 250]], 500, "guessing"),
        ([[450, 450], [400, 0]], [[500, 500], [500, 0]], "told apart"),
    ],
)
def test_no_build_of_a_broken_audit_is_recommended(hits, sizes, words):
    evidence, speed = from_counts(hits, sizes), Estimate(1.0, 1.0, 1.0)
    build = Build(
        name="x", precision="fp16", file=None, size_bytes=1, latency_ms=speed, throughput=speed
    )

    variant = assess(build, evidence, evidence, BUILT_IN["regression"])

    verdict, name, summary = recommend([variant], variant)
    assert (verdict, name, words in summary) == ("inconclusive", None, True)


def simulate(drop, *, runs, rows=10_000):
    """Count the verdicts on a retrained model: 6% of rows flip, and some lose 20 points more."""
    rng, sizes = np.random.default_rng(0), np.rint(np.outer([0.6, 0.385, 0.015], SHARES) * rows)
    layout = from_counts(0, sizes.astype(int), attributes=FORTY_GROUPS)
    table, found = layout.predictions, []
    hit = drop(table.y_true, *(column.codes for column in table.attributes.values()))
    for _ in range(runs):
        old, luck = rng.random(len(table)) < 0.9, rng.random(len(table))
        new = old ^ (luck < np.where(old, (0.03 + 0.2 * hit) / 0.9, 0.3))
        found.append(decide(answering(layout, old), answering(layout, new)).verdict)
    return {verdict: found.count(verdict) / runs for verdict in ("pass", "inconclusive", "fail")}


DROPS = {
    "a class of 1.5%": lambda k, race, sex, age: k == 2,
    "a level of 3%": lambda k, race, sex, age: race == 4,
    "a pair of 1.4%": lambda k, race, sex, age: (race == 4) & (sex == 1),
    "a class and level of 1.2%": lambda k, race, sex, age: (k == 1) & (race == 4),
}


def test_an_equally_good_model_passes_and_does_not_fail():
    rates = simulate(lambda *_: 0, runs=40)

    assert rates["pass"] >= 0.85
    assert rates["fail"] == 0


@pytest.mark.parametrize("where", DROPS)
def test_a_drop_of_twenty_points_in_any_view_seldom_passes(where):
    assert simulate(DROPS[where], runs=20)["pass"] <= 0.35
