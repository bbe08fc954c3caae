"""What to do after a refit, as commands that can be run."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ifef.audit.gate.verdict import Decision
from ifef.core.evidence.evidence import Evidence
from ifef.data.attributes.levels import COMPLEX_ABOVE, DEFAULT_BY, LOW_LIGHT_BELOW
from ifef.data.datasets.layout import split_in_name
from ifef.inference.graphs import dinov2
from ifef.mitigation.refit.result import Outcome


def next_steps(
    outcome: Outcome, decision: Decision, *, confirm: Sequence[str], again: Sequence[str]
) -> tuple[str, ...]:
    """Say what to do with the model and, if it falls short, what has not been tried.

    ``confirm`` is the command that audits the new model, and ``again`` the one that made it.
    """
    untried = [
        f"{words}: {shlex.join([*again, flag, value])}"
        for words, flag, value in (
            ("Add the training photos", "--train", "TRAINING_PHOTOS"),
            ("Try stronger features", "--backbone", dinov2.NAME),
        )
        if flag not in again
    ]
    untried += ["Add labelled photos of the weakest cells."] * (len(untried) < 2)
    audit = shlex.join(confirm)
    if outcome in ("unproven", "worse"):
        return f"Keep the audited model. {untried[0]}", *untried[1:]
    if decision.verdict == "fail":
        return *untried, f"To use this model meanwhile, confirm its gain on new photos: {audit}"
    if outcome == "mixed":
        return f"If the losses are acceptable, confirm it on new photos: {audit}", *untried
    return f"Confirm it on photos that it has not seen: {audit}", *untried * (
        decision.verdict != "pass"
    )


def audit_command(evidence: Evidence, model: str, policy: str | Path | None) -> list[str]:
    """Return the words that gate another model as this audit did, on other photos."""
    table, settings = evidence.predictions, evidence.run.attribute_settings
    by = [":".join([name, *(f"{x:g}" for x in table.cuts.get(name, ()))]) for name in evidence.by]
    words = ["ifef", "audit", "--model", model, "--data", _test_split(evidence) or "NEW_PHOTOS"]
    words += replace(evidence.data_spec, labels=None, where={}).flags()
    for flag, value, usual in (
        ("--by", ",".join(by), ",".join(DEFAULT_BY)),
        ("--cluster", evidence.cluster, None),
        ("--low-light-below", settings.get("low_light_below"), LOW_LIGHT_BELOW),
        ("--complex-above", settings.get("complex_above"), COMPLEX_ABOVE),
    ):
        words += [flag, str(value)] if value not in (None, usual) else []
    return [*words, *(["--gate"] if policy is None else ["--policy", str(policy)])]


def _test_split(evidence: Evidence) -> str | None:
    """Return the test folder that lies beside the audited validation folder, if there is one."""
    audited = Path(evidence.run.data or "")
    test = audited.parent / "test"
    return str(test) if split_in_name(audited.name) == "val" and test.is_dir() else None
