"""The options that only some kinds of model take."""

import click

from ifef.cli import options

min_score = click.option(
    "--min-score", type=float, help="The score from which a detector's box counts: 0.25."
)
iou = click.option("--iou", type=float, help="The overlap at which a box finds an object: 0.5.")

heads = click.option(
    "--head",
    "--heads",
    "heads",
    metavar="SPEC|FILE",
    multiple=True,
    help="One of several heads, as COLUMN=OUTPUT=CLASSES, or a TOML file of them. Of a "
    "multi-label model, a label to audit.",
)
within_one = click.option(
    "--within-one", type=options.NAMES, help="Ordered heads, where the next class counts as right."
)
multi_label = click.option(
    "--multi-label", is_flag=True, help="Each score is a label's own, if that is not recognised."
)
threshold = click.option(
    "--threshold", metavar="0.3,NAME=0.1|FILE", help="The score that predicts a label: 0.5."
)

SECTIONS = {
    "Several heads or labels": ("heads", "within_one", "multi_label", "threshold"),
    "Detectors": ("min_score", "iou"),
}


def every(command: options.Command) -> options.Command:
    """Add them all to a command."""
    for option in (iou, min_score, threshold, multi_label, within_one, heads):
        command = option(command)
    return command
