"""The sentences that an audit's explanations support.

Every test that could become a finding joins one family under Holm's correction, so the chance of
any false explanation stays within 5%.
"""

from collections.abc import Iterator
from dataclasses import replace

from ifef.audit.explanations.result import (
    Counterfactual,
    Darkness,
    DoseCurve,
    DosePoint,
    Explanations,
    Saliency,
    Shap,
)
from ifef.audit.findings.finding import Finding
from ifef.core import formatting
from ifef.core.estimates import Estimate
from ifef.core.formatting import counted, percent, points
from ifef.stats.intervals import ALPHA, holm

_LEAST_EXCESS = 0.02
"""A difference of shares that is smaller than this is not worth a sentence, however sure."""
_MOST_AUTOMATIC = 0.1
"""A central box misses parts of objects. Past this share of it, nothing is claimed about
backgrounds, since an edit or a map would then seem to blame them for what lay on the object."""
_KIND = "explanation"

_Claim = tuple[str, Finding]
"""A topic, and a test with its uncorrected p-value. One that points the wrong way has no text."""


def explanation_findings(explanations: Explanations, *, noun: str = "photo") -> list[Finding]:
    """Return at most one finding a topic: the pooled one if it holds, else the surest class's."""
    claims = [claim for claim in _claims(explanations, noun) if claim[1].p_value is not None]
    corrected = holm([finding.p_value or 0.0 for _, finding in claims]).tolist()
    held: dict[str, list[Finding]] = {}
    for (topic, finding), p_value in zip(claims, corrected, strict=True):
        if finding.text and p_value <= ALPHA:
            held.setdefault(topic, []).append(replace(finding, p_value=p_value))
    if "darkness" in held:
        held.pop("darken", None)
    if "darken" in held and explanations.darkness:
        # A fixed dose may be far darker than any real photo, and would then pass for the cause.
        matched = formatting.gap(explanations.darkness.cost)
        caveat = f"Making bright photos only as dark as the real dark ones cost {matched}."
        held["darken"] = [replace(each, text=f"{each.text} {caveat}") for each in held["darken"]]
    return [
        min(found, key=lambda finding: (finding.class_ is not None, finding.p_value))
        for found in held.values()
    ]


def has_leads(explanations: Explanations) -> bool:
    """Whether the rest of a sample could give a finding on saliency or on SHAP values.

    Of the tests that end at a z of 3, over 99% point the right way after two fifths of the sample.
    """
    saliency, shap = explanations.saliency, explanations.shap
    excesses = [shap.rarest_excess] if shap and shap.rarest else []
    if saliency and knows_backgrounds(explanations):
        excesses += [each.background_excess for each in (saliency.overall, *saliency.by_class)]
    return bool(explanations.problems) or any(
        each.high is None or ((each.value or 0) > 0 and each.high >= _LEAST_EXCESS)
        for each in excesses
    )


def knows_backgrounds(explanations: Explanations) -> bool:
    """Whether enough of the sample has a box or a mask to tell object from background."""
    saliency = explanations.saliency
    return saliency is not None and (
        saliency.regions.get("automatic", 0) <= _MOST_AUTOMATIC * saliency.overall.n
    )


def _claims(explanations: Explanations, noun: str) -> Iterator[_Claim]:
    saliency, trusted = explanations.saliency, knows_backgrounds(explanations)
    if explanations.darkness:
        yield from _darkness(explanations.darkness, noun)
    for counterfactual in explanations.counterfactuals:
        if trusted or "background" not in counterfactual.edit:
            yield from _edit(counterfactual, noun)
    if saliency and trusted:
        yield from _attention(saliency)
    if explanations.shap:
        yield from _environment(explanations.shap)


def _darkness(darkness: Darkness, noun: str) -> Iterator[_Claim]:
    cost, share = darkness.cost, darkness.explained
    trial = f"{counted(darkness.n, f'bright {noun}')} to match the dark ones"
    gap = f"the low-light gap of {points(darkness.gap.value)} points"
    claim = Finding(kind=_KIND, text="", group={"lighting": "low"}, n=darkness.n, effect=cost)
    hurts = partly = ""
    if cost.low is not None and cost.low > 0:
        hurts = f"Darkening {trial} cost {formatting.gap(cost)}. {_apportion(share, gap)}"
    if share.high is not None and share.high < 1:
        partly = (
            f"Darkness alone accounts for at most {max(share.high, 0):.0%} of {gap}: darkening "
            f"{trial} cost {formatting.gap(cost)}. The dark photos differ in more than brightness."
        )
    yield "darkness", replace(claim, text=hurts, p_value=darkness.cost_p_value)
    yield "darkness", replace(claim, text=partly, p_value=darkness.remainder_p_value)


def _apportion(share: Estimate, gap: str) -> str:
    if share.value is None or share.low is None or share.high is None:
        return "The real dark photos show no clear gap to set that against."
    if share.low > 1:
        return f"That exceeds {gap}, so the edit is harder on this model than real darkness is."
    if share.high > 1:
        return f"So darkness alone may account for anything from {share.low:.0%} to all of {gap}."
    extent = f"{share.value:.0%} ({share.low:.0%} to {share.high:.0%})"
    return f"So darkness alone accounts for about {extent} of {gap}."


def _edit(counterfactual: Counterfactual, noun: str) -> Iterator[_Claim]:
    edit = counterfactual.edit
    topic = "background" if "background" in edit else edit
    for point in counterfactual.overall.points[1:]:
        yield topic, _dose(edit, counterfactual.overall, point, noun)
    for curve in counterfactual.by_class:
        yield topic, _dose(edit, curve, curve.points[-1], noun)


def _dose(edit: str, curve: DoseCurve, point: DosePoint, noun: str) -> Finding:
    change = point.change
    loss = Estimate(*(None if x is None else -x for x in (change.value, change.high, change.low)))
    kind = {"darken": "bright ", "brighten": "dark "}.get(edit, "") + noun
    photos = counted(curve.n, kind) + ("" if curve.class_ is None else f" of {curve.class_}")
    text = ""
    if edit == "brighten":
        if point.fixed > point.broken:
            text = f"Brightening {photos} ({point.label}) won back {formatting.gap(change)}."
    elif point.broken > point.fixed:
        text = {
            "darken": f"Darkening {photos} to {point.dose:.0%} of their brightness",
            "blur_background": f"Blurring the background of {photos}, with the object untouched,",
            "replace_background": f"Giving {photos} the background of another class",
        }[edit] + f" cost {formatting.gap(loss)}."
    return Finding(
        kind=_KIND,
        text=text,
        class_=curve.class_,
        n=curve.n,
        effect=change if edit == "brighten" else loss,
        p_value=point.p_value,
    )


def _attention(saliency: Saliency) -> Iterator[_Claim]:
    for each in (saliency.overall, *saliency.by_class):
        text = ""
        if (each.background_excess.value or 0) >= _LEAST_EXCESS:
            share = each.on_background.saliency
            text = (
                f"Saliency favours the background{f' for {each.class_}' if each.class_ else ''}: "
                f"it takes {percent(share.value)} ({percent(share.low)} to {percent(share.high)}) "
                f"on {percent(each.on_background.area.value)} of the area."
            )
        claim = Finding(kind=_KIND, text=text, class_=each.class_, n=each.n, p_value=each.p_value)
        yield "attention", claim


def _environment(shap: Shap) -> Iterator[_Claim]:
    if shap.rarest and shap.commonest:
        text = ""
        if (shap.rarest_excess.value or 0) >= _LEAST_EXCESS:
            text = (
                "Predictions in the rarest cells rest more on features that follow light and "
                f"clutter: {percent(shap.rarest.share.value)} of their SHAP magnitude against "
                f"{percent(shap.commonest.share.value)} in the commonest, a difference of "
                f"{formatting.gap(shap.rarest_excess)}."
            )
        claim = Finding(kind=_KIND, text=text, n=shap.rarest.n, p_value=shap.rarest_p_value)
        yield "environment", claim
