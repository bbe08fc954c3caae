"""What users' programs rely on is listed in ``public_surface.txt``, and none of it may go.

Each line there is a place, a colon, and the names that it offers. Add to it by hand, or from what
``python -m tests.test_public_surface`` prints. Never take a name out.
"""

import dataclasses
import inspect
import typing
from pathlib import Path

import click
import pytest

import ifef
from ifef.audit.gate.metrics import METRICS
from ifef.audit.gate.policy import BUILT_IN
from scripts.generate_docs import commands

LISTED = Path(__file__).with_name("public_surface.txt")


def arguments(function):
    """A positional argument has its place as well, and a required keyword has no ``=``."""
    for place, each in enumerate(inspect.signature(function).parameters.values(), start=1):
        name = each.name + "=" * (each.default is not each.empty)
        if each.kind is each.KEYWORD_ONLY:
            yield name
        else:
            yield f"{place}.{'*' * (each.kind is each.VAR_POSITIONAL)}{name}"


def flags(command):
    for place, each in enumerate(command.params, start=1):
        names = [*each.opts, *each.secondary_opts]
        yield from [f"argument{place}"] if isinstance(each, click.Argument) else names
        yield from (f"{names[0]}={choice}" for choice in getattr(each.type, "choices", ()))


def records_in(hint):
    if dataclasses.is_dataclass(hint):
        return [hint]
    return [record for part in typing.get_args(hint) for record in records_in(part)]


def fields(place, hint):
    """Yield each record under a result by its path, since the classes' names are internal."""
    for record in records_in(hint):
        hints = typing.get_type_hints(record)
        names = [field.name for field in dataclasses.fields(record)]
        yield place, names
        for name in names:
            if not {ifef.Estimate, ifef.Report}.intersection(records_in(hints[name])):
                yield from fields(f"{place}.{name}", hints[name])


def surface():
    yield "exports", ifef.__all__
    yield "policies", list(BUILT_IN)
    yield "metrics", list(METRICS)
    for each in commands():
        yield each.command_path, list(flags(each.command))
    for name in ifef.__all__:
        member = getattr(ifef, name)
        if dataclasses.is_dataclass(member):
            yield from fields(name, member)
        elif inspect.isfunction(member):
            yield f"{name}(...)", list(arguments(member))
            if (result := typing.get_type_hints(member)["return"]) is not ifef.Report:
                yield from fields(f"{name}()", result)


def pairs(lines):
    return {(place, name) for place, names in lines for name in names}


@pytest.fixture(scope="module")
def offered():
    return pairs(surface())


@pytest.fixture(scope="module")
def listed():
    lines = (line.partition(": ") for line in LISTED.read_text(encoding="utf-8").splitlines())
    return pairs((place, names.split()) for place, _, names in lines)


def test_nothing_public_is_removed_or_renamed(offered, listed):
    assert not sorted(listed - offered), "this breaks users' programs"


def test_nothing_becomes_public_by_accident(offered, listed):
    assert not sorted(offered - listed), f"add these to {LISTED.name} if they are to stay for good"


if __name__ == "__main__":
    for place, names in surface():
        print(f"{place}: {' '.join(names)}")
