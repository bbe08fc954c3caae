"""The model behind an audit: running it again, and writing a new model from it."""

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ifef.core.arrays import Floats, Ints, Pixels
from ifef.core.errors import InputError
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import Predictions
from ifef.core.formatting import counted
from ifef.core.progress import log
from ifef.core.storage.files import write_file
from ifef.core.storage.folders import check_folder
from ifef.data.datasets import Dataset
from ifef.inference.model.file import load_model
from ifef.inference.model.metadata import ModelMetadata, stamp
from ifef.inference.runners.classifier import Classifier, open_classifier
from ifef.inference.runners.runner import Runner
from ifef.mitigation.onnx_patch import patched_model
from ifef.mitigation.postprocessor import PostProcessor
from ifef.mitigation.problem import Patchable
from ifef.mitigation.result import Patch
from ifef.workflows.audit_folder import load_evidence
from ifef.workflows.overwriting import refuse_overwriting_audit, same_place
from ifef.workflows.scoring import (
    ModelOnDataset,
    collect_evidence,
)
from ifef.workflows.scoring.reopening import reopen

if TYPE_CHECKING:
    from onnx import ModelProto

MODEL, PAGE, RESULT = "model.onnx", "report.html", "mitigation.json"
_CHECKED_IMAGES = 32
_TOLERANCE = 0.01
"""In probability. float32 leaves about 1e-5, but a model in 8 or 16 bits may be fused otherwise."""


def load_classifier_audit(folder: str | Path, head: str | None = None) -> Evidence:
    """Open an audit, or one head of it, whose rows each have one class."""
    evidence = load_evidence(folder, head=head)
    if evidence.detections is not None:
        raise InputError(
            f"{folder} is an audit of a detector, and ifef mitigate mends only classifiers.",
            "Retrain it with more photos of the weak cells, and check it with ifef compare.",
        )
    return evidence


@dataclass(frozen=True, eq=False)
class AuditedModel:
    """An audit's model and photos, opened as the audit opened them. Either may have moved."""

    evidence: Evidence
    model: str | Path | None = None
    data: str | Path | None = None
    cache: bool = True
    provider: str | None = None

    def open(self, data: Dataset | None = None, *, embeddings: bool = False) -> ModelOnDataset:
        """Return the model on the audit's dataset, or on another with the same labels."""
        run = self.evidence.run
        model, place = self.model or run.model, self.data or run.data
        assert model is not None and place is not None, "an audit of a table has no model"
        if not Path(model).is_file():
            raise InputError(f"The model is not at {model}.", "Give its path with --model.")
        if "://" not in str(place) and not Path(place).exists():
            raise InputError(f"The photos are not at {place}.", "Give their place with --data.")
        if load_model(model).sha256 != run.model_sha256:
            raise InputError(f"{model} is not the model that was audited.", "Give that as --model.")
        subject = reopen(
            self.evidence,
            model,
            place if data is None else data,
            embeddings=embeddings,
            cache=self.cache,
            provider=self.provider,
        )
        if subject.classifier.classes != self.evidence.predictions.classes:
            raise InputError("The model's classes are no longer the audit's.", "Audit it again.")
        return subject

    @cached_property
    def subject(self) -> ModelOnDataset:
        """The model with its embeddings exposed, and the dataset."""
        return self.open(embeddings=True)

    def with_embeddings(self) -> Predictions:
        """Return the audit's table, running the model again if it kept no embeddings."""
        table = self.evidence.predictions
        if table.embeddings is not None or self.evidence.run.model is None:
            return table
        log.info("The audit kept no embeddings, so the model runs again.")
        try:
            fresh = collect_evidence(self.subject, by=()).predictions
        except InputError as error:
            raise InputError(
                f"The embeddings cannot be computed. {error.cause}",
                f"{error.remedy} Or audit again with --embeddings.",
            ) from error
        assert table.digests is not None and fresh.digests is not None
        assert fresh.embeddings is not None
        row_of = {digest: row for row, digest in enumerate(fresh.digests.tolist())}
        rows = [row_of.get(digest) for digest in table.digests.tolist()]
        if gone := rows.count(None):
            raise InputError(
                f"{counted(gone, 'photo')} of the audit changed or left "
                f"{self.subject.dataset.location}.",
                "Audit again, with --embeddings.",
            )
        return replace(table, embeddings=fresh.embeddings[np.array(rows)])

    def patch(
        self, processor: PostProcessor, fitted: Predictions, seed: int
    ) -> tuple[bytes, Patch]:
        """Return the patched model. Raises InputError where there can be no such model."""
        assert isinstance(processor.correction, Patchable)
        classifier, dataset = self.subject.classifier, self.subject.dataset
        audited = set(np.asarray(self.evidence.predictions.files))
        rows = [row for row, file in enumerate(dataset.files) if file in audited]
        if not rows:
            raise InputError(f"None of the audit's photos is in {dataset.location}.")
        if classifier.model.size_bytes > 2**31 - 2**26:
            raise InputError("It would not fit in one ONNX file.")
        images = [dataset.image(row) for row in spread_rows(rows)]
        outputs = classifier.outputs([classifier.resize(image) for image in images])
        blank = np.zeros(len(images), dtype=np.int32)
        unscored = Predictions(classes=processor.classes, y_true=blank, y_pred=blank)
        expected, usable = processor.outputs(classifier.tables(outputs, unscored)[""])
        expected[~usable] = np.nan
        proto = patched_model(classifier, processor.correction)
        learned = np.asarray(fitted.digests)
        with tempfile.TemporaryDirectory(prefix="ifef-") as scratch:
            path = Path(scratch, MODEL)
            stamp_descent(proto, classifier, classifier, processor.method, learned, seed)
            _, patch = check_model(path, proto, classifier.provider, images, expected)
            return path.read_bytes(), patch


def spread_rows(rows: Sequence[int]) -> Sequence[int]:
    """Return the rows on which a new model is checked."""
    return rows[:: -(-len(rows) // _CHECKED_IMAGES)]


def stamp_descent(
    proto: "ModelProto", source: Runner, audited: Classifier, method: str, learned: Ints, seed: int
) -> None:
    """Record a new model's classes and recipe, and the photos that it or its source has learned."""
    old = source.model.metadata or ModelMetadata()
    metadata = ModelMetadata(
        classes=audited.classes,
        recipe=replace(source.recipe, size=source.size),
        method=" + ".join(filter(None, (old.method, method))),
        seed=seed,
        versions=old.versions,
        training_digests=(*old.training_digests, *learned.tolist()),
        details={"patched_from_sha256": source.model.sha256},
    )
    stamp(proto, metadata)


def check_model(
    path: Path, proto: "ModelProto", provider: str, images: Sequence[Pixels], expected: Floats
) -> tuple[Classifier, Patch]:
    """Save and open a new model. Raises InputError unless it gives the probabilities expected."""
    write_file(path, proto.SerializeToString())
    model = load_model(path)
    assert model.metadata is not None
    new = open_classifier(model, provider=provider, recipe=model.metadata.recipe)
    usable = np.isfinite(expected).all(axis=1)
    difference = float(np.abs(new.predict(images) - expected)[usable].max(initial=0))
    if not (usable.any() and difference <= _TOLERANCE):
        raise InputError(f"Its probabilities were up to {difference:.3g} from the fit's.")
    return new, Patch(images=int(usable.sum()), largest_difference=difference)


def check_out(out: Path, names: Sequence[str], *, inputs: Iterable[str | Path | None]) -> None:
    """Refuse a folder that holds an audit, or where the results would replace an input."""
    refuse_overwriting_audit(out)
    for each in filter(None, inputs):
        if any(same_place(each, out / name) for name in (MODEL, *names)):
            raise InputError(
                f"{each} is an input, which this would replace.", "Choose another --out."
            )
    check_folder(out, names)
