"""Signs, in a model's own predictions, that it is being read wrongly."""

import math
from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Ints

FEWEST_IMAGES = 20
"""With fewer, a working model can look like chance."""

_ORDER_P = 1e-4
"""Small, because the order that is tested was itself picked from the data."""


@dataclass(frozen=True)
class Skill:
    """A model's accuracy, beside what its predictions would score on shuffled labels."""

    accuracy: float
    chance: float
    stray: tuple[int, float] = (0, 0.0)
    """Of the classes that have no images, the one predicted most, and its share of predictions."""

    @property
    def is_near_chance(self) -> bool:
        """Under 60% with 2 even classes, 30% with 5, and about 5% with very many."""
        kappa = (self.accuracy - self.chance) / (1 - self.chance)
        return kappa < 0.05 or (kappa < 0.2 and self.accuracy < 1.5 * self.chance)


def measure_skill(y_true: Ints, y_pred: Ints, classes: int) -> Skill:
    """Compare predictions with chance. A prediction below 0 is an error."""
    true = np.bincount(y_true, minlength=classes) / len(y_true)
    predicted = np.bincount(y_pred[y_pred >= 0], minlength=classes) / len(y_true)
    # Shuffling the labels of a single class changes nothing, so chance is then a blind guess.
    chance = float(true @ predicted) if true.max() < 1 else 1 / max(classes, 2)
    strays = predicted * (true == 0)
    stray = int(strays.argmax()), float(strays.max())
    return Skill(float(np.mean(y_true == y_pred)), chance, stray)


@dataclass(frozen=True)
class Reordering:
    """A class order that explains the predictions better than the assumed one."""

    moves: dict[int, int]
    """A class, and the class that the model calls its images."""
    gained: int
    """Images that become right."""
    lost: int
    """Images that were right, and become wrong."""

    @property
    def is_proven(self) -> bool:
        """Test the gain by signs. One image a class is discounted: it would fit any order."""
        gained = self.gained - len(self.moves)
        if gained <= self.lost:
            return False
        total = gained + self.lost
        # Chernoff's bound on the tail of a fair coin, which is exact where nothing is lost.
        surprise = sum(part * math.log(2 * part / total) for part in (gained, self.lost) if part)
        return surprise > -math.log(_ORDER_P)

    def apply(self, classes: tuple[str, ...]) -> tuple[str, ...]:
        """Return the names in the order that fits. Displaced names take the places left free."""
        order = list(classes)
        displaced = sorted(set(self.moves.values()) - set(self.moves))
        vacated = sorted(set(self.moves) - set(self.moves.values()))
        for name, place in (*self.moves.items(), *zip(displaced, vacated, strict=True)):
            order[place] = classes[name]
        return tuple(order)


def find_reordering(y_true: Ints, y_pred: Ints, classes: int) -> Reordering:
    """Find the classes that have changed places.

    One class that is mostly mistaken for another is a weakness to report, not a wrong order. So
    classes move only in rings or chains of two or more, where each fits its new place better and
    together they are then mostly right.
    """
    known = y_pred >= 0
    codes = y_true[known].astype(np.int64) * classes + y_pred[known]
    pairs, counts = np.unique(codes, return_counts=True)
    confusion = {
        divmod(pair, classes): n for pair, n in zip(pairs.tolist(), counts.tolist(), strict=True)
    }
    sizes = np.bincount(y_true, minlength=classes)
    place: dict[int, int] = {}
    taken: set[int] = set()
    for true, said in sorted(confusion, key=lambda pair: (-confusion[pair], pair[0] != pair[1])):
        if true not in place and said not in taken:
            place[true] = said
            taken.add(said)

    moves: dict[int, int] = {}
    gained = lost = 0
    for chain in _chains({true: said for true, said in place.items() if true != said}):
        new = [confusion[true, said] for true, said in chain.items()]
        old = [confusion.get((true, true), 0) for true in chain]
        if (
            len(chain) > 1
            and all(after > before for after, before in zip(new, old, strict=True))
            and sum(new) >= max(3 * sum(old), sizes[list(chain)].sum() / 2)
        ):
            moves |= chain
            gained, lost = gained + sum(new), lost + sum(old)
    return Reordering(moves, gained, lost)


def _chains(moves: dict[int, int]) -> list[dict[int, int]]:
    """Split a one-to-one mapping into its paths and its rings."""
    left, chains = dict(moves), []
    for start in (*sorted(set(moves) - set(moves.values())), *moves):
        chain = {}
        while start in left:
            chain[start] = left.pop(start)
            start = chain[start]
        if chain:
            chains.append(chain)
    return chains
