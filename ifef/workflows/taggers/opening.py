"""Opening the taggers that ``--attribute`` names."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from ifef.core.arrays import Pixels
from ifef.core.errors import InputError, cause_of
from ifef.core.evidence.columns import level_names
from ifef.core.evidence.conditions import TaggerSpec
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.options import RunOptions
from ifef.core.formatting import counted, listing
from ifef.data.attributes.measure import DEFAULT_BY, AttributeSettings
from ifef.data.classes.lists import read_classes
from ifef.data.images.presets import load_recipe
from ifef.inference.autoconfig.vendors import declared_names, declared_recipe
from ifef.inference.model.file import load_model
from ifef.inference.runners.classifier import open_classifier, reopen_classifier, unscaled
from ifef.inference.runners.tagger import Tagger

Attributes: TypeAlias = Mapping[str, Callable[[Pixels], float] | str | Path | float]
"""By name, a function or a tagger's file. ``NAME.SETTING`` holds a setting of that tagger."""

SETTINGS = ("classes", "preprocess", "output", "unsure_below")
_UNSURE_BELOW = 0.7


def with_attributes(
    settings: AttributeSettings, attributes: Attributes | None, run: RunOptions
) -> AttributeSettings:
    """Add the user's own functions and taggers to the built-in attributes."""
    functions: dict[str, Any] = {}
    taggers: dict[str, dict[str, Any]] = {}
    for key, value in (attributes or {}).items():
        name, _, setting = key.rpartition(".")
        if name and setting.replace("-", "_") in SETTINGS:
            taggers.setdefault(name, {})[setting.replace("-", "_")] = value
        elif not isinstance(value, str | Path):
            functions[key] = value
        elif name in (attributes or {}) or set(key) & set(",:"):
            raise InputError(
                f"--attribute {key} is neither a setting nor a name that --by could take.",
                f"A name has no comma or colon, and the settings are {listing(SETTINGS)}.",
            )
        else:
            taggers.setdefault(key, {})["path"] = value
    for name, given in taggers.items():
        if "path" not in given:
            raise InputError(
                f"--attribute sets {name}.{next(iter(given))}, but names no tagger {name}.",
                f"Add --attribute {name}=tagger.onnx.",
            )
    opened = {name: _open(name, _here(run), **given) for name, given in taggers.items()}
    run_there = {name: replace(each, options=run) for name, each in opened.items()}
    return replace(settings, functions=functions, taggers=run_there)


def default_by(settings: AttributeSettings) -> tuple[str, ...]:
    """Return the attributes of an audit with no ``--by``, which a tagger's are among."""
    return (*DEFAULT_BY, *settings.taggers)


def reopen_taggers(evidence: Evidence, run: RunOptions) -> dict[str, Tagger]:
    """Open the taggers that formed an audit's groups, to group other images alike."""
    taggers = {}
    for record in (each.tagger for each in evidence.conditions.taggings):
        if record.name not in evidence.by:
            continue
        model = load_model(record.model) if Path(record.model).is_file() else None
        if model is None or model.sha256 != record.model_sha256:
            raise InputError(
                f"The audit took {record.name} from {record.model}, which has "
                f"{'changed' if model else 'gone'}.",
                "Put that tagger back, or run the audit again.",
            )
        taggers[record.name] = Tagger.of(record, reopen_classifier(model, record.spec, run), run)
    return taggers


def _here(run: RunOptions) -> RunOptions:
    """A cluster's head node only tries a tagger, and often has no GPU."""
    return run if run.ray in (None, "local") else replace(run, provider="cpu")


def _open(name: str, run: RunOptions, *, path: str | Path, **given: Any) -> Tagger:
    try:
        return _read(name, Path(path).expanduser(), run, **given)
    except InputError as error:
        # The remedies of a model's readers name the audited model's flags.
        raise InputError(
            f"The tagger for {name} cannot be used. {cause_of(error)}.",
            f"Give --attribute {name}=FILE an ONNX image classifier. Its settings are given "
            f"likewise: {listing(f'{name}.{each}' for each in SETTINGS)}.",
        ) from error


def _read(
    name: str,
    path: Path,
    run: RunOptions,
    *,
    classes: str | Path | None = None,
    preprocess: str | Path | None = None,
    output: str | None = None,
    unsure_below: str | float = _UNSURE_BELOW,
) -> Tagger:
    try:
        least = float(unsure_below)
    except ValueError:
        least = -1
    if not 0 <= least < 1:
        raise InputError(f"unsure_below is {unsure_below}, and must be from 0 to under 1.")
    model = load_model(path)
    recipe = load_recipe(preprocess) if preprocess else (declared_recipe(model) or [None])[0]
    takes_bytes = model.input.dtype == "uint8"
    classifier = open_classifier(
        model,
        provider=run.provider,
        batch_size=run.batch_size,
        recipe=unscaled(recipe) if recipe and takes_bytes else recipe,
        output=output,
    )
    names = read_classes(classes) if classes else classifier.output.keys
    if not names and (declared := declared_names(model)):
        names = declared.names
    if names and len(names) != classifier.output.count:
        raise InputError(
            f"{path} scores {counted(classifier.output.count, 'class', 'classes')}, but has the "
            f"names {listing(names)}."
        )
    # The empty name stands for the unsure, so that a class called "missing" is kept apart.
    named = level_names([*(names or classifier.classes), ""])[:-1]
    levels = tuple(dict.fromkeys(named))
    targets = classifier.targets.copy()
    targets[:] = list(map(levels.index, named))
    classifier = replace(classifier, classes=levels, targets=targets)
    stated = {"classes": names, "preprocess": recipe or takes_bytes}
    record = TaggerSpec(
        name=name,
        model=str(path.absolute()),
        model_sha256=model.sha256,
        spec=classifier.spec({}, None),
        unsure_below=least,
        assumed=tuple(setting for setting, known in stated.items() if not known),
    )
    return Tagger.of(record, classifier, run)
