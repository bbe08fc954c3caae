"""The terminal summary of ``ifef train``."""

import shlex

from rich.console import RenderableType

from ifef.core import formatting
from ifef.core.formatting import counted, listing, percent
from ifef.report.terminal.parts import Screen, Unwrapped, heading, labelled, remarks, table, text
from ifef.training.result import Preview, Training

_MOST_EPOCHS = 12


def render_training(training: Training) -> RenderableType:
    """Return what was trained, how each epoch went, and the next command."""
    blocks = training.schedule.fine_tune
    backbone = f"last {counted(blocks, 'block')} trained" if blocks else "frozen"
    images = f"{training.train_images:,} to train on, {training.val_images:,} to validate"
    if training.skipped:
        images += f", {len(training.skipped):,} skipped"
    check = training.export
    facts = (
        ("Method", f"{training.method}, seed {training.seed}"),
        ("Backbone", f"{training.backbone}, {backbone}"),
        ("Device", f"{training.device}, {training.precision}"),
        ("Classes", listing(training.classes)),
        ("Images", images),
        ("Accuracy", f"{formatting.rate(training.val_accuracy)} on the validation images"),
        ("Export", f"within {check.largest_difference:.0e} of Keras on {check.images} images"),
    )
    numbered = list(enumerate(training.epochs, 1))[-_MOST_EPOCHS:]
    epochs = [
        (
            number,
            f"{epoch.loss:.3f}",
            f"{epoch.val_loss:.3f}",
            percent(epoch.val_accuracy),
            "kept" if epoch.kept else "",
        )
        for number, epoch in numbered
    ]
    headers = ("epoch", "loss", "val loss", "val accuracy", "")
    audit = shlex.join(("ifef", "audit", "--model", str(training.model), "--data", training.data))
    return Screen(
        [heading(f"Wrote {training.model}", f"in {training.wall_s:,.0f} s"), labelled(facts)],
        table(headers, epochs, left=(4,)) if epochs else None,
        remarks(training.notes, ()),
        Unwrapped("Next: ", text(audit, "bold")),
    )


def render_preview(preview: Preview) -> RenderableType:
    """Return the sheet's rows, with their weights."""
    rows = ((row.name, f"{row.n:,}", f"{row.weight:.2f}") for row in preview.rows)
    left_off = preview.rows_left_off
    return Screen(
        heading(f"Wrote {preview.sheet}", preview.method),
        table(("", "training images", "weight"), rows),
        text(f"{left_off:,} more did not fit on the sheet.") if left_off else None,
    )
