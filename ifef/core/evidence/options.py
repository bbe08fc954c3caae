"""How an audit read and ran its model. The audit folder stores both records."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """What a model means: all that is needed to open it again without a guess."""

    classes: tuple[str, ...]
    targets: tuple[int, ...]
    """The class that each of the model's scores adds to."""
    labels: dict[str, int] = field(default_factory=dict)
    """The class that each of the dataset's labels stands for."""
    recipe: dict[str, Any]
    """As ``preprocess.json`` stores it."""
    output: str | None
    """As ``--output`` spells it."""
    feature_tensor: str | None


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """How to run a model over a dataset. Each field is the flag of its name."""

    provider: str = "auto"
    batch_size: int | None = None
    cache: bool = True
    fast_decode: bool = False
    ray: str | None = None
