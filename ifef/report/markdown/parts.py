"""The pieces of every summary, in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

from ifef.core.formatting import escape_controls
from ifef.report.wording.advice import ShipAdvice

_MOST_LINES = 12
_LONGEST = 600
"""Characters in one sentence or cell. GitHub refuses a comment of more than 65,536."""
SIGNS = {"pass": "✅", "fail": "❌", "inconclusive": "⚠️"}

_SYNTAX = re.compile(r"[\\`*\[\]<>|~$&]|(?<![^\W_])_|_(?![^\W_])|^[-+#]|(?<=\d)[.)](?= |$)|#$")
# Hosts make mentions, references, emoji and links out of text that is already unescaped, so
# only a zero-width space inside them keeps them plain.
_MAGIC = re.compile(r"[@#!](?=\w)|:(?=[\w/+-])|www(?=\.)", re.IGNORECASE)


def escape(text: str) -> str:
    r"""Return text that Markdown shows as it is.

    >>> print(escape("a|b <i> eo_gap _x_ @team"))
    a\|b \<i\> eo_gap \_x\_ @&#8203;team
    """
    plain = escape_controls(text).strip()
    plain = plain if len(plain) <= _LONGEST else plain[:_LONGEST] + "…"

    def backslash(match: re.Match[str]) -> str:
        # A number and a stop only start a list at the start of a line.
        harmless = match[0] in ".)" and not plain[: match.start()].isdigit()
        return match[0] if harmless else f"\\{match[0]}"

    return _MAGIC.sub(r"\g<0>&#8203;", _SYNTAX.sub(backslash, plain))


def bullet_list(sentences: Sequence[str], *, marker: str = "-", most: int = _MOST_LINES) -> str:
    """Return escaped sentences as a list, cut short with a count of the rest."""
    lines = [f"{marker} {escape(sentence)}" for sentence in sentences[:most]]
    if len(sentences) > most:
        lines.append(f"\nreport.html has {len(sentences) - most:,} more.")
    return "\n".join(lines)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table of escaped text, its first column aligned left and the others right."""
    head, *body = ([escape(cell) for cell in row] for row in (headers, *rows))
    alignment = [":--", *["--:"] * (len(head) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, alignment, *body))


def code_block(command: str) -> str:
    """Return a line that can be copied as it is. With no break in it, it cannot end the block."""
    return f"~~~text\n{escape_controls(command).lstrip('~ ')}\n~~~"


def opening(advice: ShipAdvice) -> str:
    """Return whether to ship and why, who is affected, the cause and the next step."""
    facts = {**({"File to ship": advice.file} if advice.file else {}), **advice.facts()}
    blocks = [
        f"**{advice.action}.** {escape(advice.why)}",
        "\n".join(f"- **{label}:** {escape(words)}" for label, words in facts.items()),
        code_block(advice.command) if advice.command else "",
    ]
    return "\n\n".join(filter(None, blocks))
