"""When a run happened, and the command that repeats it."""

import inspect
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from ifef.core.evidence.data_spec import DataSpec
from ifef.core.evidence.evidence import Evidence


def command_line(
    name: str, function: Callable[..., Any], arguments: Mapping[str, Any]
) -> tuple[str, ...]:
    """Spell a workflow's arguments as flags, leaving out those that are at their defaults.

    Each argument has the flag of its name, and a switch that is on by default has ``--no-``.
    What no flag can hold, such as a table in memory or a function, is left out.
    """
    words = ["ifef", name]
    for key, parameter in inspect.signature(function).parameters.items():
        value, flag = arguments[key], key.replace("_", "-")
        if isinstance(value, DataSpec):
            words += value.flags()
        if key == "attributes":
            given = [f"{name}={each}" for name, each in (value or {}).items() if not callable(each)]
            words += [word for each in given for word in ("--attribute", each)]
        if key == "heads" and isinstance(value, list | tuple):
            words += [word for each in value for word in ("--head", str(each))]
            continue
        if key == "threshold" and isinstance(value, Mapping):
            value = ",".join(f"{name}={score}" for name, score in value.items())
        if isinstance(parameter.default, tuple):
            words += [f"--{flag}", *map(str, value)] if tuple(value) != parameter.default else []
            continue
        if isinstance(value, list | tuple):
            names = list(map(str, value))
            value = json.dumps(names) if any("," in name for name in names) else ",".join(names)
        if not isinstance(value, str | int | float | os.PathLike) or value == parameter.default:
            continue
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            words += [f"--{flag}", str(value)]
    return tuple(words)


def now() -> str:
    """Return the time as ``Run.created`` holds it."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def with_provenance(evidence: Evidence, **facts: Any) -> Evidence:
    """Record the time, and these fields of ``Run``."""
    return replace(evidence, run=replace(evidence.run, created=now(), **facts))
