"""A detector, or its results file, opened on annotated photos."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ifef.audit.report import Report
from ifef.core.errors import InputError
from ifef.core.evidence.evidence import Evidence, Picture, Skipped
from ifef.core.evidence.measurements import Measurements
from ifef.core.formatting import counted
from ifef.core.remarks import Remark
from ifef.data.datasets import Dataset
from ifef.data.sources.boxes.opening import losses
from ifef.data.sources.samples import misfit
from ifef.inference.detection.detector import Detector
from ifef.inference.detection.task import DetectionTask
from ifef.workflows.scoring import ModelOptions
from ifef.workflows.scoring.collecting import ScoredImages, score_images
from ifef.workflows.tasks.detection.checks import check_boxes, check_classes, photo_warnings
from ifef.workflows.tasks.detection.darkening import measure_darkening
from ifef.workflows.tasks.detection.pictures import draw_pictures
from ifef.workflows.tasks.subject import Tables


@dataclass(frozen=True, eq=False, kw_only=True)
class DetectorOnPhotos:
    """The ``Subject`` whose one table has a row an object, clustered by photo."""

    task: DetectionTask
    dataset: Dataset
    """The photos. Its ``boxes`` are as ``BoxStats.pack`` lays them out."""
    options: ModelOptions
    facts: Mapping[str, Any]
    """The fields of ``Run`` that say how the model was read."""
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    opening_s: float

    @property
    def runner(self) -> Detector | None:
        return self.task.source if isinstance(self.task.source, Detector) else None

    def score(self, by: Sequence[str]) -> ScoredImages:
        sources = (*self.options.sources(replace(self.dataset, boxes=None)), self.task.stats)
        scored = self._fitting(
            score_images(self.runner, self.dataset, self.options, by=by, sources=sources)
        )
        photos = scored.images.predictions
        detected, objects = self.task.boxes(scored.outputs, photos)
        if self.options.check_sanity:
            check_boxes(self.task, detected, objects)
        warnings, doubts = check_classes(self.task, detected, objects)
        images = replace(
            scored.images,
            warnings=(*scored.images.warnings, *self.warnings, *doubts, *warnings),
            doubts=(*scored.images.doubts, *doubts),
        )
        return replace(scored, images=images)

    def tables(self, scored: ScoredImages) -> Tables:
        images = scored.images
        table, detections = self.task.evaluate(scored.outputs, images.predictions)
        timings = {"open": self.opening_s, **images.run.timings_s}
        warning = Remark(
            f"The outputs are not finite for {counted(detections.unscored.sum(), 'photo')}.",
            "Their objects count as missed. The usual cause is an overflow in fp16.",
        )
        evidence = replace(
            images,
            predictions=table,
            detections=detections,
            cluster="file",
            run=replace(images.run, task="detection", timings_s=timings, **self.facts),
            notes=(*images.notes, *self.notes),
            warnings=(*images.warnings, *[warning] * bool(detections.unscored.any())),
        )
        return {"": evidence}

    def checked(self, tables: Tables) -> Tables:
        evidence = tables[""]
        if self.options.gated and evidence.doubts and isinstance(evidence.doubts[0], Remark):
            raise InputError(evidence.doubts[0].lead, evidence.doubts[0].detail)
        return {"": replace(evidence, warnings=(*evidence.warnings, *photo_warnings(evidence)))}

    def explain(self, evidence: Evidence, *, per_cell: int) -> Measurements | None:
        if self.runner is None:
            return None
        return measure_darkening(self.task, self.dataset, evidence, self.options, per_cell=per_cell)

    def pictures(self, evidence: Evidence, report: Report, *, overlays: bool) -> dict[int, Picture]:
        alarms = report.detection.false_alarm_photos if report.detection else ()
        rows = evidence.conditions.with_samples([each.row for each in report.examples])
        keys = [*(each.picture for each in alarms), *rows]
        return draw_pictures(self.dataset, evidence, keys)

    def classifier_of(self, evidence: Evidence) -> None:
        return None

    def _fitting(self, scored: ScoredImages) -> ScoredImages:
        """Skip the photos that have not their annotation's shape. Count lost ones by object."""
        images, annotations = scored.images, self.task.annotations
        photos, known = images.predictions, len(self.dataset.skipped)
        declared = annotations.sizes[annotations.places(photos.files)].tolist()
        sizes = zip(self.task.stats.sizes(photos.scores).tolist(), declared, strict=True)
        reasons = [misfit(own, size, "annotation") for own, size in sizes]
        lost = [*images.skipped[known:]]
        lost += [
            self.dataset.skipping(at, x) for at, x in zip(scored.rows, reasons, strict=True) if x
        ]
        keep = np.array([reason is None for reason in reasons])
        if not keep.any():
            raise InputError(
                f"No photo fits {annotations.source}. {lost[-1].file}: {lost[-1].reason}.",
                "Give each photo's real width and height, as it is when upright.",
            )
        skipped: list[Skipped] = [*self.dataset.skipped]
        for each, at in zip(lost, annotations.places([x.file for x in lost]), strict=True):
            skipped += losses(annotations.photos[at], each.reason, each.attributes)
        rows = slice(None) if keep.all() else keep
        return ScoredImages(
            {name: matrix[rows] for name, matrix in scored.outputs.items()},
            scored.rows[keep],
            replace(images, predictions=photos.take(keep), skipped=tuple(skipped)),
        )
