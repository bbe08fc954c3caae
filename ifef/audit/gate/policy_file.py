"""Reading a policy file. Anything doubtful is refused, since a misread rule opens the gate."""

import json
import os
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

from ifef.audit.gate.metrics import METRICS
from ifef.audit.gate.policy import BUILT_IN, Exemption, Policy, Rule
from ifef.audit.notions.registry import NOTIONS
from ifef.core.errors import InputError
from ifef.core.evidence.conditions import EDITS, STRENGTHS
from ifef.core.formatting import listing, suggestion
from ifef.core.storage.records import adapter, check_format
from ifef.data.names import normalise_name
from ifef.data.text import read_text
from ifef.data.toml_files import known_keys, parse_toml

POLICY_FORMAT = 1

_RULE_EXAMPLE = 'A rule looks like this:\n  [[rule]]\n  metric = "condition_gap"\n  max = 0.15'
_EXEMPT_EXAMPLE = (
    'An exemption looks like this:\n  [[exempt]]\n  class = "chair"\n'
    '  group = { lighting = "low" }\n  reason = "Never used in the dark."'
)
_SHARE = "Give a number, 0 or more, without quotes."
_REMEDIES = {
    "metric": _RULE_EXAMPLE,
    "max": _SHARE,
    "min": _SHARE,
    "min_share": "Give a share from 0 to 0.5, without quotes: 0.02 is 2% of the rows.",
    "threshold": "Give a score between 0 and 1, without quotes.",
    "decide": "Choose from: bounds, estimate.",
    "on_inconclusive": "Choose from: block, warn, watch.",
    "view": 'Write view = "all", or name attributes: view = ["race", "sex"].',
    "class": 'Give the name as text in quotes: class = "chair".',
    "positive_class": 'Give the name as text in quotes: positive_class = "malignant".',
    "edit": f"Choose from: {listing(EDITS, most=len(EDITS))}.",
    "strength": "Choose from: 1, 2, 3, without quotes.",
    "head": 'Give the name as text in quotes: head = "age".',
    "group": 'Give each name as text in quotes: group = { lighting = "low" }.',
    "reason": _EXEMPT_EXAMPLE,
}

_Record = TypeVar("_Record")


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
    top = known_keys(plain, ("format", "threshold", "positive_class", "rule", "exempt"), name)
    check_format(top, newest=POLICY_FORMAT, source=name, remedy="Start it with: format = 1")
    rules = tuple(_rule(table, place) for table, place in _tables(top, "rule", name))
    if not rules:
        raise InputError(f"{name} has no rule, so it would pass any model.", _RULE_EXAMPLE)
    exemptions = tuple(_exemption(table, place) for table, place in _tables(top, "exempt", name))
    point = {key: value for key, value in top.items() if key in ("threshold", "positive_class")}
    policy = _checked(Policy, {"name": "", "rules": [], **point}, name)
    if point and not 0 < (policy.threshold or 0) < 1:
        raise InputError(f"{name} has threshold = {policy.threshold}.", _REMEDIES["threshold"])
    return replace(policy, name=name, rules=rules, exemptions=exemptions)


def _tables(top: dict[str, Any], key: str, name: str) -> list[tuple[dict[str, Any], str]]:
    tables = top.get(key, [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"In {name}, {key} is not a list of tables.", f"Head each with [[{key}]].")
    return [(table, f"{name}, [[{key}]] {number},") for number, table in enumerate(tables, 1)]


def _checked(kind: type[_Record], table: dict[str, Any], place: str) -> _Record:
    """Build a record, with no conversion between types but those of ``_as_meant``."""
    from pydantic import ValidationError

    keys = known_keys(table, [each.name.removesuffix("_") for each in fields(kind)], place)  # type: ignore[arg-type]
    text = json.dumps([{key: _as_meant(key, value) for key, value in keys.items()}], default=str)
    try:
        return adapter(kind).validate_json(text, strict=True)[0]
    except ValidationError as error:
        key = str([*error.errors()[0]["loc"][1:], next(iter(keys), "")][0])
        problem = f"has {key} = {keys[key]!r}" if key in keys else f"gives no {key}"
        raise InputError(f"{place} {problem}.", _REMEDIES.get(key, _RULE_EXAMPLE)) from error


def _as_meant(key: str, value: Any) -> Any:
    """Fold the case of a keyword, and take a whole number or a stray space in a name as meant."""
    if key == "group" and isinstance(value, dict):
        return {name.strip(): _as_meant("class", level) for name, level in value.items()}
    if key in ("class", "positive_class", "reason", "head") and type(value) in (str, int):
        return str(value).strip()
    if key == "view" and isinstance(value, str):
        names = [name.strip() for name in value.split(",")]
        return "all" if normalise_name(value) == "all" else names
    return normalise_name(value) if isinstance(value, str) else value


def _rule(table: dict[str, Any], place: str) -> Rule:
    rule = _checked(Rule, table, place)
    name = rule.metric
    if name not in METRICS:
        raise InputError(
            f"{place} has metric = {name!r}, which is not known.{suggestion(name, METRICS)}",
            f"Choose from: {listing(METRICS, most=len(METRICS))}.",
        )
    metric = METRICS[name]
    limit, other = (rule.max, rule.min) if metric.limit == "max" else (rule.min, rule.max)
    if limit is None or other is not None:
        raise InputError(
            f"{place} must limit {name} with {metric.limit}, and with that alone.",
            f"Write {metric.limit} = and a number.",
        )
    has, grouped = f"has {metric.limit} = {limit:g}", rule.view is not None or rule.min_share > 0
    faults = (
        (not 0 <= limit < 1e300, has, _SHARE),
        (
            metric.up_to_one and limit > 1,
            f"{has}, but {name} lies between 0 and 1",
            "Write a share: 15 points are 0.15.",
        ),
        (
            metric.up_to_one and rule.max == 1,
            f"{has}, which {name} can never exceed",
            "Write a share: 1 point is 0.01.",
        ),
        (
            rule.decide == "bounds" and not metric.bounded,
            f"limits {name}, which has no checked bounds",
            'Add decide = "estimate" to judge it on its measured value, noise included.',
        ),
        (
            not 0 <= rule.min_share <= 0.5,
            f"has min_share = {rule.min_share}",
            _REMEDIES["min_share"],
        ),
        (rule.edit not in (None, *EDITS), f"has edit = {rule.edit!r}", _REMEDIES["edit"]),
        (
            rule.strength not in (None, *STRENGTHS),
            f"has strength = {rule.strength}",
            _REMEDIES["strength"],
        ),
        (
            metric.needs != "stress" and bool(rule.edit or rule.strength),
            f"names an edit or a strength, but {name} is measured on unedited images",
            "Remove it, or limit stress_loss.",
        ),
        (rule.view == (), "has an empty view", _REMEDIES["view"]),
        (
            metric.one_class and rule.class_ is None,
            f"limits {name}, which is about one class",
            'Name it: class = "1".',
        ),
        (
            rule.on_inconclusive == "watch" and not (metric.watches and rule.decide == "bounds"),
            f"watches {name}, but only a gap in errors or a drop can be watched, on its bounds",
            'Write on_inconclusive = "block" or "warn".',
        ),
        (
            (grouped and not metric.by_group) or (rule.min_share > 0 and name in NOTIONS),
            f"sets {'min_share' if rule.min_share else 'a view'}, which {name} does not depend on",
            "Remove it. For a floor in every group, limit group_accuracy.",
        ),
        (
            metric.needs == "timing" and bool(rule.class_ or rule.group),
            f"names a class or group, but {name} is the same for all",
            "Remove it.",
        ),
    )
    for broken, cause, remedy in faults:
        if broken:
            raise InputError(f"{place} {cause}.", remedy)
    return rule


def _exemption(table: dict[str, Any], place: str) -> Exemption:
    exemption = _checked(Exemption, table, place)
    if not exemption.reason:
        raise InputError(f"{place} gives no reason.", _EXEMPT_EXAMPLE)
    if not (exemption.class_ or exemption.group):
        raise InputError(f"{place} names no cell.", _EXEMPT_EXAMPLE)
    return exemption
