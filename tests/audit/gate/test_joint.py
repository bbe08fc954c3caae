"""One verdict on several heads or labels."""

import numpy as np
import pytest

from ifef.audit.cells.counts import count_evidence
from ifef.audit.gate.joint import combine, policy_for
from ifef.audit.gate.metrics import MetricInputs
from ifef.audit.gate.policy import DEFAULT_POLICY
from ifef.audit.gate.policy_file import parse_policy
from ifef.audit.gate.verdict import judge
from ifef.core.errors import InputError
from tests.tables import from_counts

EVEN, HELD = from_counts([[900, 900]] * 2, 1_000), from_counts([[9, 9]] * 2, 10)
UNEVEN = from_counts([[500, 900], [900, 900]], 1_000)
HEADS = {"age": ("young", "old"), "sex": ("f", "m")}


def joint(tables, policy=DEFAULT_POLICY, *, label=False):
    heads = {name: each.predictions.classes for name, each in tables.items()}
    return combine(
        {
            name: judge(
                MetricInputs(each, count_evidence(each)),
                policy_for(policy, name, heads, label=label),
                share=1 / len(tables),
                plan=False,
            ).decision
            for name, each in tables.items()
        }
    )


def floor(scope):
    text = f'format = 1\n[[rule]]\nmetric = "accuracy"\nmin = 0.85\n{scope}'
    return parse_policy(text, name="p")


def test_the_worst_head_decides_and_is_named():
    failed = joint({"a": EVEN, "b": HELD, "c": UNEVEN})

    assert (failed.verdict, failed.head) == ("fail", "c")
    assert failed.summary.startswith("c: Class c0 where site is s0: 50.0% right")
    assert [rule.head for rule in failed.rules] == [*"aabbcc"]
    assert joint({"a": EVEN, "b": HELD}).verdict == "inconclusive"
    assert joint({"a": EVEN, "b": EVEN}).cleared.share == 1


@pytest.mark.parametrize(
    ("scope", "covered"),
    [("", ["age", "sex"]), ('head = "Sex"', ["sex"]), ('class = "old"', ["age"])],
)
def test_a_rule_covers_its_head_or_those_that_have_its_class(scope, covered):
    assert [name for name in HEADS if policy_for(floor(scope), name, HEADS).rules] == covered


def test_a_pass_names_the_heads_that_no_rule_covers():
    decision = joint({"a": EVEN, "b": UNEVEN}, floor('head = "a"'))

    assert decision.verdict == "pass" and "No rule covers b" in decision.summary


def test_a_head_that_the_audit_lacks_is_refused():
    with pytest.raises(InputError, match="Did you mean 'age'"):
        policy_for(floor('head = "ages"'), "sex", HEADS)
    with pytest.raises(InputError, match="has only one"):
        floor('head = "age"').check([], has_baseline=False)


@pytest.mark.parametrize("policy", [DEFAULT_POLICY, floor("")])
def test_a_rare_label_does_not_pass_on_saying_no(policy):
    rare = {"mass": from_counts([[1_980, 1_980], [5, 9]], [[2_000, 2_000], [10, 10]])}

    assert joint(rare, policy).verdict == "pass"
    assert joint(rare, policy, label=True).verdict != "pass"
    assert joint({"common": EVEN}, policy, label=True).verdict == "pass"


def test_an_even_model_of_fourteen_labels_seldom_fails():
    rng, sizes = np.random.default_rng(0), np.array([[450, 450], [50, 50]])

    def draw():
        return {str(n): from_counts(rng.binomial(sizes, [[0.95], [0.7]]), sizes) for n in range(14)}

    assert "fail" not in [joint(draw(), label=True).verdict for _ in range(15)]
