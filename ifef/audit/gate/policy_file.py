"""Reading a policy file. Anything doubtful is refused, since a misread rule opens the gate."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ifef.audit.gate.metrics import METRICS
from ifef.audit.gate.policy import BUILT_IN, Exemption, Policy, Rule
from ifef.core.errors import InputError
from ifef.core.formatting import listing, suggestion
from ifef.core.storage.records import check_format
from ifef.data.names import normalise_name
from ifef.data.text import read_text
from ifef.data.toml_files import known_keys, parse_toml

POLICY_FORMAT = 1

_RULE_EXAMPLE = 'A rule looks like this:\n  [[rule]]\n  metric = "condition_gap"\n  max = 0.15'
_EXEMPT_EXAMPLE = (
    'An exemption looks like this:\n  [[exempt]]\n  class = "chair"\n'
    '  group = { lighting = "low" }\n  reason = "Never used in the dark."'
)


def load_policy(name_or_path: str | Path) -> Policy:
    """Return a built-in policy by name, or read a TOML file."""
    if isinstance(name_or_path, str) and name_or_path in BUILT_IN:
        return BUILT_IN[name_or_path]
    name = str(name_or_path)
    if not os.path.exists(name):  # noqa: PTH110 - Path.exists raises on a name that is too long
        raise InputError(
            f"There is no policy {name}.{suggestion(name, BUILT_IN)}",
            f"Give the path of a TOML file, or one of {listing(BUILT_IN)}.",
        )
    return parse_policy(read_text(name), name=name)


def parse_policy(text: str, *, name: str) -> Policy:
    """Parse a policy. Keys and keywords may differ from the documented ones in letter case."""
    plain = parse_toml(text, source=name, example=_RULE_EXAMPLE)
    top = known_keys(plain, ("format", "rule", "exempt"), name)
    check_format(top, newest=POLICY_FORMAT, source=name, remedy="Start it with: format = 1")
    rules = [_rule(table, place) for table, place in _tables(top, "rule", name)]
    if not rules:
        raise InputError(f"{name} has no rule, so it would pass any model.", f"{_RULE_EXAMPLE}")
    exemptions = [_exemption(table, place) for table, place in _tables(top, "exempt", name)]
    return Policy(name=name, rules=tuple(rules), exemptions=tuple(exemptions))


def _tables(top: dict[str, Any], key: str, name: str) -> list[tuple[dict[str, Any], str]]:
    tables = top.get(key, [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"In {name}, {key} is not a list of tables.", f"Head each with [[{key}]].")
    return [(table, f"{name}, [[{key}]] {number},") for number, table in enumerate(tables, 1)]


def _choice(value: object, choices: Collection[str], key: str, place: str) -> str:
    word = normalise_name(str(value))
    if word not in choices:
        raise InputError(
            f"{place} has {key} = {value!r}, which is not known.{suggestion(word, choices)}",
            f"Choose from: {listing(choices, most=len(choices))}.",
        )
    return word


def _rule(table: dict[str, Any], place: str) -> Rule:
    keys = known_keys(table, ("metric", "max", "min", "decide", "on_inconclusive"), place)
    if "metric" not in keys:
        raise InputError(f"{place} names no metric.", f"{_RULE_EXAMPLE}")
    name = _choice(keys["metric"], METRICS, "metric", place)
    metric = METRICS[name]
    if {"max", "min"} & set(keys) != {metric.limit}:
        raise InputError(
            f"{place} must limit {name} with {metric.limit}, and with that alone.",
            f"Write {metric.limit} = and a number.",
        )
    limit = keys[metric.limit]
    if type(limit) not in (int, float) or not 0 <= limit < 1e300:
        raise InputError(
            f"{place} has {metric.limit} = {limit!r}.", "Give a number, 0 or more, without quotes."
        )
    if metric.up_to_one and limit > 1:
        raise InputError(
            f"{place} has {metric.limit} = {limit}, but {name} lies between 0 and 1.",
            "Write a share: 15 points are 0.15.",
        )
    if metric.up_to_one and metric.limit == "max" and limit == 1:
        raise InputError(
            f"{place} has max = {limit}, which {name} can never exceed.",
            "Write a share: 1 point is 0.01.",
        )
    decide = _choice(keys.get("decide", "bounds"), ("bounds", "estimate"), "decide", place)
    if decide == "bounds" and not metric.bounded:
        raise InputError(
            f"{place} limits {name}, which has no checked bounds.",
            'Add decide = "estimate" to judge it on its measured value, noise included.',
        )
    undecided = keys.get("on_inconclusive", "block")
    return Rule(
        metric=name,
        max=float(limit) if metric.limit == "max" else None,
        min=float(limit) if metric.limit == "min" else None,
        decide=decide,
        on_inconclusive=_choice(undecided, ("block", "warn"), "on_inconclusive", place),
    )


def _exemption(table: dict[str, Any], place: str) -> Exemption:
    keys = known_keys(table, ("class", "group", "reason"), place)
    reason, class_, group = keys.get("reason"), keys.get("class"), keys.get("group", {})
    if not isinstance(reason, str) or not reason.strip():
        raise InputError(f"{place} gives no reason.", f"{_EXEMPT_EXAMPLE}")
    if not isinstance(group, dict) or (class_ is None and not group):
        raise InputError(f"{place} names no cell.", f"{_EXEMPT_EXAMPLE}")
    names = [*group.values(), *([] if class_ is None else [class_])]
    if not all(type(each) in (str, int) for each in names):
        raise InputError(f"{place} must give each name as text in quotes.", f"{_EXEMPT_EXAMPLE}")
    return Exemption(
        class_=None if class_ is None else str(class_).strip(),
        group={key.strip(): str(level).strip() for key, level in group.items()},
        reason=reason.strip(),
    )
