"""Checks on the names and options that a user typed."""

from collections.abc import Mapping, Sequence

from ifef.core.errors import InputError, unknown_name
from ifef.data.names import NameIndex


def as_names(names: str | Sequence[str]) -> tuple[str, ...]:
    """Return a list, or comma-separated text, as names with no repeats."""
    items = names.split(",") if isinstance(names, str) else names
    return tuple(dict.fromkeys(name.strip() for name in items if name.strip()))


def as_flags(arguments: Mapping[str, object]) -> dict[str, object]:
    """Spell the names of keyword arguments as their flags."""
    return {f"--{name.replace('_', '-')}": value for name, value in arguments.items()}


def refuse_flags(given: Mapping[str, object], *, because: str) -> None:
    """Refuse options that would be ignored. ``because`` ends the sentence "--x does not apply"."""
    for flag, value in given.items():
        if value is not None and value is not False:
            raise InputError(f"{flag} does not apply {because}.", "Leave it out.")


def choose(name: str, choices: Sequence[str], *, kind: str) -> str:
    """Return the choice that a typed name means."""
    place = NameIndex(choices).find(name)
    if place is None:
        raise unknown_name(kind, name, choices)
    return choices[place]
