"""Where a run's rows came from, and the command that repeats it."""

import json
import shlex
from collections.abc import Mapping

from markupsafe import Markup

from ifef.core.evidence.evidence import Run
from ifef.core.formatting import number
from ifef.report.html.markup import safe, tag
from ifef.report.html.widgets import command, facts


def provenance(run: Run) -> Markup:
    """Return the command, and every fact that the run recorded."""
    provider = run.provider
    if provider and run.provider_node_share is not None:
        provider += f", which ran {run.provider_node_share:.0%} of the graph's nodes"
    recipe = run.preprocess and {key: v for key, v in run.preprocess.items() if key != "format"}
    pairs = [
        ("Model", run.model),
        ("SHA-256", run.model_sha256 and tag("code", run.model_sha256)),
        ("Data", run.data),
        ("Preprocessing", run.preprocess_source),
        ("Recipe", recipe and tag("code", json.dumps(recipe, ensure_ascii=False))),
        ("Class order", run.class_source),
        ("Provider", provider),
        ("Provider options", named_values(run.provider_options)),
        ("Latency", run.latency_ms and f"{number(run.latency_ms)} ms an image, host to host"),
        ("Throughput", run.throughput and f"{number(run.throughput)} images a second"),
        ("Seed", str(run.seed)),
        ("Made", run.created),
        ("Versions", named_values({"ifef": run.ifef_version, **run.versions})),
        ("Hardware", named_values(run.hardware)),
        ("Time", named_values({name: f"{number(s)} s" for name, s in run.timings_s.items()})),
    ]
    return safe([command(shlex.join(run.command)) if run.command else None, facts(pairs)])


def named_values(values: Mapping[str, str]) -> str:
    """Return names with their values, on one line."""
    return " · ".join(f"{name} {value}" for name, value in values.items())
