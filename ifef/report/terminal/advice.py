"""The first and the last lines of every summary that decides."""

from rich.console import RenderableType

from ifef.report.terminal.parts import (
    VERDICT_STYLES,
    Block,
    Unwrapped,
    labelled,
    line,
    text,
    verdict,
)
from ifef.report.wording.advice import ShipAdvice


def opening(advice: ShipAdvice) -> Block:
    """Return whether to ship and why, who is affected, the cause and the next step."""
    action = text(advice.action.upper(), VERDICT_STYLES[advice.verdict])
    facts = ((text(f"{label}:", "bold"), words) for label, words in advice.facts().items())
    return [
        labelled([(line(action, " "), text(advice.why, "bold")), *facts]),
        Unwrapped("  ", text(advice.command, "bold")) if advice.command else None,
        Unwrapped("File to ship: ", text(advice.file, "bold")) if advice.file else None,
    ]


def closing(advice: ShipAdvice, judged_by: str) -> RenderableType:
    """Repeat the verdict, as the opening may have left the screen."""
    return line(verdict(advice.verdict), f"  {advice.action}. {judged_by}")
