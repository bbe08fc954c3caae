"""What every report opens with: whether to ship, who is affected, why, and what to do next."""

from dataclasses import dataclass

from ifef.audit.cells.values import Disparity

ACTIONS = {"pass": "Ship", "inconclusive": "Hold", "fail": "Do not ship"}
NO_CAUSE = "No cause is proven."


@dataclass(frozen=True, kw_only=True)
class ShipAdvice:
    """The first screen of a page, and the first lines of the terminal and of a summary."""

    verdict: str
    why: str
    disparity: Disparity | None
    """The weakness or the change behind the verdict, or else the surest one."""
    head: str | None = None
    """Of several heads or labels, the one that it is in."""
    gained: bool = False
    """Whether that is a change for the better."""
    cause: str | None = None
    cause_name: str | None = None
    """Its kind, in a few words."""
    next_step: str
    command: str | None = None
    """A whole command line that takes that step."""
    build: str | None = None
    """The variant that this is about."""
    file: str | None = None
    """The file to ship."""

    @property
    def action(self) -> str:
        return ACTIONS[self.verdict]

    def facts(self) -> dict[str, str]:
        """Return the labelled sentences that follow the action and its reason."""
        who = self.disparity and f"For {self.head}: " * bool(self.head) + self.disparity.sentence()
        said = {
            "Who gains" if self.gained else "Affected": who,
            "Cause": f"{self.cause_name}. {self.cause}" if self.cause_name else self.cause,
            "Next": self.next_step,
        }
        return {label: words for label, words in said.items() if words}
