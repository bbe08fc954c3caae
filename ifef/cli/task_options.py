"""The options that only some kinds of model take."""

import click

min_score = click.option(
    "--min-score", type=float, help="The score from which a detector's box counts: 0.25."
)
iou = click.option("--iou", type=float, help="The overlap at which a box finds an object: 0.5.")
