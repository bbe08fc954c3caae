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
    help="refit (the default), or a post-processor: last-layer, multiaccuracy, multifair or josec, "
    "which also write a patched model; or multicalibration, randomised or groupfair, which need "
    "each row's attributes.",
)
@click.option("--train", metavar="DIR", help="For refit: training photos to add to every fit.")
@click.option(
    "--train-labels", type=options.PATH, metavar="FILE", help="Their table, if it is not found."
)
@click.option(
    "--backbone",
    metavar="NAME|FILE",
    help="For refit: take the features from dinov2-small, a folder of its weights or an ONNX file.",
)
@click.option("--preprocess", metavar="NAME|FILE", help="That backbone's recipe, if it names none.")
@click.option(
    "--target",
    metavar="AIM",
    help="For refit: balanced (the default) lifts the weakest cells and keeps the accuracy. Or "
    "worst, accuracy, or a cell such as chair/low/simple.",
)
@click.option("--policy", metavar="NAME|FILE", help="For refit: the policy of both verdicts.")
@click.option(
    "--fit-on",
    type=options.PATH,
    metavar="AUDIT_DIR",
    help="Fit a post-processor on this audit, not on half the rows.",
)
@click.option("--head", metavar="NAME", help="The head to mend, in an audit of several.")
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
@options.switch_off("images", "For refit: leave photos out of the report, for private data.")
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
    images: bool,
    **given: Any,
) -> None:
    """Fix the audited model with a new head, and prove it on unseen photos.

    Another --method fits a post-processor, which corrects the model's outputs.

    \b
    Examples:
      ifef mitigate ifef-report
      ifef mitigate ifef-report --train photos/train --backbone dinov2-small
      ifef mitigate test-report --fit-on val-report --method multicalibration
      ifef mitigate new.csv --apply ifef-mitigation --out corrected.csv
    """
    from ifef.cli.console import show, tell
    from ifef.workflows.arguments import as_flags, refuse_flags

    def only(*names: str, because: str) -> dict[str, Any]:
        refuse_flags(as_flags({k: v for k, v in given.items() if k not in names}), because=because)
        return {name: given[name] for name in names if given[name] is not None} | {"cache": cache}

    columns = ("prediction_column", "score_column")
    if apply is not None:
        from ifef.report.terminal.mitigate import render_corrected
        from ifef.workflows.mitigate.apply import apply_postprocessor

        chosen = only(*columns, "head", because="to --apply")
        if out is None and not as_json:
            raise click.UsageError("Give --out FILE.csv for the corrected predictions, or --json.")
        corrected = apply_postprocessor(apply, source, out=out, seed=seed, **chosen)
        show(corrected, render_corrected, as_json=as_json)
        if out is not None:
            tell(f"Predictions: {out}")
        return
    refuse_flags(as_flags({name: given[name] for name in columns}), because="without --apply")
    method = given.pop("method") or "refit"
    shared, because = ("head", "by", "model", "data", "provider"), f"to --method {method}"
    if method.strip().lower() == "refit":
        from ifef.report.terminal.refit import render_refit
        from ifef.workflows.mitigate.refit import refit_model

        own = ("train", "train_labels", "backbone", "preprocess", "target", "policy")
        chosen = only(*shared, *own, because=because)
        refit = refit_model(source, out=out or _OUT, images=images, seed=seed or 0, **chosen)
        show(refit, render_refit, as_json=as_json)
        return
    from ifef.report.terminal.mitigate import render_mitigation
    from ifef.workflows.mitigate.fit import mitigate_audit

    chosen = only(*shared, "fit_on", "constraint", "tolerance", because=because)
    result = mitigate_audit(source, method=method, out=out or _OUT, seed=seed or 0, **chosen)
    show(result, render_mitigation, as_json=as_json)
