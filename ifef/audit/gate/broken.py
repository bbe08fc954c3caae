"""Audits that can show no gap for a reason other than an even model. None of them may pass."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.special import bdtr

from ifef.audit.cells.counts import FEW_IMAGES, CellCounts
from ifef.audit.cells.groups import plain_name
from ifef.audit.cells.views import COMMON, View, count_views, view_names
from ifef.audit.gate.metrics import METRICS
from ifef.audit.gate.policy import Rule
from ifef.core.evidence.columns import MISSING
from ifef.core.evidence.evidence import Evidence
from ifef.core.formatting import percent
from ifef.core.remarks import Remark, lead_of
from ifef.stats.intervals import ratio

MOST_SKIPPED = 0.02
"""Files are seldom lost at random, and a larger share could hide a gap of a few points."""
MOST_SKIPPED_OF_A_KIND = 0.2
"""The same for one class or group."""
_FEW = 5
"""Fewer rows than this say nothing of a group, whether they were lost or are all that it has."""
_ABOVE_GUESSING = 0.05
_BY_LUCK, _WHOLLY_BY_LUCK = 0.001, 0.02
"""A class is tied to a group if luck would put some class nearly, or wholly, in one less often."""

_MEND_SKIPPED = "Mend or remove the skipped files or rows, and audit again."
_CHECK_THE_READING = "Check the labels, the class order and the preprocessing."
_SETTLE_DOUBTS = (
    "Say how the model is to be read, with --preprocess and --classes, and audit again."
)


def why_broken(evidence: Evidence, counts: CellCounts, rules: Sequence[Rule]) -> Remark | None:
    """Say why an audit cannot pass. The lead is the reason, and the detail is the remedy.

    Only rules that compare groups need classes that the groups share and the model knows.
    """
    if evidence.doubts:
        return Remark(lead_of(evidence.doubts[0]), _SETTLE_DOUBTS)
    known_classes = 1 if counts.detects else len(evidence.predictions.classes)
    found = _skipped(evidence, counts) or _guessing(counts, known_classes)
    if any(rule.view == "all" and rule.metric == "condition_gap" for rule in rules):
        found = found or _lone_level(counts)
    if any(METRICS[rule.metric].by_group for rule in rules):
        found = found or _tied(counts) or _guessed_class(counts)
    return found


def _lone_level(counts: CellCounts) -> Remark | None:
    for name, levels in zip(counts.groups.attributes, counts.groups.levels, strict=True):
        if len(levels) == 1:
            return Remark(
                f"In every row, {name} is {levels[0]}, so there is nothing to compare it with.",
                f"Add rows with another {name}, or leave it out of --by.",
            )
    return None


def _skipped(evidence: Evidence, counts: CellCounts) -> Remark | None:
    lost, kept = len(evidence.skipped), len(evidence.predictions)
    if lost > MOST_SKIPPED * (lost + kept):
        return Remark(
            f"{lost:,} of {lost + kept:,} files or rows were skipped, and more than "
            f"{MOST_SKIPPED:.0%} blocks a pass.",
            _MEND_SKIPPED,
        )
    if not lost:
        return None
    held = dict(zip(counts.classes, counts.n.sum(axis=1).tolist(), strict=True))
    by_class = Counter(each.class_ for each in evidence.skipped if each.class_)
    losses = [(f"of {name}", count, held.get(name, 0), 1) for name, count in by_class.items()]
    for view in count_views(counts.unexempted(), [v for v in view_names(evidence.by) if v]):
        names = view.groups.attributes
        sizes = zip(view.group_names, view.n.sum(axis=0).tolist(), strict=True)
        rows = {tuple(group.values()): size for group, size in sizes}
        levels = [
            tuple(each.attributes.get(name, MISSING) for name in names) for each in evidence.skipped
        ]
        for group, count in Counter(levels).items():
            if MISSING not in group:
                place = plain_name(None, dict(zip(names, group, strict=True)))
                # A lone row with a level of its own is more likely a table's line of totals.
                losses.append((place, count, rows.get(group, 0), 2 if len(names) == 1 else _FEW))
        column = {group: g for g, group in enumerate(rows)}
        cells = Counter(zip((each.class_ for each in evidence.skipped), levels, strict=True))
        for (name, group), count in cells.items():
            if count >= _FEW and name in held and group in column and MISSING not in group:
                place = f"of {plain_name(name, view.group_names[column[group]])}"
                left = int(view.n[counts.classes.index(name), column[group]])
                losses.append((place, count, left, _FEW))
    for place, count, left, fewest in sorted(losses, key=lambda loss: -loss[1]):
        if count >= (_FEW if left else fewest) and count > MOST_SKIPPED_OF_A_KIND * (count + left):
            return Remark(
                f"{count:,} of the {count + left:,} files or rows {place} were skipped, and more "
                f"than {MOST_SKIPPED_OF_A_KIND:.0%} of a class or group blocks a pass.",
                _MEND_SKIPPED,
            )
    return None


def _guessing(counts: CellCounts, known_classes: int) -> Remark | None:
    """A model that ignores its input is equally good everywhere."""
    rows, sizes = int(counts.n.sum()), counts.n.sum(axis=1)
    if counts.unscored.sum() == rows:
        return Remark(
            f"None of the {rows:,} rows has a prediction.", "Check that the scores are finite."
        )
    if not counts.hits.any():
        what = "objects is found" if counts.detects else "predictions is right"
        return Remark(f"None of the {rows:,} {what}.", _CHECK_THE_READING)
    if len(sizes) < 2 and known_classes < 2:
        return None
    balanced = float(np.mean(counts.hits.sum(axis=1) / sizes))
    # A guesser that names each class as often as this model does gets that share of it right.
    # With one class in the data that share is its accuracy, so the guesser picks evenly.
    given = counts.predicted.sum(axis=1) / rows if len(sizes) > 1 else np.ones(1) / known_classes
    chance, margin = float(given.mean()), min(_ABOVE_GUESSING, float(given.mean()) / 2)
    if rows >= FEW_IMAGES:
        luck = np.sqrt(np.sum(given * (1 - given) / sizes) * counts.clustering.overall())
        margin = min(max(margin, 3 * luck / len(sizes)), (1 - chance) / 2)
    if balanced > chance + margin:
        return None
    return Remark(
        f"The model is not shown to be better than guessing: the mean accuracy of its classes is "
        f"{percent(balanced)}, and guessing gives {percent(chance)}.",
        _CHECK_THE_READING,
    )


def _guessed_class(counts: CellCounts) -> Remark | None:
    """A class that is never recognised, as when two names are swapped, shows no gap either."""
    n, hits, given = (part.sum(axis=1) for part in (counts.n, counts.hits, counts.predicted))
    common = counts.judged.any(axis=1) & (n >= max(FEW_IMAGES, COMMON * n.sum()))
    blind = np.flatnonzero(common & (hits / n <= ratio(given - hits, n.sum() - n, otherwise=0)))
    if not len(blind):
        return None
    k = int(blind[n[blind].argmax()])
    return Remark(
        f"For {plain_name(counts.classes[k], {})} the model is no better than guessing: "
        f"{hits[k]:,} of {n[k]:,} are {counts.hit}.",
        f"{_CHECK_THE_READING} Exempt the class in a policy if the model need not know it.",
    )


def _tied(counts: CellCounts) -> Remark | None:
    singles = count_views(counts, [(name,) for name in counts.groups.attributes])
    return next(filter(None, map(_tied_class, singles)), None)


def _tied_class(view: View) -> Remark | None:
    """Find a class that lies in one level of an attribute, though the other classes do not."""
    known = view.judged & (np.array(view.groups.levels[0]) != MISSING)
    n = view.n * known
    size, others = n.sum(axis=1), (n.sum(axis=0) - n) * known
    outside, home = size - n.max(axis=1), n.argmax(axis=1)
    elsewhere = 1 - ratio(others[np.arange(len(n)), home], others.sum(axis=1), otherwise=1)
    rarely = np.where(outside, _BY_LUCK, _WHOLLY_BY_LUCK) / len(n)
    tied = (outside < _FEW) & (bdtr(outside, size, elsewhere) < rarely)
    # A handful outside is a fair sample of a small class, and no sample of a large one.
    tied &= outside <= size * elsewhere / 10
    # A common class with no row outside needs no test.
    tied |= (outside == 0) & (elsewhere > 0) & (size >= max(_FEW, COMMON * size.sum()))
    if not tied.any():
        return None
    # The least accurate of them is the one that could hide most.
    k = int(np.where(tied, ratio(view.hits.sum(axis=1), view.n.sum(axis=1)), np.inf).argmin())
    name = plain_name(view.classes[k], {})
    return Remark(
        f"{size[k] - outside[k]:,} of the {size[k]:,} rows of {name} lie "
        f"{plain_name(None, view.group_names[home[k]])}, so the class and the group cannot be "
        "told apart.",
        f"Add rows of {name} from the other groups, or exempt those that cannot occur in a policy.",
    )
