"""``ifef rank``."""

from pathlib import Path
from typing import Any

import click

from ifef.cli import options


@click.command()
@click.argument("sources", nargs=-1, required=True, type=options.PATH, metavar="AUDIT_DIR...|TABLE")
@click.option("--by", type=options.NAMES, help="The attributes. An audit's own if not given.")
@click.option(
    "--class", "class_", metavar="NAME", help="Rank an audit by this class's probability."
)
@click.option(
    "--score-column", type=options.NAMES, help="The score, if not in score. Several are merged."
)
@click.option("--ascending", is_flag=True, help="A lower score is better, as with ranks.")
@click.option("--id-column", metavar="NAME", help="Names each row, if not id, file, item or name.")
@click.option("--top", type=click.IntRange(min=1), metavar="K", help="Show who is in the top K.")
@click.option("--method", type=click.Choice(["swap", "top-k", "causal"]), help="Re-rank the rows.")
@click.option("--max-gap", type=float, help="For swap: the limit on every gap.  [default: 0.1]")
@click.option(
    "--penalty", type=float, help="For top-k: the weight of even selection. Found if not given."
)
@click.option("--graph", type=options.PATH, metavar="FILE", help="For causal: what causes what.")
@options.seed
@click.option("--out", type=options.PATH, metavar="FILE", help="Write the ranking as CSV.")
@options.as_json
def rank(sources: tuple[Path, ...], as_json: bool, **given: Any) -> None:
    """Measure and repair group parity in a ranking.

    \b
    Examples:
      ifef rank ifef-report --class chair --top 100
      ifef rank scores.csv --by site,camera --method swap --out ranking.csv
      ifef rank scores.csv --by site --method top-k --top 50
    """
    from ifef.cli.console import show, tell
    from ifef.report.terminal.rank import render_ranking
    from ifef.workflows.rank.job import rank_rows

    show(rank_rows(*sources, **given), render_ranking, as_json=as_json)
    if given["out"] is not None:
        tell(f"Ranking: {given['out']}")
    elif given["method"] is not None and not as_json:
        tell("Add --out ranking.csv to keep the new order.")
