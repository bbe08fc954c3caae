"""Fitting a head on all rows, and scoring each audited row with one that never saw it.

Everything that a head chooses, it chooses on folds within its own fitting rows. So the scores
are those of the whole procedure on new rows, and not of its luckiest setting.
"""

from dataclasses import dataclass, replace

import numpy as np

from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.errors import InputError
from ifef.core.progress import track
from ifef.core.storage.matrices import new_matrix
from ifef.data.datasets.splits import stratified_folds
from ifef.mitigation.refit.folds import join_relatives, near_copies
from ifef.mitigation.refit.head import KernelHead
from ifef.mitigation.refit.kernel import LANDMARKS, CellRegression, NystroemFeatures, in_pieces
from ifef.mitigation.refit.pressure import Choice, choose_pressure
from ifef.mitigation.refit.weights import HeldOut, merge_cells

FOLDS = 5
_MOST_CELLS = 4096
_OLD_SHARES = (0.25, 0.5, 0.75, 0.9)
_MIX_PRIOR_ROWS, _MOST_MIX = 20, 3.0


@dataclass(frozen=True, eq=False, kw_only=True)
class FittingRows:
    """N rows: the audit's first, and then any training photos."""

    features: Floats
    y_true: Ints
    groups: Ints
    relatives: Ints
    """Rows with the same number never judge each other."""
    classes: int
    before: Bools
    """For each of the audit's rows, whether the audited model was right."""
    old: Floats | None = None
    """Its probabilities for them, if the new model can use those too."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    """A head, and what was chosen for it."""

    head: KernelHead
    choice: Choice
    old_share: float
    """The audited model's part in each score."""
    flattered: bool
    """Whether training photos scored so much better than the audit's that they chose nothing."""


@dataclass(frozen=True, eq=False)
class CrossFit:
    """The head that was fitted on every row, and unseen scores for the audit's."""

    fit: Fit
    probabilities: Floats
    cells: Ints
    """(N,) each row's place in the fit's weights."""

    def sample_weights(self, count: int) -> Floats:
        """Return weights, with a mean of 1, that give the last rows the fit's mix of cells."""
        own, sizes = self.cells[-count:], np.bincount(self.cells)
        # Were the few rows of a cell to stand for all that the audit has, they would be memorised.
        prior = _MIX_PRIOR_ROWS * len(self.cells) / count
        growth = (sizes[own] + prior) / (np.bincount(own)[own] + _MIX_PRIOR_ROWS)
        weights = self.fit.choice.weights.flat[own] * growth
        return np.asarray(weights / weights.mean())


def cross_fit(rows: FittingRows, *, target: str | tuple[int, int], seed: int) -> CrossFit:
    """Fit for a ``target`` of ``choose_pressure``, which names a cell by its class and group."""
    with track("Fitting the head", FOLDS + 2) as advance:
        fitter = _Fitter(rows, target, seed)
        advance()
        probabilities = new_matrix(len(rows.before), rows.classes)
        folds = fitter.folds[: len(rows.before)]
        for fold in np.unique(folds).tolist():
            head = fitter.fit(without=fold).head
            for piece in in_pieces(np.flatnonzero(folds == fold)):
                old = None if rows.old is None else rows.old[piece]
                probabilities[piece] = head.probabilities(fitter.similarities[piece], old)
            advance()
        return CrossFit(fitter.fit(without=None), probabilities, fitter.cells)


class _Fitter:
    """Rows fall into folds. Each fold has two blocks: audited rows with their relatives, and the
    other training photos, which no fit that is judged has to leave out."""

    def __init__(self, rows: FittingRows, target: str | tuple[int, int], seed: int) -> None:
        rng, self.rows = np.random.default_rng(seed), rows
        groups = _largest_groups(rows, None if isinstance(target, str) else target[1])
        self.shape = (rows.classes, int(groups.max()) + 1)
        self.cells = rows.y_true.astype(np.int64) * self.shape[1] + groups[rows.groups]
        self.target = target if isinstance(target, str) else target[0] * self.shape[1]
        self.audited = np.arange(len(self.cells)) < len(rows.before)
        self.kernel = NystroemFeatures.fit(rows.features, LANDMARKS, rng)
        relatives = join_relatives([rows.relatives, near_copies(rows.features, self.kernel, rng)])
        strata = self.cells + ~self.audited * (self.cells.max() + 1)
        self.folds = stratified_folds(strata, seed=seed, folds=FOLDS, groups=relatives)
        if len(np.unique(self.folds[self.audited])) < 3:
            raise InputError(
                "Nearly all of the audit's photos are related, so none is left to judge a head.",
                "Audit photos from more clusters.",
            )
        self.blocks = self.folds + FOLDS * ~np.isin(relatives, relatives[self.audited])
        self.similarities = self.kernel(rows.features)
        self.regression = CellRegression(self.kernel, self.blocks, cells=int(np.prod(self.shape)))
        self.regression.add(self.similarities, self.cells, self.blocks)
        self.held = self._hold_out(rng)

    def _hold_out(self, rng: np.random.Generator) -> dict[tuple[int, int], HeldOut]:
        """Score rows of each fold (the key's second) by fits that also lack each other fold."""
        judged, most = np.zeros(len(self.cells), dtype=bool), HeldOut.most_rows(self.shape)
        for side in (self.audited, ~self.audited):
            judged[rng.permutation(np.flatnonzero(side))[:most]] = True
        held, folds = {}, np.unique(self.folds[judged]).tolist()
        for first, second in ((a, b) for a in range(FOLDS) for b in range(a, FOLDS)):
            layer = self.regression.solve({first, second, first + FOLDS, second + FOLDS})
            for other, fold in {(first, second), (second, first)}:
                if fold in folds:
                    rows = np.flatnonzero(judged & (self.folds == fold))
                    held[other, fold] = HeldOut.score(
                        self.similarities,
                        layer,
                        rows,
                        cells=self.cells,
                        fold=fold,
                        shape=self.shape,
                    )
        return held

    def fit(self, *, without: int | None) -> Fit:
        """Return the fit on all rows but one fold's audited block."""
        held = HeldOut.join(
            [
                part
                for (other, fold), part in sorted(self.held.items())
                if other == (fold if without is None else without)
            ]
        )
        held = held.take(self.blocks[held.rows] != without)
        base, shares = self._mix(self.blocks != without)
        own = held.take(self.audited[held.rows])
        flattered = _flattered(held, self.audited[held.rows], base)
        choice = self._choose(own if flattered else held, base)
        # The audited model may have learned the training photos, so its say is not tried on them.
        old_share, blended = _blend(own, self.rows.old, shares, base)
        if old_share:
            plain = choice if flattered or len(own.rows) == len(held.rows) else None
            plain, mixed = plain or self._choose(own, base), self._choose(blended, base)
            # Its scores do not tell the groups apart, so they dilute the weight of a weak cell.
            if plain.beats(mixed):
                old_share = 0.0
            else:
                choice, own = mixed, blended
        weights = choice.weights * own.calibrating_scale(choice.weights)
        layer = self.regression.solve(() if without is None else {without})
        kernel, bias = (merge_cells(part, (1 - old_share) * weights) for part in layer)
        old_weights = old_share * (shares * weights).sum(axis=1) if old_share else None
        head = KernelHead(self.kernel, kernel, bias, old_weights)
        return Fit(head=head, choice=choice, old_share=old_share, flattered=flattered)

    def _choose(self, held: HeldOut, base: Floats) -> Choice:
        audited = self.audited[held.rows]
        before = self.rows.before[held.rows[audited]]
        return choose_pressure(held, base, target=self.target, audited=audited, before=before)

    def _mix(self, fitted: Bools) -> tuple[Floats, Floats]:
        """Return weights that give the rows the audit's mix of cells, and P(group | class)."""
        sizes, audited = (
            np.bincount(self.cells[rows], minlength=np.prod(self.shape)).reshape(self.shape)
            for rows in (fitted, fitted & self.audited)
        )
        expected, prior = sizes * audited.sum() / sizes.sum(), _MIX_PRIOR_ROWS
        base = np.clip((audited + prior) / (expected + prior), 1 / _MOST_MIX, _MOST_MIX)
        # The audit says nothing of a class or a group that it lacks.
        known = audited.any(axis=0) & audited.any(axis=1, keepdims=True)
        return np.where(known, base, 1), (sizes + 1e-3) / (sizes + 1e-3).sum(axis=1, keepdims=True)


def _largest_groups(rows: FittingRows, first: int | None) -> Ints:
    """Renumber the groups by size, after ``first``. Past a limit, the smallest share a number."""
    sizes = np.bincount(rows.groups).astype(float)
    if first is not None:
        sizes[first] = np.inf
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    most = min(max(1, _MOST_CELLS // rows.classes), int(np.count_nonzero(sizes)))
    return np.asarray(np.minimum(ranks, most - 1))


def _blend(
    held: HeldOut, old: Floats | None, shares: Floats, base: Floats
) -> tuple[float, HeldOut]:
    """Mix the audited model's probabilities in, if that lowers the loss by more than its noise.

    A head that has few rows to learn from knows less than the one that it would replace.
    """
    if old is None:
        return 0.0, held
    theirs = old[held.rows, held.classes][..., None] * shares[held.classes].astype(np.float32)
    blends = [replace(held, scores=(1 - s) * held.scores + s * theirs) for s in _OLD_SHARES]
    plain, *losses = (
        each.losses(each.calibrating_scale(base) * each.class_scores(base))
        for each in (held, *blends)
    )
    best = int(np.mean(losses, axis=1).argmin())
    gains = plain - losses[best]
    helps = gains.mean() > gains.std() / np.sqrt(len(gains))
    return (_OLD_SHARES[best], blends[best]) if helps else (0.0, held)


def _flattered(held: HeldOut, audited: Bools, base: Floats) -> bool:
    """Whether training photos are provenly easier, as they are for features tuned on them."""
    if audited.all():
        return False
    correct = held.correct(base)
    expected = held.take(~audited).shrunken_accuracy(correct[~audited]).flat[held.cells[audited]]
    noise = correct.std() * np.sqrt(1 / audited.sum() + 1 / (~audited).sum())
    return bool(np.mean(expected - correct[audited]) > max(0.03, 2.5 * noise))
