"""The model behind an audit: running it again for embeddings, and patching it."""

import tempfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ifef.core.errors import InputError
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import Predictions, predicted_classes
from ifef.core.formatting import counted
from ifef.core.progress import log
from ifef.inference.classifier import open_classifier
from ifef.inference.graphs.features import FEATURES, pool_features
from ifef.inference.model.file import load_model
from ifef.inference.model.metadata import ModelMetadata, stamp
from ifef.mitigation.onnx_patch import patched_model
from ifef.mitigation.postprocessor import PostProcessor
from ifef.mitigation.problem import Patchable
from ifef.mitigation.result import Patch
from ifef.workflows.scoring import (
    ModelOnDataset,
    collect_evidence,
)
from ifef.workflows.scoring.reopening import reopen

_CHECKED_IMAGES = 32
_TOLERANCE = 0.01
"""In probability. float32 leaves about 1e-5, but a model in 8 or 16 bits may be fused otherwise."""


@dataclass(frozen=True, eq=False)
class AuditedModel:
    """An audit's model and photos, opened as the audit opened them. Either may have moved."""

    evidence: Evidence
    model: str | Path | None = None
    data: str | Path | None = None
    cache: bool = True
    provider: str | None = None

    @cached_property
    def subject(self) -> ModelOnDataset:
        """The model with its embeddings exposed, and the dataset."""
        run = self.evidence.run
        model, data = self.model or run.model, self.data or run.data
        if model is None or data is None or run.preprocess is None:
            raise InputError("the audit was made from a table, not from a model")
        if not Path(model).is_file():
            raise InputError(f"the model is not at {model}; give its path with --model")
        if "://" not in str(data) and not Path(data).exists():
            raise InputError(f"the photos are not at {data}; give their place with --data")
        if load_model(model).sha256 != run.model_sha256:
            raise InputError(f"{model} is not the model that was audited; give that with --model")
        subject = reopen(
            self.evidence, model, data, embeddings=True, cache=self.cache, provider=self.provider
        )
        if subject.classifier.classes != self.evidence.predictions.classes:
            raise InputError("the model's classes are no longer the audit's; audit it again")
        return subject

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
                f"The embeddings cannot be computed: {str(error).rstrip('.')}.",
                "Or audit again with --embeddings.",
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
        """Return the patched model, once it has matched the post-processor on some real photos.

        Raises InputError, with a phrase for its message, where there can be no such model.
        """
        assert isinstance(processor.correction, Patchable)
        classifier, dataset = self.subject.classifier, self.subject.dataset
        audited = set(
            () if self.evidence.predictions.files is None else self.evidence.predictions.files
        )
        rows = [row for row, file in enumerate(dataset.files) if file in audited]
        if not rows:
            raise InputError(f"none of the audit's photos is in {dataset.location}")
        images = [dataset.image(row) for row in rows[:: -(-len(rows) // _CHECKED_IMAGES)]]
        raw, features = classifier.run(
            classifier.tensor(images), [classifier.output.name, FEATURES]
        )
        probabilities = classifier.probabilities(raw)
        said = predicted_classes(probabilities)
        live = Predictions(
            classes=processor.classes,
            y_true=said,
            y_pred=said,
            probabilities=probabilities,
            embeddings=pool_features(features),
        )
        expected, usable = processor.outputs(live)

        proto = patched_model(classifier, processor.correction, feature_shape=features.shape)
        old = classifier.model.metadata or ModelMetadata()
        learned = () if fitted.digests is None else fitted.digests.tolist()
        metadata = ModelMetadata(
            classes=processor.classes,
            recipe=replace(classifier.recipe, size=classifier.size),
            method=" + ".join(filter(None, (old.method, processor.method))),
            seed=seed,
            versions=old.versions,
            training_digests=(*old.training_digests, *learned),
            details={"patched_from_sha256": classifier.model.sha256},
        )
        stamp(proto, metadata)
        if classifier.model.size_bytes > 2**31 - 2**26:
            raise InputError("it would not fit in one ONNX file")
        content = proto.SerializeToString()
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "model.onnx")
            path.write_bytes(content)
            patched = open_classifier(
                load_model(path), provider=classifier.provider, recipe=metadata.recipe
            )
            difference = float(np.abs(patched.predict(images) - expected)[usable].max(initial=0))
        if not (usable.any() and difference <= _TOLERANCE):
            raise InputError(
                f"its probabilities were up to {difference:.3g} from the post-processor's"
            )
        return content, Patch(images=int(usable.sum()), largest_difference=difference)
