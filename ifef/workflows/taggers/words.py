"""Building a tagger from a few phrases."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ifef.core.errors import InputError
from ifef.core.evidence.columns import MISSING
from ifef.core.storage.files import replacing
from ifef.data.names import normalise_name
from ifef.inference.graphs.siglip import RECIPE, REPOSITORY, Siglip
from ifef.inference.model.metadata import ModelMetadata, stamp
from ifef.inference.runners.tagger import FROM_WORDS

EVERYDAY = (
    *("at night", "at dusk", "in bright sunlight", "under an overcast sky", "in a dim room"),
    *("under coloured lights", "under street lights", "with a flash", "as a silhouette"),
    *("in the dark", "in rain", "in snow", "in fog"),
    *("on a street", "on a motorway", "in a car park"),
    *("in a field", "in a forest", "in a garden", "in the mountains", "in a desert"),
    *("on a beach", "on the water", "under water", "in a living room", "in a kitchen"),
    *("in a bedroom", "in an office", "in a restaurant", "in a shop", "in a factory"),
    *("inside a vehicle", "in a crowded place", "from above", "from far away", "from very close"),
    *("through a window", "behind a fence", "against a plain background", "out of focus"),
    *("with motion blur", "with heavy grain", "at low resolution", "with too much exposure"),
    *("in black and white", "on old faded film", "of a screen", "of a drawing", "with text on it"),
)
"""Each ends "a photo taken". They name slices, and none says anything of a person."""
_TEMPLATES = ("{}", "a photo of {}", "a photo taken {}")
"""A phrase may be a noun or say where, so its vector is the mean of these."""
_MOST_PHRASES = 200


def build_tagger(
    phrases: Sequence[str], out: str | Path, *, weights: str | Path | None = None
) -> dict[str, list[str]]:
    """Write an ONNX classifier that gives a photo the level whose phrases fit it best.

    Each phrase is a level, or is ``LEVEL=PHRASE``, and a level may have several. ``weights`` is a
    folder with SigLIP's files, which are otherwise downloaded. Return each level's phrases.
    """
    levels, out = _levels(phrases), Path(out)
    if out.is_dir() or out.suffix.lower() != ".onnx":
        raise InputError(f"{out} is not the name of an ONNX file.", "Write --out tagger.onnx.")
    # Entered first, so that a folder that cannot be made is refused before the download.
    with replacing(out) as scratch:
        siglip = Siglip.open(None if weights is None else Path(weights))
        for phrase in (phrase for each in levels.values() for phrase in each):
            siglip.tokens(phrase)
        texts = [[t.format(p) for p in each for t in _TEMPLATES] for each in levels.values()]
        everyday = [f"a photo taken {each}" for each in EVERYDAY]
        vectors = siglip.embed([text for each in (*texts, everyday) for text in each])
        *parts, conditions = np.split(vectors, np.cumsum([len(each) for each in texts]))
        means = np.array([part.mean(axis=0) for part in parts])
        proto = siglip.classifier(means / np.linalg.norm(means, axis=1, keepdims=True), conditions)
        details = {"weights": str(weights or REPOSITORY), "phrases": levels, "conditions": EVERYDAY}
        stamp(
            proto,
            ModelMetadata(classes=tuple(levels), recipe=RECIPE, method=FROM_WORDS, details=details),
        )
        scratch.write_bytes(proto.SerializeToString())
    return levels


def _levels(phrases: Sequence[str]) -> dict[str, list[str]]:
    if len(phrases) > _MOST_PHRASES:
        raise InputError(f"There are {len(phrases):,} phrases.", f"Give at most {_MOST_PHRASES}.")
    levels: dict[str, list[str]] = {}
    level_of: dict[str, str] = {}
    for text in phrases:
        level, equals, phrase = (" ".join(part.split()) for part in text.partition("="))
        phrase = phrase if equals else level
        if not level or not phrase or normalise_name(level) == MISSING:
            raise InputError(
                f"{text!r} does not describe a level.",
                f'Write a phrase, or LEVEL=PHRASE: "night=at night". {MISSING!r} is taken.',
            )
        if level_of.setdefault(normalise_name(phrase), level) != level:
            raise InputError(f"Two levels have the phrase {phrase!r}.", "Give each its own.")
        levels.setdefault(level, []).append(phrase)
    if len(levels) < 2:
        raise InputError(
            "A tagger chooses among levels, so it needs at least two.",
            "Give each as a word of its own: ifef tagger indoors outdoors",
        )
    return levels
