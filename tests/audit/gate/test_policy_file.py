from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ifef.audit.gate.metrics import METRICS
from ifef.audit.gate.policy import BUILT_IN, Exemption
from ifef.audit.gate.policy_file import load_policy, parse_policy
from ifef.core.errors import InputError

DEFAULT = """format = 1

[[rule]]
metric = "condition_gap"
max = 0.15
view = "all"
min_share = 0.02

[[rule]]
metric = "eo_gap_within_class"
max = 0.15
view = "all"
min_share = 0.02
on_inconclusive = "watch"    # café
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("edit", [str, str.upper, lambda text: text.replace("\n", " \r\n")])
def test_a_policy_reads_the_same_however_it_was_saved(tmp_path, encoding, edit):
    (tmp_path / "p.toml").write_bytes(edit(DEFAULT).encode(encoding))

    assert load_policy(tmp_path / "p.toml").rules == BUILT_IN["default"].rules


def test_an_exemption_keeps_its_cell_and_reason():
    text = DEFAULT + '[[exempt]]\nclass = 7\ngroup = { lighting = "low" }\nreason = "No night use."'

    assert parse_policy(text, name="p").exemptions == (
        Exemption(class_="7", group={"lighting": "low"}, reason="No night use."),
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.15", "nan", "Give a number"),
        ("0.15", "inf", "Give a number"),
        ("0.15", "true", "Give a number"),
        ("0.15", '"0.15"', "without quotes"),
        ("0.15", "15", "15 points are 0.15"),
        ("0.15", "1", "1 point is 0.01"),
        ("0.15", "0,15", "decimals with a point"),
        ("0.15", "15%", "not a percentage"),
        ('"condition_gap"', "“condition_gap”", "curly quotes"),
        ("condition_gap", "conditon_gap", r"mean 'condition_gap'\?\n.*worst_cell_accuracy"),
        ("condition_gap", "latency_ms", 'decide = "estimate"'),
        ("max =", "max\xa0=", "non-breaking spaces"),
        ("max", "min", "with max"),
        ("0.02", "2", "0.02 is 2%"),
        ('"all"', "3", "name attributes"),
        ('"all"', "[]", "empty view"),
        ("condition_gap", "precision_gap", "about one class"),
        ("eo_gap_within_class", "dp_gap", "can be watched"),
        ("condition_gap", "accuracy_drop", "does not depend on"),
        ("format = 1", "format = 1\nthreshold = 30", "between 0 and 1"),
        ("format = 1", 'format = 1\nthreshold = "0.3"', "without quotes"),
        ("format = 1", 'format = 1\npositive_class = "a"', "threshold"),
        ("# café", "\ngroup = { lighting = 0.5 }", "text in quotes"),
        ("max", "maximum", "unknown key 'maximum'"),
        ("max = 0.15", "max = 0.15\nMAX = 0.9", "max twice"),
        ('"watch"', '"ignore"', "block, warn"),
        ("[[rule]]", "[[rules]]", "Did you mean 'rule'"),
        ("[[rule]]", "[rule]", "double brackets"),
        ("format = 1", "", "format = 1"),
        ("format = 1", "format = 2", "Upgrade ifef"),
        (DEFAULT, "format = 1", "would pass any model"),
        ("# café", '\n[[exempt]]\nclass = "cat"', "no reason"),
        ("# café", '\n[[exempt]]\nreason = "all"', "names no cell"),
    ],
)
def test_a_doubtful_policy_is_refused_with_the_remedy(old, new, message):
    with pytest.raises(InputError, match=message) as refusal:
        parse_policy(DEFAULT.replace(old, new), name="mine.toml")

    assert "mine.toml" in str(refusal.value)


def rule_on(metric, limit):
    text = f'format = 1\n[[rule]]\nmetric = "{metric}"\n{limit}\ndecide = "estimate"'
    return parse_policy(text, name="p").rules[0]


@pytest.mark.parametrize(
    ("metric", "limit", "message"),
    [
        ("subgroup_parity", "max = 15", "between 0 and 1"),
        ("multicalibration", "max = 1", "can never exceed"),
        ("parity_ratio", "min = 80", "between 0 and 1"),
    ],
)
def test_a_notion_that_is_a_share_takes_no_limit_outside_its_range(metric, limit, message):
    with pytest.raises(InputError, match=message):
        rule_on(metric, limit)


@pytest.mark.parametrize(
    "metric", ["parity_epsilon", "bias_amplification", "latency_ms", "throughput", "cell_images"]
)
def test_a_log_ratio_a_timing_or_a_count_may_have_a_limit_above_one(metric):
    side = METRICS[metric].limit
    assert getattr(rule_on(metric, f"{side} = 2"), side) == 2


def test_a_misspelt_built_in_name_lists_the_real_ones():
    with pytest.raises(InputError, match="default, strict, paper"):
        load_policy("stirct")


KEYS = ["format", "metric", "max", "min", "decide", "class", "group", "reason", "rule", "exempt"]
KEYS += ["view", "min_share", "on_inconclusive", "threshold"]
VALUES = ['"eo_gap"', '"accuracy"', '"estimate"', "1", "0.1", "-1", "nan", "[]", "[1]", "{}"]
VALUES += ["{a = 1}", "{a = []}", '""', "true", "1979-05-27", "9" * 400]
LINES = st.one_of(
    st.sampled_from(["[[rule]]", "[[exempt]]", "[rule]", 'metric = "eo_gap"\nmax = 0.1']),
    st.builds("{} = {}".format, st.sampled_from(KEYS), st.sampled_from(VALUES)),
)


@given(st.one_of(st.text(), st.lists(LINES, max_size=6).map(lambda x: DEFAULT + "\n".join(x))))
def test_any_text_is_a_sound_policy_or_an_input_error(text):
    with suppress(InputError):
        rules = parse_policy(text, name="p").rules
        assert len(rules) == text.count("[[rule]]") > 0
        assert all(getattr(rule, METRICS[rule.metric].limit) >= 0 for rule in rules)
