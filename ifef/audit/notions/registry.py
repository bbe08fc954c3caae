"""The table of notions. A new one is a function and an entry here."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Literal

from ifef.audit.notions import auc, metric, multicalibration, probabilistic, ranges, sufficiency
from ifef.audit.notions.families import Family
from ifef.audit.notions.study import Rate, Study
from ifef.audit.notions.subgroup import subgroup_fairness
from ifef.audit.notions.value import NotionValue

FOUR_FIFTHS = 0.8
FOUR_FIFTHS_EPSILON = 0.2231
"""−ln 0.8."""
_ONE_ROW_IN_100 = 0.01
_ODDS: tuple[Rate, ...] = ("true_positive", "false_positive")


@dataclass(frozen=True)
class Spec:
    """How a notion is measured and read."""

    title: str
    meaning: str
    """One sentence for a report."""
    measure: Callable[[Study, Family], NotionValue]
    _: KW_ONLY
    family: str = "intersectional"
    """The subgroups that it is measured over unless others are asked for."""
    any_family: bool = True
    everyone: bool = False
    """Whether all rows count as one more subgroup."""
    needs: Literal["probabilities", "embeddings"] | None = None
    """A notion that needs embeddings needs probabilities too."""
    higher_is_worse: bool = True
    logarithmic: bool = False
    """Whether it is an ε, which has no ceiling. Every other notion lies between 0 and 1."""
    bounded: bool = False
    """Whether it has bounds that were checked by simulation."""
    default: bool = True
    limit: float | None = None
    """The customary line past which it deserves attention. None where another notion says it."""


_subgroup = partial(Spec, family="gerrymandering", bounded=True, limit=_ONE_ROW_IN_100)
_calibration = partial(
    Spec, family="gerrymandering", everyone=True, needs="probabilities", limit=_ONE_ROW_IN_100
)
_ratio = partial(Spec, higher_is_worse=False, bounded=True)
_epsilon = partial(Spec, logarithmic=True)
_auc = partial(Spec, needs="probabilities", higher_is_worse=False, default=False)

NOTIONS: dict[str, Spec] = {
    "subgroup_parity": _subgroup(
        "Selection-rate gap × group share",
        "The share of all rows whose prediction would have to change for one group to get a "
        "class at the overall rate.",
        partial(subgroup_fairness, rate="selection"),
    ),
    "subgroup_false_positive": _subgroup(
        "False-positive gap × group share",
        "How many more or fewer false positives a group has than the overall rate gives it, as a "
        "share of all rows.",
        partial(subgroup_fairness, rate="false_positive"),
    ),
    "subgroup_false_negative": _subgroup(
        "False-negative gap × group share",
        "How many more or fewer misses a group has than the overall rate gives it, as a share of "
        "all rows.",
        partial(subgroup_fairness, rate="true_positive"),
    ),
    "multiaccuracy": _calibration(
        "Multiaccuracy",
        "How far a group's summed probabilities of a class are from its true count, as a share "
        "of all rows.",
        multicalibration.multiaccuracy,
    ),
    "low_degree_multicalibration": _calibration(
        "Low-degree multicalibration",
        "Multiaccuracy with rows also weighted by their probabilities, which shows overconfidence.",
        multicalibration.low_degree_multicalibration,
        default=False,
    ),
    "smooth_multicalibration": _calibration(
        "Smooth multicalibration",
        "Multiaccuracy under the worst smooth weighting of rows by their probability, with no "
        "bins to choose.",
        multicalibration.smooth_multicalibration,
        default=False,
    ),
    "multicalibration": _calibration(
        "Multicalibration",
        "How far probabilities are from true counts within one group and one tenth of the "
        "probability scale, as a share of all rows.",
        multicalibration.multicalibration,
    ),
    "metric_fairness": Spec(
        "Approximate metric fairness",
        "The share of pairs of rows whose outputs differ clearly more than their embeddings do.",
        metric.metric_fairness,
        needs="embeddings",
        default=False,
    ),
    "metric_multifairness": Spec(
        "Metric multifairness",
        "How much more outputs differ than embeddings do, on average, between the worst two "
        "groups.",
        metric.metric_multifairness,
        needs="embeddings",
        default=False,
    ),
    "differential_fairness": _epsilon(
        "Differential fairness",
        "The log of how many times as often one group gets a class as another does.",
        ranges.differential_fairness,
        bounded=True,
    ),
    "soft_differential_fairness": _epsilon(
        "Soft differential fairness",
        "The log of how many times the mean probability of a class in one group is another's.",
        ranges.soft_differential_fairness,
        needs="probabilities",
        default=False,
    ),
    "bias_amplification": _epsilon(
        "Bias amplification",
        "How much the predictions' differential fairness exceeds that of the true labels.",
        ranges.bias_amplification,
        limit=FOUR_FIFTHS_EPSILON,
    ),
    "impact_epsilon": _epsilon(
        "Impact ratio of the labels",
        "The log of how many times as common a true class is in one group as in another; it "
        "describes the data, not the model.",
        partial(ranges.morina_epsilon, rates=("label",)),
        bounded=True,
    ),
    "elift_epsilon": _epsilon(
        "Elift of the labels",
        "The log of how many times more or less common a true class is in a group than overall; "
        "it describes the data, not the model.",
        ranges.elift,
    ),
    "parity_epsilon": _epsilon(
        "Statistical parity ε",
        "The log ratio between the groups that get a class most and least often.",
        partial(ranges.morina_epsilon, rates=("selection",)),
        bounded=True,
    ),
    "opportunity_epsilon": _epsilon(
        "Equal opportunity ε",
        "The log ratio between the groups in which a class is found most and least often.",
        partial(ranges.morina_epsilon, rates=("true_positive",)),
        bounded=True,
    ),
    "false_positive_epsilon": _epsilon(
        "False-positive parity ε",
        "The log ratio between the highest and the lowest false-positive rate of a class.",
        partial(ranges.morina_epsilon, rates=("false_positive",)),
        bounded=True,
    ),
    "equalised_odds_epsilon": _epsilon(
        "Equalised odds ε",
        "The larger of the log ratios for equal opportunity and for false positives.",
        partial(ranges.morina_epsilon, rates=_ODDS),
        bounded=True,
    ),
    "parity_ratio": _ratio(
        "Selection-rate ratio",
        "The lowest rate at which a group gets a class over the highest; the 80% rule asks for "
        "0.8.",
        partial(ranges.min_max_ratio, rates=("selection",)),
        limit=FOUR_FIFTHS,
    ),
    "opportunity_ratio": _ratio(
        "True-positive ratio",
        "The lowest recall of a class in any group over the highest.",
        partial(ranges.min_max_ratio, rates=("true_positive",)),
        limit=FOUR_FIFTHS,
    ),
    "equalised_odds_ratio": _ratio(
        "Equalised-odds ratio",
        "The smaller of the min/max ratios of true-positive and of false-positive rates.",
        partial(ranges.min_max_ratio, rates=_ODDS),
    ),
    "accuracy_ratio": _ratio(
        "Accuracy ratio",
        "The lowest accuracy of any group over the highest.",
        partial(ranges.min_max_ratio, rates=("accuracy",)),
        limit=FOUR_FIFTHS,
    ),
    "worst_group_accuracy": _ratio(
        "Worst-case accuracy",
        "The lowest accuracy of any group, with its classes pooled.",
        ranges.worst_accuracy,
    ),
    "worst_group_auc": _auc(
        "Worst-case AUC",
        "The lowest chance in any group, averaged over classes, that a row of a class outscores "
        "a row outside it.",
        partial(auc.worst_auc, by_class=False),
    ),
    "worst_cell_auc": _auc(
        "Worst-case AUC of a class",
        "The lowest chance, for any class in any group, that a row of the class outscores a row "
        "outside it.",
        partial(auc.worst_auc, by_class=True),
    ),
    "probabilistic_fairness": _epsilon(
        "Probabilistic fairness",
        "The log ratio between two groups' rates of a class that all but a small share of "
        "comparisons stay within.",
        probabilistic.probabilistic_fairness,
        any_family=False,
        default=False,
        limit=FOUR_FIFTHS_EPSILON,
    ),
    "sufficiency_gap": Spec(
        "Sufficiency gap",
        "How much, on average, the true rate of a class differs between groups at the same score.",
        sufficiency.sufficiency_gap,
        needs="probabilities",
    ),
}
