"""The stages that edit photos and ask the model again.

Each answer costs a run of the model, so an edit starts with its strongest dose on half its images.
It goes on, a quarter at a time, while an effect may still be proven, and to milder doses if one is.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ifef.core.arrays import Ints, Pixels
from ifef.core.evidence.measurements import EditPart
from ifef.core.parallel import available_cores, in_threads
from ifef.data.images import edits
from ifef.data.images.decode import UnreadableImageError
from ifef.inference.saliency.targets import predict_views
from ifef.workflows.explain.images import AuditImages, MaskedImage
from ifef.workflows.explain.plan import Plan
from ifef.workflows.explain.stages import Stage

DOSES = {
    "darken": (0.5, 0.25, 0.125),
    "brighten": (2.0, 4.0),
    "blur_background": (0.02, 0.08),
    "replace_background": (1.0,),
    "matched": (1.0,),
}
_DONORS = 48
_LEAST_FIRST = 40
LOOKS = ((0.75, 0.5, 1.7), (1.0, 1.4, 2.0))
"""The share of its images that an edit goes on to, and the z that this takes overall or in a class.

A finding needs a McNemar's z of about 3, and 99% of those that reach it show 0.5 half-way.
"""
_CLEAR = 1.96
_LEAST_BACKGROUND = 0.1
"""A photo with less background than this has none to edit, or to lend."""


@dataclass(eq=False)
class Edit:
    """One kind of edit, and what the model has said of the edited images."""

    name: str
    rows: Ints
    apply: Callable[[MaskedImage, float], Pixels]
    audited: AuditImages
    said: dict[float, dict[int, int]] = field(default_factory=dict)
    """By dose, and then by row."""

    def first(self) -> Stage:
        # The matched darkening is an estimate to set beside the gap, and needs all its images.
        count = len(self.rows) if self.name == "matched" else (len(self.rows) + 1) // 2
        return self._stage(self.rows[: max(count, _LEAST_FIRST)].tolist(), DOSES[self.name][-1:])

    def more(self, share: float, least_overall: float, least_in_a_class: float) -> Stage:
        done = self.said[DOSES[self.name][-1]]
        overall, in_a_class = self._evidence()
        promising = overall >= least_overall or in_a_class >= least_in_a_class
        wanted = self.rows[: math.ceil(share * len(self.rows))].tolist() if promising else []
        return self._stage((row for row in wanted if row not in done), DOSES[self.name][-1:])

    def milder(self) -> Stage:
        *milder, strongest = DOSES[self.name]
        wanted = milder and self._evidence()[0] >= _CLEAR
        return self._stage(self.said[strongest] if wanted else (), milder)

    def _evidence(self) -> tuple[float, float]:
        """Return the strongest dose's z in the expected direction: overall, and in any class."""
        said, table = self.said[DOSES[self.name][-1]], self.audited.evidence.predictions
        rows = np.array(list(said), dtype=np.int64)
        lost = table.correct[rows] - 1.0 * (table.y_true[rows] == list(said.values()))
        lost *= -1 if self.name == "brighten" else 1
        net, flips = (np.bincount(table.y_true[rows], part) for part in (lost, lost**2))
        by_class = net / np.sqrt(np.maximum(flips, 1))
        if self.name == "blur_background" and (clutter := table.attributes.get("background")):
            # Blur may also help, where clutter is the trouble.
            won = -lost[clutter.has("complex")[rows]]
            by_class = np.append(by_class, won.sum() / np.sqrt(max(np.sum(won**2), 1)))
        return net.sum() / np.sqrt(max(flips.sum(), 1)), by_class.max(initial=0)

    def _stage(self, rows: Iterable[int], doses: Sequence[float]) -> Stage:
        answers = [self.said.setdefault(dose, {}) for dose in doses]

        def measure(images: Sequence[MaskedImage]) -> None:
            usable = [each for each in images if "background" not in self.name or _has_both(each)]
            if not usable:
                return
            views = np.stack([self.apply(each, dose) for dose in doses for each in usable])
            scores = predict_views(self.audited.subject.classifier, views)
            of_rows = np.tile([each.row for each in usable], len(doses))
            said = self.audited.evidence.decide(scores, of_rows)
            for by_row, classes in zip(answers, said.reshape(len(doses), -1).tolist(), strict=True):
                by_row.update(zip((each.row for each in usable), classes, strict=True))

        return Stage("A counterfactual", set(rows), measure)

    def part(self) -> EditPart | None:
        """Return the doses that were given, on the rows that got them all."""
        doses = [dose for dose in DOSES[self.name] if self.said.get(dose)]
        rows = [row for row in self.rows.tolist() if all(row in self.said[d] for d in doses)]
        said = np.array([[self.said[dose][row] for dose in doses] for row in rows], np.int32)
        return EditPart(np.array(rows), said, np.array(doses)) if said.size else None


def plan_edits(audited: AuditImages, plan: Plan) -> list[Edit]:
    """Return each edit with its rows."""
    labels = audited.evidence.predictions.y_true
    factors = dict(zip(plan.matched.tolist(), plan.matched_factors.tolist(), strict=True))
    backgrounds = _backgrounds(audited, plan)

    def darken(image: MaskedImage, factor: float) -> Pixels:
        return edits.darken(image.view, factor, plan.rng(image.row, 0))

    def replace(image: MaskedImage, _: float) -> Pixels:
        others = [view for label, view in backgrounds if label != labels[image.row]]
        chosen = others[plan.rng(image.row, 1).integers(len(others))]
        return edits.replace_background(image.view, image.mask, chosen)

    lenders = {label for label, _ in backgrounds}
    replaceable = np.array([bool(lenders - {label}) for label in labels[plan.half].tolist()])
    every: list[tuple[str, Ints, Callable[[MaskedImage, float], Pixels]]] = [
        ("darken", plan.bright, darken),
        ("matched", plan.matched, lambda each, _: darken(each, factors[each.row])),
        ("brighten", plan.dark, lambda each, gain: edits.brighten(each.view, gain)),
        ("blur_background", plan.half, lambda e, r: edits.blur_background(e.view, e.mask, r)),
        ("replace_background", plan.half[replaceable], replace),
    ]
    return [Edit(*each, audited) for each in every]


def _has_both(image: MaskedImage) -> bool:
    return bool(0 < image.mask.mean() <= 1 - _LEAST_BACKGROUND)


def _backgrounds(audited: AuditImages, plan: Plan) -> list[tuple[int, Pixels]]:
    """Return some photos with their objects painted out, and their classes.

    Bright ones come first, since a dark background would have to be amplified to fit others.
    """

    def lend(row: int) -> tuple[int, Pixels] | None:
        try:
            image = audited.masked(row)
        except UnreadableImageError:
            return None  # The main pass reads the same row, and reports it.
        if not _has_both(image):
            return None
        label = int(audited.evidence.predictions.y_true[row])
        return label, edits.remove_object(image.view, image.mask)

    rows = list(dict.fromkeys([*plan.bright.tolist(), *plan.sample.tolist()]))[:_DONORS]
    return [found for found in in_threads(lend, rows, threads=available_cores()) if found]
