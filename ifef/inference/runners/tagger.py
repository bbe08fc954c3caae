"""A classifier as the source of an attribute."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ifef.core.arrays import Floats
from ifef.core.evidence.columns import MISSING, Categorical
from ifef.core.evidence.conditions import TaggerSpec
from ifef.core.evidence.options import RunOptions
from ifef.data.images.decode import Photo
from ifef.inference.model.file import load_model
from ifef.inference.runners.classifier import Classifier, reopen_classifier
from ifef.inference.runners.runner import Runner

FROM_WORDS = "siglip-phrases"
"""The ``method`` in the metadata of a tagger that was built from phrases."""
_LOOKS = 4
"""An image looks like the few everyday conditions that match it best."""


@dataclass(frozen=True, eq=False, kw_only=True)
class _Embedder(Runner):
    """A tagger from words, less its phrases: all such taggers share one run, and its cache."""

    output: str
    width: int

    @property
    def tensors(self) -> tuple[str, ...]:
        return (self.output,)

    @property
    def widths(self) -> dict[str, int]:
        return {"features": self.width}

    @property
    def key(self) -> object:
        return self.output

    def reduce(self, raw: Mapping[str, NDArray[Any]]) -> dict[str, Floats]:
        return {"features": raw[self.output]}


@dataclass(frozen=True, eq=False, kw_only=True)
class Tagger:
    """An ``AttributeSource``. The pipeline runs its ``runner`` in batches, beside the others."""

    record: TaggerSpec
    classifier: Classifier
    runner: Runner
    options: RunOptions
    vectors: tuple[Floats, Floats] | None = None
    """For a tagger from words, those of its levels and of the ``everyday`` conditions."""
    everyday: tuple[str, ...] = ()

    @classmethod
    def of(cls, record: TaggerSpec, classifier: Classifier, options: RunOptions) -> "Tagger":
        """Wrap an open classifier."""
        tagger = cls(record=record, classifier=classifier, runner=classifier, options=options)
        metadata = classifier.model.metadata
        from_words = metadata and metadata.method == FROM_WORDS and record.spec.output is None
        return _without_phrases(tagger) if from_words else tagger

    @property
    def attribute(self) -> str:
        return self.record.name

    @property
    def names(self) -> tuple[str, ...]:
        """The likeliest level, its probability, and the best everyday conditions."""
        looks = (f"look {place}" for place in range(min(_LOOKS, len(self.everyday))))
        return tuple(f"{self.attribute}={part}" for part in ("level", "probability", *looks))

    @property
    def key(self) -> object:
        return self.record

    def measure(self, photos: Sequence[Photo], boxes: Sequence[Floats | None]) -> Floats:
        return self.numbers(self.runner.outputs([self.runner.resize(p.pixels) for p in photos]))

    def numbers(self, outputs: Mapping[str, Floats]) -> Floats:
        """Return (n, len(names)) numbers, from what the runner kept of some images."""
        if self.vectors is None:
            scores = outputs["probabilities"]
            looks = np.zeros((len(scores), 0), dtype=np.intp)
        else:
            logits, cosines = (outputs["features"].astype(float) @ each for each in self.vectors)
            scores, looks = softmax(logits, axis=1), np.argsort(-cosines, axis=1)[:, :_LOOKS]
        merged = self.classifier.merge(scores)
        return np.column_stack([merged.argmax(axis=1), merged.max(axis=1), looks])

    def attributes(self, numbers: Mapping[str, Floats]) -> dict[str, Categorical]:
        levels, (best, probability) = self.classifier.classes, map(numbers.get, self.names[:2])
        sure = np.asarray(probability) >= self.record.unsure_below
        codes = np.where(sure, np.asarray(best), len(levels)).astype(np.int32)
        return {self.attribute: Categorical(codes, levels if sure.all() else (*levels, MISSING))}

    def __reduce__(self) -> tuple[Any, ...]:
        """Travel to a cluster's node as the model's files, and be opened again there."""
        model = self.classifier.model
        files = {
            file.relative_to(model.path.parent): file.read_bytes()
            for file in (model.path, *model.external_files)
        }
        return _received, (self.record, files, self.options)


def _received(record: TaggerSpec, files: Mapping[Path, bytes], options: RunOptions) -> Tagger:
    with TemporaryDirectory(prefix="ifef-tagger-", ignore_cleanup_errors=True) as folder:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        model = load_model(folder / next(iter(files)))
        return Tagger.of(record, reopen_classifier(model, record.spec, options), options)


def _without_phrases(tagger: Tagger) -> Tagger:
    from onnx import numpy_helper

    from ifef.inference.graphs.siglip import CONDITION_VECTORS, EMBEDDING, LEVEL_VECTORS

    model = tagger.classifier.model
    graph = model.proto().graph
    constants = {each.name: each for each in graph.initializer}
    phrases = [constants.pop(name, None) for name in (LEVEL_VECTORS, CONDITION_VECTORS)]
    # A quantised or converted copy keeps the metadata, and is run whole like any classifier.
    if model.metadata is None or any(not each or each.data_type != each.FLOAT for each in phrases):
        return tagger
    levels, conditions = (numpy_helper.to_array(each) for each in phrases if each)
    hasher = hashlib.sha256()
    for part in (*graph.node, *constants.values()):
        hasher.update(part.SerializeToString())
    parts = {each.name: getattr(tagger.classifier, each.name) for each in fields(Runner)}
    parts["model"] = replace(model, sha256=hasher.hexdigest())
    return replace(
        tagger,
        runner=_Embedder(**parts, output=EMBEDDING, width=len(levels)),
        vectors=(levels, conditions),
        everyday=tuple(model.metadata.details.get("conditions", ())),
    )
