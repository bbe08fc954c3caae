"""How numbers and names are written, the same in every message and every kind of report."""

import difflib
import re
from collections.abc import Callable, Iterable
from operator import index
from typing import SupportsIndex, TypeAlias

from ifef.core.estimates import Estimate

# Control codes, the marks that reorder or break a line, lone surrogates (file names that are not
# valid UTF-8) and the two code points that XML forbids.
_ACTIVE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def escape_controls(text: str) -> str:
    r"""Spell out the characters that a terminal or a parser would act on.

    >>> print(escape_controls("cat\x1b[2J"))
    cat\x1b[2J
    """
    return _ACTIVE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def stored_text(text: str) -> bytes:
    """Encode text as an audit stores it. A file name that is not valid UTF-8 keeps its escapes."""
    return text.encode(errors="backslashreplace")


def listing(names: Iterable[object], *, most: int = 8) -> str:
    """Join names with commas, cutting a long list short.

    >>> listing("abcde", most=3)
    'a, b, c and 2 more'
    """
    items = [escape_controls(str(name)) for name in names]
    if len(items) <= most:
        return ", ".join(items)
    return f"{', '.join(items[:most])} and {len(items) - most:,} more"


def suggestion(name: str, choices: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for a near miss, else nothing."""
    close = difflib.get_close_matches(name, list(choices), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def counted(count: SupportsIndex, noun: str, plural: str | None = None) -> str:
    """Return a count with its noun.

    >>> counted(1, "image"), counted(1200, "class", "classes")
    ('1 image', '1,200 classes')
    """
    return f"{index(count):,} {noun if index(count) == 1 else plural or noun + 's'}"


Format: TypeAlias = Callable[[float | None], str]


def count(value: float | None) -> str:
    """Return a whole number with thousands marked."""
    return "n/a" if value is None else f"{value:,.0f}"


def number(value: float | None) -> str:
    """Return three significant digits, or a large number whole.

    >>> number(0.01234), number(12.345), number(12345.6)
    ('0.0123', '12.3', '12,346')
    """
    if value is None:
        return "n/a"
    return count(value) if abs(value) >= 100 else f"{value:.3g}"


def fraction(value: float | None) -> str:
    """Return a figure from 0 to 1 that is no rate, such as a cosine, to three places."""
    return "n/a" if value is None else f"{value:.3f}"


def percent(rate: float | None) -> str:
    """Return a rate as a percentage, or "n/a" where it is undefined."""
    return "n/a" if rate is None else f"{100 * rate:.1f}%"


def points(difference: float | None) -> str:
    """Return a difference of two rates in percentage points, without the unit."""
    return "n/a" if difference is None else f"{100 * difference:.1f}"


def signed(difference: float | None) -> str:
    """Return a change of a rate in points, with its sign unless it rounds to nothing.

    >>> signed(0.031), signed(-0.031), signed(-0.00001)
    ('+3.1', '-3.1', '0.0')
    """
    if difference is None:
        return "n/a"
    text = f"{100 * difference:+.1f}"
    return "0.0" if float(text) == 0 else text


def p_value(p: float | None) -> str:
    """Return a p-value, with no more precision than it deserves."""
    return "n/a" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def bounds(estimate: Estimate, form: Format = points) -> str:
    """Return an interval in words, or nothing if there is none.

    >>> bounds(Estimate(0.5, 0.4, 0.6)), bounds(Estimate(0.5, 0.4)), bounds(Estimate(0.5))
    ('40.0 to 60.0', 'at least 40.0', '')
    """
    if estimate.low is None:
        return "" if estimate.high is None else f"at most {form(estimate.high)}"
    if estimate.high is None:
        return f"at least {form(estimate.low)}"
    return f"{form(estimate.low)} to {form(estimate.high)}"


def with_bounds(estimate: Estimate, form: Format, *, unit: str = "") -> str:
    """Return a value, then its interval in brackets."""
    if estimate.value is None:
        return "n/a"
    interval = bounds(estimate, points if form is percent else form)
    return f"{form(estimate.value)}{unit}" + (f" ({interval})" if interval else "")


def rate(estimate: Estimate) -> str:
    """Return a rate with its interval.

    >>> rate(Estimate(0.5, 0.4, 0.6))
    '50.0% (40.0 to 60.0)'
    """
    return with_bounds(estimate, percent)


def gap(estimate: Estimate) -> str:
    """Return a difference of rates with its interval, in points."""
    return with_bounds(estimate, points, unit=" points")


def change(estimate: Estimate) -> str:
    """Return a signed change with its interval, in points, without the unit."""
    return with_bounds(estimate, signed)
