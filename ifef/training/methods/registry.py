"""The table of training methods. It loads without Keras."""

from collections.abc import Iterable

from ifef.core.errors import unknown_name
from ifef.training.methods.adaptive.method import BWA_ADAPTIVE
from ifef.training.methods.method import Method
from ifef.training.methods.objectives.catalogue import OBJECTIVE_METHODS
from ifef.training.methods.paper import PAPER_METHODS
from ifef.training.network.backbones.catalogue import find_backbone
from ifef.training.settings import TrainSettings

METHODS = {method.name: method for method in (*PAPER_METHODS, BWA_ADAPTIVE, *OBJECTIVE_METHODS)}


def find_method(spec: str) -> Method:
    """Return the method that ``name`` or ``name:option=value:...`` stands for.

    >>> find_method("bwa:noise=0.05").options.noise
    0.05
    """
    name, *assignments = (part.strip() for part in spec.split(":"))
    if name.lower() not in METHODS:
        raise unknown_name("training method", name, METHODS)
    return METHODS[name.lower()].with_options(assignments)


def check_choices(methods: Iterable[Method], settings: TrainSettings) -> None:
    """Refuse, before any image is read, settings that the backbone or a method cannot take."""
    find_backbone(settings)
    for method in methods:
        method.cut(settings)
