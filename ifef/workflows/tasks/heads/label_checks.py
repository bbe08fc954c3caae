"""Signs, in how its scores rank the images, that a multi-label model is being read wrongly."""

import json
import shlex

import numpy as np

from ifef.audit.notions.auc import auc_by_subgroup
from ifef.core.arrays import Floats, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.predictions import NO_PREDICTION, Predictions
from ifef.core.formatting import counted
from ifef.core.remarks import Remark
from ifef.data.images.duplicates import duplicate_warnings
from ifef.inference.autoconfig.sanity import FEWEST_IMAGES, Reordering
from ifef.stats.auc import auc_variance
from ifef.workflows.scoring import ModelOnDataset

NEAR_CHANCE = 0.6
"""The mean AUC that answers to a classifier's 60% of two even classes."""
_CLEAR_GAIN = 0.1
"""Labels that go together rank each other's images nearly as well as their own."""
_MOST_RIVALS, _MOST_ROWS = 200, 2000


def mean_auc(truth: Ints, scores: Floats) -> float:
    """Return the mean over the labels that have both kinds of image, or 0.5 if none has."""
    judged = _judged(truth)
    areas = [_areas(truth[:, at], scores[:, [at]])[0] for at in judged]
    # A label with one or two positives says little.
    weights = np.minimum(1 / _chance_variance(truth[:, judged]), 1000)
    return float(np.average(areas, weights=weights)) if areas else 0.5


def check_labels(subject: ModelOnDataset, truth: Ints, scores: Floats) -> None:
    """Stop where another order of the names fits far better, or where nothing fits."""
    path, options = subject.classifier.model.path, subject.options
    if not np.isfinite(scores).any():
        raise InputError(
            f"None of the scores of {path} is finite.",
            "Check --preprocess, and try the fp32 model.",
        )
    check_order(subject, truth, scores)
    insisted = options.preprocess is not None and options.classes is not None
    if (
        not insisted
        and len(truth) >= FEWEST_IMAGES
        and (area := mean_auc(truth, scores)) < NEAR_CHANCE
    ):
        raise InputError(
            f"{path} is near chance: the mean AUC of its labels is {area:.2f} on "
            f"{counted(len(truth), 'image')}, where guessing gives 0.50. The likely causes:",
            f"- The order of the labels, {subject.class_source}, is wrong: pass --classes.\n"
            f"- The recipe, {subject.classifier.recipe.name}, is wrong: pass --preprocess.\n"
            "- The model is untrained, or was trained for other kinds of image.\n"
            "To audit it as it is, pass both --classes and --preprocess.",
        )


def check_order(subject: ModelOnDataset, truth: Ints, scores: Floats) -> None:
    """Stop if some labels are ranked far better by each other's outputs than by their own."""
    names, judged = subject.classifier.classes, _judged(truth)[:_MOST_RIVALS]
    outputs = np.arange(len(names)) if len(names) <= _MOST_RIVALS else judged
    if not len(judged):
        return
    areas = np.array([_areas(truth[:, at], scores[:, outputs], _MOST_ROWS) for at in judged])
    own = np.searchsorted(outputs, judged)
    gains = areas - areas[np.arange(len(judged)), own][:, None]
    if gains.max() < _CLEAR_GAIN:
        return
    from scipy.optimize import linear_sum_assignment

    stays = own[:, None] == np.arange(len(outputs))
    _, best = linear_sum_assignment(gains + _CLEAR_GAIN * stays, maximize=True)
    moved = np.flatnonzero(best != own)
    errors = np.sqrt(_chance_variance(truth[:, judged[moved]], _MOST_ROWS))
    # The best of many outputs gains this much by luck alone.
    luck = np.sqrt(2 * np.log(len(outputs))) * errors
    if (gains[moved, best[moved]] - luck).sum() <= 4 * np.sqrt((errors**2).sum()):
        return
    moves = dict(zip(judged[moved].tolist(), outputs[best[moved]].tolist(), strict=True))
    order = Reordering(moves, 0, 0).apply(names)
    words = json.dumps(order) if any("," in name for name in order) else ",".join(order)
    found = (
        f"{names[judged[at]]} has an AUC of {areas[at, own[at]]:.2f}, and "
        f"{areas[at, best[at]]:.2f} with output {outputs[best[at]]}"
        for at in moved[np.argsort(-gains[moved, best[moved]])][:2]
    )
    raise InputError(
        f"The order of the labels, {subject.class_source}, does not fit "
        f"{subject.classifier.model.path}. {'; '.join(found)}.",
        f"Check it against the training code. The order that fits is:\n"
        f"  --classes {shlex.quote(words)}",
    )


def label_warnings(table: Predictions) -> list[str]:
    """Return what makes one label's figures misleading."""
    warnings = [
        *duplicate_warnings(np.asarray(table.digests), table.y_true, np.asarray(table.files))
    ]
    if unscored := int((table.y_pred == NO_PREDICTION).sum()):
        lead = f"The scores of {counted(unscored, 'image')} are not finite, and count as errors."
        warnings.append(Remark(lead, "The usual cause is an overflow in fp16."))
    return warnings


def _judged(truth: Ints) -> Ints:
    return np.flatnonzero((truth == 1).any(axis=0) & (truth == 0).any(axis=0))


def _chance_variance(truth: Ints, most: float = np.inf) -> Floats:
    return auc_variance(0.5, *(np.minimum((truth == x).sum(axis=0), most) for x in (1, 0)))


def _areas(truth: Ints, scores: Floats, most: int | None = None) -> Floats:
    """Return one label's AUC by each column of scores, on up to ``most`` images of either kind."""
    rng = np.random.default_rng(0)
    rows = np.concatenate([rng.permutation(np.flatnonzero(truth == x))[:most] for x in (0, 1)])
    columns = np.tile(np.arange(scores.shape[1]), len(rows))
    positive = np.repeat(truth[rows] == 1, scores.shape[1])
    return auc_by_subgroup(columns, np.nan_to_num(scores[rows]).ravel(), positive, scores.shape[1])
