"""Judge a finished audit."""

from pathlib import Path

from ifef.audit.report import Report
from ifef.workflows.audit_folder import load_tables, write_audit
from ifef.workflows.criteria import Criteria
from ifef.workflows.overwriting import refuse_overwriting_baseline


def gate_audit(
    audit: str | Path,
    *,
    policy: str | Path | None = None,
    baseline: str | Path | None = None,
    out: str | Path | None = None,
) -> Report:
    """Apply a policy to an audit folder, with no model and no images.

    The folder is left as it is. ``out``, which may be the same folder, gets the audit with the new
    verdict and a ``junit.xml``.
    """
    refuse_overwriting_baseline(baseline, out)
    tables = load_tables(audit)
    report = Criteria.load(policy, baseline, next(iter(tables.values())).notions).report(tables)
    if out is not None:
        write_audit(Path(out), tables, report, gated=True)
    return report
