"""``ifef gate``."""

from functools import partial
from pathlib import Path

import click

from ifef.cli import options


@click.command()
@click.argument("audit_dir", type=options.PATH)
@click.option(
    "--policy",
    metavar="NAME|FILE",
    default="default",
    help="default, strict, paper, regression or a TOML file.",
)
@options.baseline
@click.option(
    "--out",
    type=options.PATH,
    metavar="DIR",
    help="Write the audit with this verdict, and junit.xml. It may be AUDIT_DIR.",
)
@options.as_json
def gate(
    audit_dir: Path, policy: str, baseline: Path | None, out: Path | None, as_json: bool
) -> None:
    """Judge a finished audit against a policy.

    Exits 0 on a pass, 1 on a fail and 3 when the data cannot decide.

    \b
    Example:
      ifef gate ifef-report --policy fairness.toml
    """
    from ifef.cli.console import show
    from ifef.report.terminal.audit import render_gate
    from ifef.workflows.audit.gate import gate_audit

    report = gate_audit(audit_dir, policy=policy, baseline=baseline, out=out)
    show(report, partial(render_gate, folder=out or audit_dir), as_json=as_json)
    options.exit_with(report.verdict)
