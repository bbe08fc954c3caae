"""Audits of every shape that a renderer has to cope with."""

import io
from dataclasses import replace
from functools import cache

import numpy as np
from PIL import Image
from rich.console import Console

from ifef.audit.compare.comparison import compare
from ifef.audit.gate.policy import Exemption, Policy, Rule
from ifef.audit.joint_report import build_joint_report
from ifef.audit.report import build_report
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.evidence import Evidence, Picture, Run, Skipped
from ifef.core.evidence.heads import Head
from ifef.core.evidence.predictions import Predictions, predicted_classes
from ifef.report.html.audit import render_audit
from tests.tables import from_counts

HOSTILE = (
    '</script></template><img src=x onerror="alert(1)">',
    "[bold red]a|b[/] *c* `d` [e](f) @team #12 :tada: $x$ &amp;",
    "\x1b[2J\x07\u202e\n=cmd() ]]> {{ 7*7 }}",
    "猫" * 40 + "_" + "long" * 40,
)


def printed(renderable, **options):
    console = Console(file=io.StringIO(), width=80, **options)
    console.print(renderable, crop=False)
    return console.file.getvalue()


def simulate(classes, rows, attributes, *, seed=0, dark_cost=2.0, run=None):
    """Return a model that is worse at its first class, in the first level, and when blurred."""
    rng, noise = np.random.default_rng(0), np.random.default_rng(seed + 1)
    y_true = rng.integers(len(classes), size=rows)
    columns = {
        name: Categorical(rng.integers(len(levels), size=rows), tuple(levels))
        for name, levels in attributes.items()
    }
    blur = rng.random(rows)
    margin = 2.2 + np.log(len(classes)) / 2 - 1.0 * (y_true == 0) - 2.5 * (blur > 0.8)
    for column in list(columns.values())[:1]:
        margin -= dark_cost * (column.codes == 0)
    logits = noise.standard_normal((rows, len(classes)), dtype=np.float32)
    logits[np.arange(rows), y_true] += margin
    probabilities = np.exp(2 * logits)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    predictions = Predictions(
        classes=tuple(classes),
        y_true=y_true,
        y_pred=predicted_classes(probabilities),
        probabilities=probabilities,
        attributes=columns,
        scores={"blur": blur},
        files=np.array([f"{classes[k]}/{row}.jpg" for row, k in enumerate(y_true)], dtype=object),
    )
    return Evidence(predictions=predictions, by=tuple(attributes), run=run or Run(model="m.onnx"))


_ROOMS = {"lighting": ("low", "high"), "background": ("simple", "complex")}


def usual(**options):
    return simulate(("cat", "chair", "dog"), 1_200, _ROOMS, **options)


def thousand_classes(rows=5_000, **options):
    return simulate([f"class {k}" for k in range(1_000)], rows, _ROOMS, **options)


def hostile(**options):
    text = HOSTILE[0] + HOSTILE[2]
    run = Run(model=HOSTILE[1], data=text, command=("ifef", text), hardware={text: text})
    evidence = simulate(HOSTILE, 1_200, {HOSTILE[1]: HOSTILE[:3]}, run=run, **options)
    skipped = (Skipped(text, text, HOSTILE[0]),)
    return replace(evidence, skipped=skipped, notes=HOSTILE, warnings=HOSTILE)


def _unscored():
    evidence = usual()
    probabilities = evidence.predictions.probabilities.copy()
    probabilities[::2] = np.nan
    broken = replace(
        evidence.predictions, probabilities=probabilities, y_pred=predicted_classes(probabilities)
    )
    return replace(evidence, predictions=broken)


def _heads(costs, classes, **kind):
    """Return the joint report of heads that each lose so much in the dark."""
    tables = {
        name: replace(
            simulate(classes, 900, {"lighting": ("low", "high")}, seed=seed, dark_cost=cost),
            head=Head(name=name, column=name, **kind),
        )
        for seed, (name, cost) in enumerate(costs.items())
    }
    return build_joint_report(tables, notions=())


_EVERY_KIND_OF_RULE = Policy(
    name=HOSTILE[1],
    rules=(
        Rule(metric="condition_gap", max=0.05),
        Rule(metric="accuracy", min=0.1),
        Rule(metric="cell_images", min=5),
        Rule(metric="eo_gap", max=0.15, decide="estimate"),
        Rule(metric="latency_ms", max=5, decide="estimate"),
        Rule(metric="throughput", min=5, decide="estimate", on_inconclusive="warn"),
    ),
    exemptions=(Exemption(class_=HOSTILE[3], reason=HOSTILE[0]),),
)
_MANY_GROUPS = {"site": [f"site {s}" for s in range(12)], "camera": "abcdef"}

_REPORTS = {
    "usual": lambda: build_report(usual()),
    "passing": lambda: build_report(from_counts([[190] * 4, [18] * 4], [[200] * 4, [20] * 4])),
    "undecided": lambda: build_report(from_counts([[16, 17, 18, 19]] * 3, 20)),
    "too many skipped": lambda: build_report(
        replace(from_counts([[990] * 4], 1_000), skipped=(Skipped("a.jpg", "is empty"),) * 500)
    ),
    "hostile": lambda: build_report(
        hostile(), policy=_EVERY_KIND_OF_RULE, baseline=hostile(seed=1, dark_cost=0)
    ),
    "a thousand classes": lambda: build_report(thousand_classes()),
    "many groups": lambda: build_report(simulate("ny", 4_000, _MANY_GROUPS, run=Run(data="t.csv"))),
    "no attribute": lambda: build_report(simulate("abc", 90, {})),
    "one row": lambda: build_report(from_counts([[1]], 1)),
    "empty cells": lambda: build_report(
        from_counts([[3, 0, 0, 1], [0] * 4, [0, 2, 0, 0]], [[4, 0, 0, 1], [0] * 4, [0, 2, 0, 0]])
    ),
    "heads": lambda: _heads({"shape": 0, "<colour>": 2}, "abc"),
    "labels": lambda: _heads(
        {f"tag {k}": k // 3 * 2 for k in range(4)}, ("no", "yes"), threshold=0.5
    ),
    "unscored": lambda: build_report(_unscored()),
}
_COMPARISONS = {
    "better": lambda: compare(usual(), usual(dark_cost=0)),
    "worse": lambda: compare(usual(dark_cost=0), usual()),
    "inconclusive": lambda: compare(usual(), usual(seed=1)),
    "identical": lambda: compare(usual(), usual()),
    "hostile": lambda: compare(hostile(seed=1, dark_cost=0), hostile()),
    "a thousand classes": lambda: compare(thousand_classes(), thousand_classes(seed=1)),
}
REPORTS, COMPARISONS = tuple(_REPORTS), tuple(_COMPARISONS)


@cache
def report_of(name):
    return _REPORTS[name]()


@cache
def comparison_of(name):
    return _COMPARISONS[name]()


def _jpeg(level):
    file = io.BytesIO()
    Image.fromarray(np.full((96, 128, 3), level, np.uint8)).save(file, "JPEG")
    return file.getvalue()


@cache
def browser_page(name):
    """Return "photos", where 60 mistakes have a dark photo, or "people", with a cell of one."""
    if name == "photos":
        model = report_of("usual")
        rows = [each.row for each in model.examples[::2][:60]]
        return render_audit(model, dict.fromkeys(rows, Picture(_jpeg(20), _jpeg(200))))
    races = ("African-American", "Asian", "Caucasian", "Native American")
    people = simulate(
        "01", 1_500, {"race": races, "sex": ("Female", "Male")}, run=Run(data="t.csv")
    )
    race, sex = (people.predictions.attributes[name].codes for name in people.by)
    rare = np.flatnonzero((race == 1) & (sex == 0))
    wrong = rare[~people.predictions.correct[rare]][0]
    race[rare[rare != wrong]] = 2
    return render_audit(build_report(people), {})
