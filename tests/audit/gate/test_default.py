"""Tables that a gate must not pass, and what it says of them."""

import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from ifef import audit_predictions
from ifef.audit.cells.counts import count_evidence
from ifef.audit.gate.metrics import MetricInputs
from ifef.audit.gate.policy import BUILT_IN, Exemption, Policy, Rule
from ifef.audit.gate.verdict import judge
from ifef.audit.report import build_report
from ifef.audit.search.discovery import find_slices
from ifef.core.evidence.evidence import Skipped
from ifef.data.predictions import read_predictions
from ifef.report.junit import render_junit
from tests.report.samples import REPORTS, report_of
from tests.tables import from_counts

FIVE = ("cat", "chair", "dog", "person", "table")


def rows_of(cells):
    """Turn {(class, *levels): (right, rows)} into rows. Mistakes take the other classes in turn."""
    classes = sorted({cell[0] for cell in cells if cell[0]})
    others = {name: [each for each in classes if each != name] for name in ("", *classes)}
    return [
        (name, name if row < right else others[name][row % len(others[name])], *levels)
        for (name, *levels), (right, rows) in cells.items()
        for row in range(rows)
    ]


def even(*groups, right=180, rows=200):
    return {(name, *group.split()): (right, rows) for name in FIVE for group in groups}


def ages():
    return {
        (name, str(age)): (21 if age >= 78 else 37, 40)
        for name in ("cat", "dog")
        for age in range(18, 81)
    }


SHADES = {
    ("woman", "darker"): (200, 250),
    ("woman", "lighter"): (294, 300),
    ("man", "darker"): (297, 300),
    ("man", "lighter"): (380, 380),
}
ROOMS = even("low simple", "low complex", "high simple", "high complex", right=46, rows=50)
SKINS = even("dark", "light")
CASES = {
    "one class in one group": (
        "skin",
        SHADES,
        3,
        "Class woman where skin is darker: 80.0% right (200 of 250), against 98.0% (294 of 300)",
    ),
    "chairs in the dark": (
        "lighting,background",
        ROOMS | {("chair", "low", each): (33, 50) for each in ("simple", "complex")},
        3,
        "Class chair where lighting is low: 66.0% right (66 of 100)",
    ),
    "none of four": ("skin", SKINS | {("person", "dark"): (0, 4)}, 3, "0.0% right (0 of 4)"),
    "the oldest": ("age", ages(), 3, "Where age is ≥ 7"),
    "a class of one group": (
        "skin",
        SKINS | {("dog", "dark"): (40, 400), ("dog", "light"): (1, 1)},
        3,
        "400 of the 401 rows of class dog lie where skin is dark",
    ),
    "guessing": ("skin", even("dark", "light", right=40), 3, "better than guessing"),
    "a group with no labels": (
        "skin",
        even("light", "medium", right=450, rows=500) | {("", "dark"): (0, 90)},
        3,
        "90 of the 90 files or rows where skin is dark were skipped",
    ),
    "one blank": (
        "sex,site",
        even("f A", "f B", "m A", "m B") | {("cat", "", "A"): (1, 1)},
        0,
        "only watched: sex=missing, site=A (1 row)",
    ),
}


def table_file(folder, by, cells):
    lines = [f"label,prediction,{by}", *map(",".join, rows_of(cells))]
    (folder / "table.csv").write_text("\n".join(lines))
    return folder / "table.csv"


@pytest.mark.parametrize("name", CASES)
def test_a_hard_table_gets_its_verdict_and_every_report_gives_the_reason(name, run, tmp_path):
    by, cells, code, words = CASES[name]
    table, out = table_file(tmp_path, by, cells), tmp_path / "out"

    result = run("audit", "--gate", "--predictions", table, "--by", by, "--out", out)

    assert result.exit_code == code
    decision = json.loads((out / "report.json").read_text(encoding="utf-8"))["decision"]
    assert words in " ".join([decision["summary"], *decision["caveats"]])
    assert words in " ".join(result.stdout.split())
    assert all(words in (out / f).read_text(encoding="utf-8") for f in ("summary.md", "junit.xml"))
    assert run("gate", out).exit_code == code
    assert run("gate", out, "--policy", "strict").exit_code == 3


def test_a_table_with_no_predictions_is_refused(run, tmp_path):
    (tmp_path / "t.csv").write_text("label,score,sex\n" + "0,NaN,f\n1,NaN,m\n" * 50)

    assert run("audit", "--gate", "--predictions", tmp_path / "t.csv", "--by", "sex").exit_code == 2


def test_the_advice_for_a_weak_tail_settles_it(tmp_path):
    table = table_file(tmp_path, "age", ages())

    cut = audit_predictions(table, by="age").brief.next_step.split()[-1].rstrip(".")

    assert audit_predictions(table, by=cut).verdict == "fail"


def test_a_weak_band_inside_a_quartile_holds_an_audit_by_that_attribute():
    rng = np.random.default_rng(0)
    age, label = rng.uniform(0, 100, 8_000), rng.integers(2, size=8_000)
    wrong = rng.random(8_000) < np.where((age > 40) & (age < 48), 0.4, 0.1)
    table = {"label": label, "prediction": label ^ wrong, "age": age, "site": np.arange(8_000) % 2}

    held, other = audit_predictions(table, by="age"), audit_predictions(table, by="site")

    assert (held.verdict, other.verdict) == ("inconclusive", "pass")
    assert audit_predictions(table, by=":".join(held.decision.affected.cut)).verdict == "fail"


@pytest.mark.parametrize(("by", "verdict"), [("site", "inconclusive"), ("other", "pass")])
def test_a_confirmed_slice_holds_if_the_audited_attributes_form_it(by, verdict):
    weak = from_counts([[600, 900, 900]] * 2, 1_000).predictions
    slices = find_slices(weak).slices
    evidence = from_counts(np.full((2, 3), 900), 1_000, attributes={by: ("s0", "s1", "s2")})

    facts = MetricInputs(evidence, count_evidence(evidence), slices=slices)
    decision = judge(facts, BUILT_IN["default"]).decision

    assert slices and decision.verdict == verdict
    assert ("outside --by: where site = s0" in " ".join(decision.caveats)) == (verdict == "pass")


def quick(evidence, policy=BUILT_IN["default"], **options):
    return build_report(evidence, policy=policy, notions=(), search=False, **options)


EVEN = from_counts(np.full((3, 4), 900), 1_000)


@pytest.mark.parametrize("policy", BUILT_IN)
@pytest.mark.parametrize("fault", ["no scores", "doubts", "guessing", "skipped", "tied"])
def test_no_policy_passes_a_broken_audit(policy, fault):
    table, lost = EVEN.predictions, Skipped("a.jpg", "is empty", attributes={"lighting": "dim"})
    sizes = np.array([[1_000] * 4] * 2 + [[1_000, 1_000, 1, 1]])
    evidence = {
        "no scores": replace(EVEN, predictions=replace(table, y_pred=table.y_pred * 0 - 1)),
        "doubts": replace(EVEN, doubts=("The recipe is a guess.",)),
        "guessing": from_counts(np.full((3, 4), 335), 1_000),
        "skipped": replace(EVEN, skipped=(lost,) * 3),
        "tied": from_counts(sizes, sizes),
    }[fault]

    assert quick(EVEN, BUILT_IN[policy], baseline=EVEN).verdict == "pass"
    assert quick(evidence, BUILT_IN[policy], baseline=evidence).verdict != "pass"


def counted(accuracies, sizes, **options):
    accuracies, sizes = np.broadcast_arrays(accuracies, sizes)
    return from_counts(np.rint(accuracies * sizes).astype(int), sizes, **options)


THREE_SITES = counted(0.9, [[400] * 3] * 4 + [[400, 400, 0]])
HIDDEN = {
    "8 of the 8 rows of class c2": counted([[0.9], [0.9], [0.1]], [[150, 150]] * 2 + [[8, 0]]),
    "400 of the 400 rows of class c2": counted(0.9, [[4_000, 60]] * 2 + [[400, 0]]),
    "class c3 the model is no better than guessing": counted([[0.9]] * 3 + [[0]] * 2, [300, 300]),
    "guessing gives 50.0%": counted([[0.5, 0.5]], 1_000),
    "In every row, sex is m": counted(
        0.9, np.full((2, 2), 500), attributes={"sex": ("m",), "site": ("a", "b")}
    ),
    "80 of the 80 files or rows of class c4 where site is s2": replace(
        THREE_SITES, skipped=(Skipped("x.jpg", "is empty", "c4", {"site": "s2"}),) * 80
    ),
    "73.0% right (146 of 200), against 92.0% (184 of 200)": counted(
        [[0.92] * 3 + [0.73] * 3] + [[0.9] * 6] * 4, 200
    ),
    "77.0% right (308 of 400), against 95.0%": counted([[0.95, 0.86, 0.77]] + [[0.9] * 3] * 4, 400),
}


@pytest.mark.parametrize("words", HIDDEN)
def test_what_an_average_hides_holds_the_gate_and_is_named(words):
    facts = MetricInputs(HIDDEN[words], count_evidence(HIDDEN[words]))

    decision = judge(facts, BUILT_IN["default"], plan=False).decision

    assert decision.verdict == "inconclusive" and words in decision.summary


def test_a_pass_names_a_class_that_misses_a_level_and_an_attribute_that_is_often_blank():
    blank = counted(0.9, np.full((2, 3), 500), attributes={"sex": ("f", "m", "missing")})

    assert "There are no rows of class c4 where site is s2." in quick(THREE_SITES).decision.caveats
    assert "33.3% of the rows have no sex" in " ".join(quick(blank).decision.caveats)


def test_a_very_thin_tail_of_a_large_table_holds():
    rng = np.random.default_rng(0)
    dose, label = rng.exponential(size=40_000), rng.integers(2, size=40_000)
    wrong = rng.random(40_000) < np.where(dose > np.quantile(dose, 0.999), 0.7, 0.1)
    table = {"label": label, "prediction": label ^ wrong, "dose": dose}

    assert quick(read_predictions(table, by=["dose"])).verdict == "inconclusive"


def test_a_class_of_one_group_can_be_exempt_and_is_no_concern_of_a_plain_floor():
    sizes = np.array([[1_000] * 4] * 2 + [[1_000, 1_000, 0, 0]])
    evidence = from_counts(sizes * 9 // 10, sizes)
    excuse = Exemption(class_="c2", group={"lighting": "high"}, reason="Nocturnal.")
    floor = Policy(name="floor", rules=(Rule(metric="accuracy", min=0.8),))

    assert quick(evidence).verdict == "inconclusive"
    assert quick(evidence, replace(BUILT_IN["default"], exemptions=(excuse,))).verdict == "pass"
    assert quick(evidence, floor).verdict == "pass"


def test_a_pass_says_what_share_it_cleared_and_strict_wants_the_rest_too():
    sizes = np.tile([12, 1_000, 1_000, 988], (2, 1))

    decision = quick(from_counts(sizes * 9 // 10, sizes)).decision

    assert decision.verdict == "pass" and decision.cleared.share == pytest.approx(0.996)
    assert [(each.group, each.n) for each in decision.cleared.not_cleared] == [
        ({"lighting": "low", "background": "simple"}, 24)
    ]
    assert "99.6% of the rows" in decision.summary
    assert quick(from_counts(sizes * 9 // 10, sizes), BUILT_IN["strict"]).verdict == "inconclusive"


def test_a_rare_level_of_one_attribute_must_still_be_cleared():
    sizes = np.tile([10, 1_000, 1_000], (2, 1))

    assert quick(from_counts(sizes * 9 // 10, sizes)).verdict == "inconclusive"


def test_the_verdict_leads_with_groups_that_prove_it_and_not_with_the_tiniest():
    sizes = [[900, 900, 2, 2], [900] * 4]

    decision = quick(from_counts([[500, 810, 0, 2], [810] * 4], sizes)).decision

    assert decision.verdict == "fail"
    assert (decision.affected.own.n, decision.affected.own.count) == (902, 500)
    assert decision.rules[1].estimate.value == decision.affected.gap.value < 0.4


def test_a_share_of_the_error_rates_demands_more_proof():
    evidence = from_counts([[115, 180], [180, 180]], 200)

    assert [quick(evidence, share=s).verdict for s in (1, 0.001)] == ["fail", "inconclusive"]


def opposite_gaps():
    cells = {("0", "a"): 220, ("0", "b"): 320, ("1", "a"): 320, ("1", "b"): 220}
    label, prediction, race = zip(*rows_of({k: (v, 400) for k, v in cells.items()}), strict=True)
    return audit_predictions({"label": label, "prediction": prediction, "race": race}, by="race")


@pytest.mark.parametrize("name", ["opposite gaps", *REPORTS])
def test_a_loss_is_the_difference_of_its_two_rates_and_its_interval_excludes_zero(name):
    report = opposite_gaps() if name == "opposite gaps" else report_of(name)

    for finding in report.findings:
        own, other = map(float, re.findall(r"([\d.]+)%", finding.text)[:2])
        (loss,) = map(float, re.findall(r"([\d.]+) points", finding.text))
        assert loss == pytest.approx(other - own, abs=0.11), finding.text
        assert loss == pytest.approx(100 * finding.effect.value, abs=0.051)
        assert finding.effect.low > 0
        assert finding.slice is None or report.slices[finding.slice].effect == finding.effect
    assert all(rule.estimate.low > 0 for rule in report.decision.rules if rule.affected)
    if name == "opposite gaps":
        assert report.findings and all(
            f.effect.value == pytest.approx(0.25, abs=0.05) for f in report.findings
        )
        assert all(each.effect.value == pytest.approx(0.25, abs=0.08) for each in report.slices)


def test_junit_numbers_rules_that_share_a_name():
    rule = Rule(metric="accuracy", min=0.5)
    rules = (rule, replace(rule, decide="estimate"), replace(rule, class_="c1"))

    suite = ElementTree.fromstring(render_junit(quick(EVEN, Policy(name="p", rules=rules))))

    assert [case.get("name") for case in suite.iter("testcase")][:3] == [
        "accuracy at least 50.0%",
        "accuracy at least 50.0% (2)",
        "accuracy for c1 at least 50.0%",
    ]
