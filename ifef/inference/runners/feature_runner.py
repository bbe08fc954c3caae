"""Running a model for its features alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from ifef.core.arrays import Floats
from ifef.core.evidence.options import RunOptions
from ifef.data.images.recipes import Recipe
from ifef.inference.graphs.extractor import FeatureExtractor
from ifef.inference.graphs.features import FEATURES
from ifef.inference.model.file import Model
from ifef.inference.runners.batching import batched, open_plain
from ifef.inference.runners.runner import Runner


@dataclass(frozen=True, eq=False, kw_only=True)
class FeatureRunner(Runner):
    """A model that keeps ``features``. It needs no class scores."""

    extractor: FeatureExtractor

    @classmethod
    def open(
        cls, model: Model, recipe: Recipe, extractor: FeatureExtractor, options: RunOptions
    ) -> "FeatureRunner":
        """Load as much of the model as the features need."""
        graph = extractor.expose(model.proto(), alone=True).SerializeToString()
        session = open_plain(model, recipe, provider=options.provider, graph=graph)
        runner = cls(model=model, session=session, recipe=recipe, extractor=extractor)
        return batched(runner, size=options.batch_size, graph=graph)

    @property
    def tensors(self) -> tuple[str, ...]:
        return (FEATURES,)

    @property
    def widths(self) -> dict[str, int]:
        return {"features": self.extractor.width}

    @property
    def key(self) -> object:
        return self.extractor

    def reduce(self, raw: Mapping[str, NDArray[Any]]) -> dict[str, Floats]:
        return {"features": raw[FEATURES]}
