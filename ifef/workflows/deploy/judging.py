"""Running each build on the reference's images, and setting it against the reference."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ifef.audit.compare.comparison import in_turns
from ifef.audit.gate.policy import Policy
from ifef.audit.variants import Build, Variant, assess
from ifef.core.errors import InputError
from ifef.core.estimates import Estimate
from ifef.core.evidence.evidence import Picture, Run, Tables
from ifef.core.storage.records import to_plain
from ifef.inference.runners.provenance import run_with
from ifef.inference.runners.runner import Runner
from ifef.inference.scoring.pipeline import score_dataset
from ifef.inference.timing.speed import Speed, record_speed
from ifef.workflows.deploy.building import Built
from ifef.workflows.scoring.collecting import ScoredImages
from ifef.workflows.tasks.kinds import tables_of
from ifef.workflows.tasks.subject import Request, Subject


def score_variants(
    runners: Sequence[Runner], subject: Subject, request: Request, reference: ScoredImages, run: Run
) -> list[Tables]:
    """Run the variants on exactly the reference's images, decoding each once for all."""
    if not runners:
        return []
    dataset, digests = subject.dataset.take(reference.rows), reference.images.predictions.digests
    scored = score_dataset(runners, dataset, request.options.run, title="Scoring the variants")
    if changed := sorted({*scored.problems, *np.flatnonzero(scored.digests != digests)}):
        raise InputError(
            f"{dataset.path(changed[0])} changed or became unreadable during the run.",
            "Run it again once nothing is writing to the dataset.",
        )
    results = []
    for runner, outputs in zip(runners, scored.outputs, strict=True):
        own = run_with(runner, replace(run, timings_s={}))
        tables = tables_of(subject, replace(reference, outputs=outputs), request)
        results.append({name: replace(table, run=own) for name, table in tables.items()})
    return results


def judged(
    built: Built,
    original: Built,
    tables: Tables,
    speed: Speed,
    reference: Tables,
    policy: Policy,
    folder: Path | None,
) -> Variant:
    """Return a build with its verdict. Its file is named as it will be in ``folder``."""
    file: str | None = str(built.runner.model.path)
    if built.new_file is not None:
        file = None if folder is None else str(folder / built.new_file)
    facts = Build(
        name=built.name,
        precision=built.precision,
        file=file,
        size_bytes=built.runner.model.size_bytes,
        is_reference=built.same_as(original),
        latency_ms=speed.latency.p50_ms,
        throughput=speed.throughput.throughput,
        resident_throughput=speed.resident.throughput if speed.resident else Estimate(None),
        int8=to_plain(built.int8),
    )
    tables = {
        name: record_speed(replace(table, run=replace(table.run, model=file)), speed)
        for name, table in tables.items()
    }
    return assess(facts, tables, reference, policy)


def picture_flips(
    subject: Subject, variants: Sequence[Variant], tables: Sequence[Tables]
) -> dict[int, Picture]:
    """Picture the rows that flipped. A detector's show the boxes of the build that lost most."""
    from ifef.workflows.explain import take_pictures
    from ifef.workflows.tasks.detection.pictures import draw_pictures

    pairs = zip(variants, tables, strict=True)
    worst, own = max(pairs, key=lambda pair: pair[0].comparison.overall.broken)
    evidence = own[worst.comparison.head or ""]
    # Heads may leave out different images, so a row means one photo only within a head.
    alike = len({tuple(np.asarray(each.predictions.files)) for each in own.values()}) == 1
    heads = {variant.comparison.head for variant in variants if variant.comparison.flips}
    rows = in_turns([x.comparison for x in variants]) if alike or len(heads) < 2 else []
    if evidence.detections is not None:
        return draw_pictures(subject.dataset, evidence, rows)
    opened = subject.classifier_of(evidence)
    return take_pictures(opened, evidence, rows, overlays=False) if opened else {}
