"""The audit's options for conditions that the metadata lacks."""

import click


def _attributes(
    ctx: click.Context, param: click.Parameter, texts: list[str]
) -> dict[str, str] | None:
    given: dict[str, str] = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise click.BadParameter(f"{text!r} is not NAME=FILE, as in scene=tagger.onnx.")
        if given.setdefault(name, value) != value:
            raise click.BadParameter(f"{name} is given twice.")
    return given or None


attribute = click.option(
    "--attribute",
    "attributes",
    metavar="NAME=FILE",
    multiple=True,
    callback=_attributes,
    help="A column from an ONNX classifier. Repeat it for more, or to set NAME.classes, "
    "NAME.preprocess, NAME.output or NAME.unsure_below (0.7).",
)
stress = click.option(
    "--stress",
    is_flag=False,
    flag_value="all",
    metavar="[EDITS]",
    help="Measure what edits cost: darkness, glare, blur, motion, noise, jpeg, low_resolution, "
    "colour_cast, occlusion. Alone, all of them.",
)
