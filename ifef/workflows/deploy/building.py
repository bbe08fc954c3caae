"""Turning each entry of ``--variants`` into a file and a running model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
from onnx import ModelProto

from ifef.core.arrays import Floats
from ifef.core.errors import InputError
from ifef.core.parallel import slices
from ifef.core.progress import track
from ifef.core.storage.files import write_file
from ifef.data.datasets import Dataset
from ifef.inference.builds.converting import converting, to_fp16
from ifef.inference.builds.int8 import Quantisation, moved_probability, to_int8
from ifef.inference.builds.quantiser import Feed
from ifef.inference.builds.variants import VariantSpec
from ifef.inference.detection.detector import BOXES, Detector
from ifef.inference.detection.drift import moved_scores
from ifef.inference.model.file import load_model
from ifef.inference.model.metadata import ModelMetadata, stamp
from ifef.inference.model.precision import stored_precision
from ifef.inference.runners.classifier import Classifier
from ifef.inference.runtime.providers import Session

Buildable: TypeAlias = Classifier | Detector


@dataclass(frozen=True, eq=False)
class Built:
    """A variant that is ready to run."""

    name: str
    precision: str
    runner: Buildable
    new_file: str | None = None
    """The name of the file that was made for it, if one was."""
    int8: Quantisation | None = None

    @property
    def classifier(self) -> Classifier:
        """The runner, for a caller that built a classifier."""
        assert isinstance(self.runner, Classifier)
        return self.runner

    def same_as(self, reference: "Built") -> bool:
        """Whether this is the reference under another name. The CPU computes a file as it is."""
        own, other = self.runner, reference.runner
        unchanged = (own.model.sha256, self.precision) == (other.model.sha256, reference.precision)
        return unchanged and own.provider in (other.provider, "cpu")


def new_file(spec: VariantSpec, model: Path) -> str | None:
    """Name the file that a variant needs made. TensorRT makes fp16 from the fp32 file itself."""
    if spec.precision in (None, "fp32") or (spec.provider, spec.precision) == ("tensorrt", "fp16"):
        return None
    form = "-tensorrt" if spec.provider == "tensorrt" else ""
    return f"{model.stem}.{spec.precision}{form}.onnx"


def check_variants(specs: Sequence[VariantSpec], model: Path) -> None:
    """Refuse, before any long work, a file that is no model or a build that cannot be made."""
    for file in (model, *(spec.file for spec in specs if spec.file)):
        load_model(file)
    precision = stored_precision(model)
    if precision != "fp32" and (wrong := [spec for spec in specs if spec.precision]):
        raise InputError(
            f"{model} is already {precision}, so {wrong[0].name} cannot be made from it.",
            f"Give --model the fp32 original, and list this file in --variants as "
            f"{wrong[0].provider}:{model}.",
        )


def build(
    spec: VariantSpec, reference: Buildable, *, calibration: Dataset | None, scratch: Path
) -> Built:
    """Make a variant's file in ``scratch``, where it needs one, and open it on its provider."""
    source = reference.model.path
    path, name, int8 = spec.file or source, new_file(spec, source), None
    if name is not None:
        path = scratch / name
        # cpu:fp16 and cuda:fp16 share one file.
        if not path.exists():
            with track(f"Building {spec.name}"), converting(source, str(spec.precision)):
                model, int8 = _convert(spec, reference, calibration)
            stamp(model, _inherited(reference, spec))
            write_file(path, model.SerializeToString())
    precision = spec.precision or stored_precision(path)
    if (path, spec.provider, spec.precision or "fp32") == (source, reference.provider, "fp32"):
        return Built(spec.name, precision, reference)
    runner = reference.with_model(path, provider=spec.provider, precision=precision)
    return Built(spec.name, precision, runner, name, int8)


def _convert(
    spec: VariantSpec, reference: Buildable, images: Dataset | None
) -> tuple[ModelProto, Quantisation | None]:
    if spec.precision == "fp16":
        return to_fp16(reference.model.proto()), None
    assert images is not None, "calibration images are chosen whenever an int8 build is asked for"
    rows = reference.model.input.batch or 1
    feeds = [
        reference.feed(reference.tensor([images.image(row) for row in range(len(images))[piece]]))
        for piece in slices(len(images), rows)
    ]

    def score(session: Session, sample: Sequence[Feed]) -> Floats:
        names, plain, parts = reference.tensors, replace(reference, batches=None), []
        for feed in sample:
            values = zip(names, session.run(feed, names), strict=True)
            parts.append(plain.reduce({name: plain.as_rows(name, x, rows) for name, x in values}))
        kept = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        if isinstance(reference, Detector):
            return kept[BOXES]
        if reference.heads:
            return np.hstack([kept[name] for name in reference.kept]) / len(reference.heads)
        if reference.output.independent:
            return 2 * kept["probabilities"] / reference.output.count
        return reference.merge(kept["probabilities"])

    drift = moved_scores if isinstance(reference, Detector) else moved_probability
    tensorrt = spec.provider == "tensorrt"
    return to_int8(reference.model.proto(), feeds, score, drift=drift, for_tensorrt=tensorrt)


def _inherited(reference: Buildable, spec: VariantSpec) -> ModelMetadata:
    """Record the recipe and the class order, so that the file can be audited with no flags."""
    metadata, names = reference.model.metadata or ModelMetadata(), tuple[str, ...]()
    if isinstance(reference, Classifier) and not (reference.heads or reference.output.independent):
        names = tuple(reference.classes[target] for target in reference.targets)
    return replace(
        metadata,
        # Outputs that a class map merges have no names of their own to record.
        classes=names if 0 < len(set(names)) == len(names) else metadata.classes,
        recipe=reference.recipe,
        details={
            **metadata.details,
            "precision": spec.precision,
            "built_from": reference.model.sha256,
        },
    )
