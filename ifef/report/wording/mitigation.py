"""Whether to ship what ``ifef mitigate`` made."""

import re
import shlex
from dataclasses import replace

from ifef.audit.cells.groups import plain_name
from ifef.audit.cells.values import Disparity, Tally
from ifef.core.estimates import Estimate
from ifef.core.formatting import percent
from ifef.mitigation.evaluation import Accuracy
from ifef.mitigation.refit.result import Refit
from ifef.mitigation.result import Mitigation
from ifef.report.wording.advice import ShipAdvice
from ifef.report.wording.comparison import cause_of_loss, disparity_of, is_gain, most_affected

_BEFORE = "with the audited model"
_AIM = {
    "better": "The post-processor meets its own aim on rows that it had not seen.",
    "worse": "The post-processor makes worse what it set out to mend.",
    "inconclusive": "The post-processor is not shown to mend what it set out to.",
}
_ENDS_IN_A_COMMAND = re.compile(r"(.*?): (ifef .*)", re.DOTALL)


def refit_advice(result: Refit) -> ShipAdvice:
    """Ship only a proven gain that harms nobody, in a model that passes the policy."""
    after = result.decision_after
    gain = {
        "better": "The new model is proven better",
        "mixed": "The new model is proven better for some and worse for others",
        "worse": "The new model is proven worse than the audited one",
        "unproven": "The new model is not proven better than the audited one",
    }[result.outcome]
    if result.outcome == "worse":
        verdict, why = "fail", f"{gain}."
    elif after.verdict == "fail":
        verdict, why = "fail", f"{gain}, and the policy fails it. {after.reason}"
    elif result.outcome != "better":
        verdict, why = "inconclusive", f"{gain}."
    elif after.verdict == "pass":
        verdict, why = "pass", f"{gain}, and passes the policy."
    else:
        verdict, why = "inconclusive", f"{gain}, but does not pass yet. {after.reason}"
    lost = result.losers[0] if result.losers else None
    changed = disparity_of(lost) if lost else most_affected(result.comparison)
    changed = changed and replace(changed, against=_BEFORE)
    step, command = split_command(result.next_steps[0])
    return ShipAdvice(
        verdict=verdict,
        why=why,
        disparity=changed,
        gained=is_gain(changed),
        cause=cause_of_loss(result.comparison, changed, "The new head weighs the groups anew."),
        next_step=step,
        command=command,
        file=result.files[0] if verdict == "pass" and result.files else None,
    )


def split_command(step: str) -> tuple[str, str | None]:
    """Part a step from the command line that it ends in, if any.

    >>> split_command("Confirm it: ifef gate out")
    ('Confirm it.', 'ifef gate out')
    """
    found = _ENDS_IN_A_COMMAND.fullmatch(step)
    return (f"{found[1]}.", found[2]) if found else (step, None)


def mitigation_advice(result: Mitigation) -> ShipAdvice:
    """A post-processor is held at best: no policy has judged its output."""
    effects = result.effects
    helps = any((each.change.low or 0.0) > 0 for each in effects.groups)
    only_costs = (effects.overall.change.high or 0.0) < 0 and not helps
    harmful = result.objective.outcome == "worse" or only_costs
    step, command = "Keep the audited model, or try another --method.", None
    if result.objective.outcome == "better" and not harmful:
        step = "Apply it to new data, and audit the result: no policy has judged it yet."
        if result.patch is not None and result.files:
            step = "Audit the patched model on new photos: no policy has judged it yet."
            command = f"ifef audit --model {shlex.quote(result.files[1])} --data NEW_PHOTOS --gate"
    moved = _most_moved(result)
    cost = " It costs accuracy, and no group is shown to gain any." * only_costs
    if lost := _surest_loser(result):
        rates = f"from {percent(lost.before.value)} to {percent(lost.after.value)} right"
        cost += f" It is proven worse for some: {plain_name(lost.class_, lost.group)} goes {rates}."
    return ShipAdvice(
        verdict="fail" if harmful else "inconclusive",
        why=f"{_AIM[result.objective.outcome]}{cost}",
        disparity=moved,
        gained=is_gain(moved),
        next_step=step,
        command=command,
    )


def _surest_loser(result: Mitigation) -> Accuracy | None:
    return min(result.effects.losers, key=lambda each: each.change.high or 0.0, default=None)


def _most_moved(result: Mitigation) -> Disparity | None:
    """Give both rates of the surest loss, else of all rows. A random rule has no whole counts."""
    each = _surest_loser(result) or result.effects.overall
    low, high = each.change.low or 0.0, each.change.high or 0.0
    if low * high <= 0 or result.randomised:
        return None
    own, other = (
        Tally(round((side.value or 0.0) * each.n), each.n) for side in (each.after, each.before)
    )
    gap = Estimate(abs(each.change.value or 0.0), *sorted((abs(low), abs(high))))
    return Disparity(
        class_=each.class_, group=each.group, own=own, other=other, against=_BEFORE, gap=gap
    )
