"""``ifef mitigate``."""

from pathlib import Path
from typing import Any

import click

from ifef.cli import options

_OUT = "ifef-mitigation"


@click.command()
@click.argument("source", type=options.PATH, metavar="AUDIT_DIR|TABLE")
@click.option(
    "--method",
    metavar="NAME",
    help="last-layer, multiaccuracy, multifair or josec, which also write a patched model; or "
    "multicalibration, randomised or groupfair, which need each row's attributes.",
)
@click.option(
    "--fit-on",
    type=options.PATH,
    metavar="AUDIT_DIR",
    help="Fit on this audit, not on half the rows.",
)
@click.option("--by", type=options.NAMES, help="The attributes. The audit's own if not given.")
@click.option(
    "--constraint",
    metavar="NAME",
    help="For randomised and groupfair: opportunity (the default), false-positive, odds or parity.",
)
@click.option("--tolerance", type=float, help="How much of its objective the method may leave.")
@click.option("--model", type=options.PATH, help="The audited model, if it has moved.")
@click.option("--data", metavar="DIR", help="The audited photos, if they have moved.")
@click.option(
    "--provider",
    type=click.Choice(["auto", "cpu", "cuda", "tensorrt"]),
    help="Where the model runs. The audit's own if not given.",
)
@options.switch_off("cache", "Neither read nor store cached results.")
@click.option(
    "--apply",
    type=options.PATH,
    metavar="FILE",
    help="Apply a saved post-processor to new predictions.",
)
@click.option("--prediction-column", metavar="NAME", help="For --apply: the predicted class.")
@click.option("--score-column", metavar="NAME", help="For --apply: a binary score.")
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    help="Seeds all sampling. Without it a fit takes 0, and --apply draws afresh.",
)
@click.option(
    "--out", type=options.PATH, help=f"The folder to write ({_OUT}), or with --apply a CSV file."
)
@options.as_json
def mitigate(
    source: Path,
    apply: Path | None,
    seed: int | None,
    out: Path | None,
    as_json: bool,
    cache: bool,
    **given: Any,
) -> None:
    """Fit and evaluate a post-processor, with no retraining.

    \b
    Examples:
      ifef mitigate ifef-report --method last-layer
      ifef mitigate test-report --fit-on val-report --method multicalibration
      ifef mitigate new.csv --apply ifef-mitigation --out corrected.csv
    """
    from ifef.cli.console import show, tell
    from ifef.report.terminal.mitigate import render_corrected, render_mitigation
    from ifef.workflows.arguments import as_flags, refuse_flags
    from ifef.workflows.mitigate.apply import apply_postprocessor
    from ifef.workflows.mitigate.fit import mitigate_audit

    columns = {name: given.pop(name) for name in ("prediction_column", "score_column")}
    if apply is None:
        refuse_flags(as_flags(columns), because="without --apply")
        if given["method"] is None:
            raise click.UsageError("Give --method to fit a post-processor, or --apply to use one.")
        result = mitigate_audit(source, out=out or _OUT, seed=seed or 0, cache=cache, **given)
        show(result, render_mitigation, as_json=as_json)
        return
    refuse_flags(as_flags(given), because="to --apply")
    if out is None and not as_json:
        raise click.UsageError("Give --out FILE.csv for the corrected predictions, or --json.")
    corrected = apply_postprocessor(apply, source, out=out, seed=seed, **columns)
    show(corrected, render_corrected, as_json=as_json)
    if out is not None:
        tell(f"Predictions: {out}")
