"""Signs that a model is being read wrongly, and what to tell the user about them."""

import json
import shlex
from dataclasses import replace

from ifef.core.errors import InputError
from ifef.core.formatting import counted, listing, percent
from ifef.core.remarks import Remark
from ifef.data.images.recipes import Recipe
from ifef.inference.autoconfig.class_order import Matching
from ifef.inference.autoconfig.normalisation import BetterFit
from ifef.inference.autoconfig.recipe_search import SearchResult, candidate_recipes
from ifef.inference.autoconfig.sanity import FEWEST_IMAGES, Reordering, Skill
from ifef.workflows.scoring.model_on_dataset import ModelOnDataset
from ifef.workflows.scoring.searching import search_and_check

_STRAY_SHARE = 0.2


def check_predictions(
    subject: ModelOnDataset, reordering: Reordering, skill: Skill, images: int
) -> tuple[str, ...]:
    """Stop if the predictions show that the model is being read wrongly. Else return warnings."""
    options = subject.options
    if options.check_sanity and reordering.is_proven:
        raise _wrong_order(subject, reordering, images)
    if not skill.is_near_chance:
        return _stray_warnings(subject, skill)
    finding = (
        f"{subject.classifier.model.path} is near chance: {percent(skill.accuracy)} of "
        f"{counted(images, 'image')} right, where guessing gives {percent(skill.chance)}."
    )
    insisted = options.preprocess is not None and options.classes is not None
    if insisted or not options.check_sanity or images < FEWEST_IMAGES:
        warning = Remark(finding, "Check the recipe, the class order and the labels.")
        return (warning, *_stray_warnings(subject, skill))
    raise _near_chance(subject, finding)


def _stray_warnings(subject: ModelOnDataset, skill: Skill) -> tuple[str, ...]:
    """Warn of a value beside the class scores, such as an age, that was taken for one of them."""
    code, share = skill.stray
    if share < _STRAY_SHARE or subject.options.class_map is not None:
        return ()
    return (
        Remark(
            f"{percent(share)} of the predictions are {subject.classifier.classes[code]}, which "
            "has no images.",
            "If that output is not a class, name the ones that are, as in --output "
            f"'{subject.classifier.output.name}[0:2]'.",
        ),
    )


def check_search(
    subject: ModelOnDataset, outcome: SearchResult, better: BetterFit | None
) -> tuple[str, ...]:
    """Return what a search left in doubt. Under a gate, or if nothing works, stop instead."""
    best, options = outcome.best, subject.options
    if better is not None and best.skill.is_near_chance and options.check_sanity:
        raise InputError(_no_preset_fits(better).lead, _no_preset_fits(better).detail)
    check_predictions(subject, best.reordering, best.skill, len(best.y_true))
    doubts = _ambiguities(outcome) if better is None else [_no_preset_fits(better)]
    if doubts and options.gated:
        raise InputError("A gate cannot rest on a guess.", "\n".join(doubts))
    return tuple(doubts)


def _ambiguities(outcome: SearchResult) -> list[Remark]:
    best, doubts = outcome.best, []
    sample = counted(len(best.y_true), "image")
    recipes = {each.recipe.name: each for each in reversed(outcome.rivals)}
    recipes.pop(best.recipe.name, None)
    if recipes:
        others = [f"{name} ({percent(each.accuracy)})" for name, each in reversed(recipes.items())]
        doubts.append(
            Remark(
                f"{sample} cannot tell the recipe {best.recipe.name} ({percent(best.accuracy)} "
                f"right) from {listing(others, most=4)}.",
                "Pass --preprocess with the recipe that the model was trained with.",
            )
        )
    if rival := next((each for each in outcome.rivals if each.matching is not best.matching), None):
        doubts.append(
            Remark(
                f"{sample} cannot tell whether the class order is to be {best.matching.source}, "
                f"or {rival.matching.source}.",
                "Pass --classes with the names in the order of the outputs.",
            )
        )
    return doubts


def _no_preset_fits(better: BetterFit) -> Remark:
    preset, fitted = better.preset, better.fitted
    defaults = Recipe(name=fitted.recipe.name).to_plain()
    values = {
        key: value for key, value in fitted.recipe.to_plain().items() if value != defaults[key]
    }
    return Remark(
        f"No preset recipe fits this model: the best, {preset.recipe.name}, gets "
        f"{percent(preset.accuracy)} of {counted(len(preset.rows), 'image')} right, and another "
        f"mean and deviation {percent(fitted.accuracy)}.",
        "Check these fitted values against the training code, save them as preprocess.json, and "
        f"pass --preprocess preprocess.json: {json.dumps(values)}",
    )


def _wrong_order(subject: ModelOnDataset, reordering: Reordering, images: int) -> InputError:
    classes = subject.classifier.classes
    moves = [f"{classes[true]} as {classes[said]}" for true, said in reordering.moves.items()]
    order = reordering.apply(classes)
    if subject.options.class_map is not None:
        remedy = "Correct --class-map or --classes."
    elif any("," in name for name in order):
        remedy = "Give --classes a file with the order that fits:\n" + "\n".join(order)
    else:
        remedy = f"The order that fits is:\n  --classes {shlex.quote(','.join(order))}"
    return InputError(
        f"The class order, {subject.class_source}, does not fit {subject.classifier.model.path}. "
        f"It reads {listing(moves)}, and another order gets "
        f"{reordering.gained - reordering.lost:,} more of {counted(images, 'image')} right.",
        f"Check that each folder holds what its name says. {remedy}",
    )


def _near_chance(subject: ModelOnDataset, finding: str) -> InputError:
    """Name the cause, trying the other recipes if a stated one may be it."""
    classifier, options = subject.classifier, subject.options
    if not subject.searched:
        labels = {name: code for code, name in enumerate(classifier.classes)}
        matching = Matching(classifier.classes, classifier.targets, labels, subject.class_source)
        sized = [
            replace(each, size=classifier.size) for each in candidate_recipes(classifier.model)
        ]
        found = search_and_check(classifier, subject.dataset, sized, [matching], options)
        if found is not None:
            if found.better is not None:
                return InputError(finding, _no_preset_fits(found.better))
            best = found.result.best
            if best.reordering.is_proven:
                return _wrong_order(subject, best.reordering, len(best.y_true))
            if not best.skill.is_near_chance:
                return InputError(
                    finding,
                    f"Its recipe is {classifier.recipe.name}, "
                    f"{subject.preprocess_source}, but with {best.recipe.name} it gets "
                    f"{percent(best.accuracy)} of a sample right. Try --preprocess "
                    f"{best.recipe.name}.",
                )
    return InputError(
        f"{finding} No preset recipe does much better. The likely causes:",
        f"- The class order, {subject.class_source}, is wrong: pass --classes.\n"
        "- Not all of its scores are classes: pass those that are as --output 'NAME[0:2]'.\n"
        "- The model needs a recipe or a size of its own: pass --preprocess FILE.\n"
        "- The model is untrained, or was trained for other classes or other kinds of image.\n"
        "To audit it as it is, pass both --classes and --preprocess.",
    )
