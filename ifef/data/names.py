"""Matching and ordering names as people write them."""

import re
import unicodedata
from collections.abc import Collection, Iterable

_DIGITS = re.compile(r"([0-9]{1,30})")
_JOINERS = re.compile(r"[\s_-]+")
_WHOLE = re.compile(r"-?[0-9]+(\.0+)?")
_EXPONENT = re.compile(r"-?[0-9](\.[0-9]+)?[eE]\+0*[0-9]")
_NEGATIVE_MARKS = {"-1", "-9", "-99", "-100", "-999", "-9999"}
_WORDED_MARKS = {"nan", "#n/a", "#div/0!", "#value!", "#ref!", "<na>", "unlabeled", "unlabelled"}
_MARKS_AMONG_NUMBERS = {"na", "n/a", "null", "none", "?"}
"""Among words, NA may be Namibia."""


def normalise_name(name: str) -> str:
    """Return what is left of a name without its letter case and its way of joining words.

    >>> normalise_name(" Dining-Table") == normalise_name("dining_table")
    True
    >>> normalise_name("-1") == normalise_name("1")
    False
    """
    plain = unicodedata.normalize("NFKC", name).strip().casefold()
    # A sign at either end carries meaning: -1, or blood group A-.
    return plain[:1] + _JOINERS.sub("_", plain[1:-1]) + plain[1:][-1:]


class NameIndex:
    """Finds a name among choices: as spelt, else by ``normalise_name`` where just one choice fits.

    >>> index = NameIndex(["Cat", "dog", "DOG"])
    >>> index.find("cat"), index.find("DOG"), index.find("Dog")
    (0, 2, None)
    """

    def __init__(self, choices: Iterable[str]) -> None:
        self._exact: dict[str, int] = {}
        self._folded: dict[str, int | None] = {}
        for position, choice in enumerate(choices):
            if self._exact.setdefault(choice, position) == position:
                key = normalise_name(choice)
                self._folded[key] = None if key in self._folded else position

    def find(self, name: str) -> int | None:
        """Return the position of the choice that ``name`` means, if there is one."""
        return self._exact[name] if name in self._exact else self._folded.get(normalise_name(name))

    def is_ambiguous(self, name: str) -> bool:
        """Whether ``find`` fails because several choices fit."""
        return self.find(name) is None and normalise_name(name) in self._folded


def natural_key(name: str) -> tuple[object, ...]:
    """Sort numbers by their value, alone or inside text.

    >>> sorted(["10", "2", "-1", "0.5", "cam10", "cam9"], key=natural_key)
    ['-1', '0.5', '2', '10', 'cam9', 'cam10']
    """
    if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", name):
        return (0, float(name), name)
    parts = _DIGITS.split(name)
    return (1, [int(part) if odd % 2 else part for odd, part in enumerate(parts)], name)


def match_spelling(names: Iterable[str], wanted: Iterable[str]) -> dict[str, str]:
    """Map each name to itself, or to the wanted name that means it.

    >>> match_spelling(["Site", "Age"], ["site"])
    {'Site': 'site', 'Age': 'Age'}
    """
    listed = list(names)
    index, spelling = NameIndex(listed), {name: name for name in listed}
    for name in wanted:
        position = index.find(name)
        if position is not None:
            spelling[listed[position]] = name
    return spelling


def one_spelling(names: Iterable[str]) -> dict[str, str]:
    """Map each name to the first that differs from it only in letter case or spacing.

    >>> one_spelling(["cat", "Dog", "Cat"])
    {'cat': 'cat', 'Dog': 'Dog', 'Cat': 'cat'}
    """
    first: dict[str, str] = {}
    # In an alphabet, a and A are two classes.
    return {
        name: first.setdefault(normalise_name(name) if len(name) > 1 else name, name)
        for name in names
    }


def whole_number(text: str) -> str | None:
    """Return a whole number in plain digits, however NumPy or a spreadsheet wrote it.

    >>> [whole_number(x) for x in ("1.0", "-1.000e+00", "1.2E+01", "01", "1.5", "1e5")]
    ['1', '-1', '12', '01', None, None]
    """
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    if _WHOLE.fullmatch(text):
        return text.partition(".")[0]
    return str(int(float(text))) if _EXPONENT.fullmatch(text) and float(text) % 1 == 0 else None


def unlabelled_marks(labels: Collection[str]) -> list[str]:
    """Return those of a column's different labels that stand for none.

    >>> unlabelled_marks(["0", "1", "-1.0", "NA"]), unlabelled_marks(["-1", "1"])
    (['-1.0', 'NA'], [])
    """
    plain = {label: whole_number(label) or label.lower() for label in labels}
    kinds = set(plain.values()) - _WORDED_MARKS - _MARKS_AMONG_NUMBERS
    marks = _WORDED_MARKS | _NEGATIVE_MARKS
    # -1 is a class beside 1 alone, and on a scale that goes further down.
    if "-2" in kinds or kinds - _NEGATIVE_MARKS == {"1"}:
        marks = marks - {"-1"}
    if all(kind.lstrip("-").isdecimal() for kind in kinds):
        marks = marks | _MARKS_AMONG_NUMBERS
    return [label for label in labels if plain[label] in marks]
