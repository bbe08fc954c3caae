"""Asking a detector again, on bright photos made dark and on dark ones made bright."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ifef.audit.explanations.sampling import light
from ifef.core.arrays import Ints, Pixels
from ifef.core.errors import describe, require
from ifef.core.evidence.detections import Detections
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.measurements import EditPart, ExplanationLog, Measurements, Part
from ifef.core.parallel import available_cores, in_threads
from ifef.core.progress import track
from ifef.core.storage.cache import cache_key, open_cache
from ifef.data.attributes.image_stats import VIEW
from ifef.data.datasets import Dataset
from ifef.data.images import edits
from ifef.data.images.decode import UnreadableImageError
from ifef.inference.detection.detector import BOXES, Detector
from ifef.inference.detection.task import DetectionTask
from ifef.inference.scoring.pipeline import runner_key
from ifef.workflows.scoring import ModelOptions
from ifef.workflows.tasks.detection.photos import photo_reader

_EDITS = {"darken": (3, (0.5, 0.25, 0.125)), "matched": (6, (1.0,)), "brighten": (2, (2.0, 4.0))}
"""Each edit's photos, in units of ``--explain-samples``, and its doses."""
_NOTE = (
    "Saliency, SHAP and edits of the background explain one class score, so a detector has none."
)


def measure_darkening(
    task: DetectionTask,
    dataset: Dataset,
    evidence: Evidence,
    options: ModelOptions,
    *,
    per_cell: int,
) -> Measurements:
    """Edit a random sample of photos, and record what becomes of each of their objects."""
    require("--explain-samples", per_cell, per_cell >= 1, "at least 1")
    detector, detections = task.source, evidence.detections
    assert isinstance(detector, Detector)
    assert detections is not None
    photos, counted = detections.photos, detections.counted
    rng = np.random.default_rng(options.seed)
    filled = rng.permutation(np.unique(counted.photos))
    bright, dark = (filled[light(photos, level)[filled]] for level in ("high", "low"))
    pools = {"darken": bright, "matched": bright if len(dark) else dark, "brighten": dark}
    chosen = {name: pools[name][: share * per_cell] for name, (share, _) in _EDITS.items()}
    # Each matched photo takes the brightness of the photo of a random object in low light.
    brightness = np.maximum(photos.scores["brightness"], 1)
    targets = rng.choice(counted.photos[np.isin(counted.photos, dark)], len(chosen["matched"]))
    factors = np.ones(len(photos))
    factors[chosen["matched"]] = np.minimum(brightness[targets] / brightness[chosen["matched"]], 1)

    least = (
        max(VIEW, detector.recipe.least_side(detector.size)) if options.run.fast_decode else None
    )
    editor = _Editor(task, detector, detections, photo_reader(dataset, photos, at_least=least))
    sample = np.unique(np.concatenate(list(chosen.values())))
    log = ExplanationLog(per_cell=per_cell, seed=options.seed, n=len(sample), notes=[_NOTE])
    objects = [*vars(detections.objects).values(), task.mapping.of_outputs, factors, photos.digests]
    key = cache_key(
        "darkening",
        runner_key(detector),
        vars(task.rule),
        vars(log),
        least,
        *objects,
        *chosen.values(),
    )

    def work(photo: int) -> dict[str, Ints]:
        names = [name for name, own in chosen.items() if photo in own]
        try:
            return editor.ask(
                photo, names, factors[photo], np.random.default_rng([log.seed, photo])
            )
        except UnreadableImageError as error:
            log.problems[:] = [f"A sampled photo could not be explained. {describe(error)}"]
            return {}

    with open_cache(options.run.cache) as cache, track("Darkening photos", len(sample)) as advance:
        if stored := cache.get([key]).get(key):
            return Measurements.from_bytes(stored, source="The cached explanation")
        answers = {}
        done = in_threads(work, sample.tolist(), threads=available_cores())
        for photo, answer in zip(sample.tolist(), done, strict=True):
            answers[photo] = answer
            advance()
        parts: dict[str, Part | None] = {}
        for name, (_, doses) in _EDITS.items():
            # The table's rows are in the annotations' order, which need not be the photos'.
            if edited := [photo for photo, answer in answers.items() if name in answer]:
                rows = np.concatenate([np.flatnonzero(counted.photos == photo) for photo in edited])
                said = np.vstack([answers[photo][name] for photo in edited]).astype(np.int32)
                parts[name] = EditPart(rows, said, np.array(doses))
        measured = Measurements.of(log, parts)
        cache.put({} if log.problems else {key: measured.to_bytes()})
    return measured


@dataclass(frozen=True, eq=False)
class _Editor:
    task: DetectionTask
    detector: Detector
    detections: Detections
    read: Callable[[int], Pixels]

    def ask(
        self, photo: int, names: list[str], factor: float, rng: np.random.Generator
    ) -> dict[str, Ints]:
        """Return, for each edit, the class given to each of a photo's objects at each dose."""
        image, detector = self.read(photo), self.detector
        view, size = detector.resize(image), (image.shape[0], image.shape[1])
        top, left, height, width = detector.recipe.placement(size, detector.size)
        # The padding is no part of the photo, and stays as the model knows it.
        inside = np.s_[max(top, 0) : top + height, max(left, 0) : left + width]
        objects = self.detections.objects.on(np.array([photo]))
        apply: dict[str, Callable[[Pixels, float], Pixels]] = {
            "darken": partial(edits.darken, rng=rng),
            "matched": lambda pixels, _: edits.darken(pixels, factor, rng),
            "brighten": edits.brighten,
        }

        def given(name: str, dose: float) -> Ints:
            edited = view.copy()
            edited[inside] = apply[name](np.ascontiguousarray(view[inside]), dose)
            boxes = detector.on_photos(detector.outputs([edited])[BOXES], np.array([size]))
            return np.asarray(self.task.match(boxes, objects)[3][~objects.ignored])

        return {x: np.column_stack([given(x, dose) for dose in _EDITS[x][1]]) for x in names}
