"""``ifef doctor``."""

import click

from ifef.cli import options
from ifef.cli.main import COULD_NOT_RUN


@click.command()
@click.option(
    "--verify", is_flag=True, help="Also check each provider's results against the CPU's."
)
@options.as_json
@click.pass_context
def doctor(ctx: click.Context, verify: bool, as_json: bool) -> None:
    """Show what is installed, and which providers really run.

    Exits 4 if something is broken. Lacking a GPU or an extra does not count.

    \b
    Examples:
      ifef doctor
      ifef doctor --verify
    """
    from ifef.cli.console import show
    from ifef.inference.runtime.installation import examine_installation
    from ifef.report.terminal.doctor import render_installation

    installation = examine_installation()
    if verify:
        from ifef.workflows.verify import verify as with_checks

        installation = with_checks(installation)
    show(installation, render_installation, as_json=as_json)
    ctx.exit(0 if installation.healthy else COULD_NOT_RUN)
