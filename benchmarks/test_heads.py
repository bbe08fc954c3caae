"""What it costs to audit three heads in place of one, and how often 14 labels are misjudged."""

import json
import statistics
from collections import Counter

import numpy as np
import pytest
from scipy.special import ndtr

from ifef.audit.cells.counts import count_evidence
from ifef.audit.gate.joint import combine
from ifef.audit.gate.metrics import MetricInputs
from ifef.audit.gate.policy import DEFAULT_POLICY
from ifef.audit.gate.verdict import judge
from ifef.audit.heads.sharing import policies
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.heads import Head
from ifef.core.evidence.predictions import Predictions

HEADS = {
    "race": (
        "fc[0:7]",
        "White,Black,Latino_Hispanic,East Asian,Southeast Asian,Indian,Middle Eastern",
    ),
    "gender": ("fc[7:9]", "Male,Female"),
    "age": ("fc[9:18]", "0-2,3-9,10-19,20-29,30-39,40-49,50-59,60-69,more than 70"),
}


@pytest.mark.parametrize(
    "flags", [(), ("--preprocess", "unit", "--no-explain")], ids=["default", "bare"]
)
def test_three_heads_take_little_longer_than_one(real_data, timed, figure, tmp_path, flags):
    model, data = real_data / "models" / "faces_18.onnx", real_data / "faces"
    audit = ("ifef", "audit", "--model", model, "--data", data, "--no-cache", "--json", *flags)
    heads = [f"--head={name}={output}={classes}" for name, (output, classes) in HEADS.items()]

    together = timed(*audit, *heads, "--out", tmp_path / "all")
    alone = [
        timed(
            *audit,
            "--label-column",
            name,
            "--output",
            output,
            "--classes",
            classes,
            "--out",
            tmp_path / name,
        )
        for name, (output, classes) in HEADS.items()
    ]

    right = [own["overall"]["correct"] for own in json.loads(together.stdout)["heads"]]
    assert right == [json.loads(each.stdout)["overall"]["correct"] for each in alone]
    name = f"three heads {' '.join(flags)}".strip()
    figure(f"{name}: right", right)
    figure(f"{name}: together, then each alone", "; ".join(map(str, (together, *alone))))
    figure(f"{name}: CPU seconds", [round(each.cpu_seconds, 1) for each in (together, *alone)])
    one = statistics.median(each.seconds for each in alone)
    figure(f"{name}: time over one head's", together.seconds / one, at_most=1.2)


def labels(rng, *, rows, gap):
    """Draw 14 labels that go together, of 2% to 40% of the rows, and errors that go together too.

    In one of four groups, the commonest label is missed more often by ``gap``.
    """
    site, sex = (Categorical(rng.integers(2, size=rows), ("a", "b")) for _ in range(2))
    illness, hardness = rng.normal(size=(2, rows, 1))
    truth = ndtr(0.6 * illness + 0.8 * rng.normal(size=(rows, 14))) < np.geomspace(0.4, 0.02, 14)
    errors = np.where(truth, 0.25, 0.08)
    errors[:, 0] += gap * (truth[:, 0] & (site.codes == 1) & (sex.codes == 1))
    wrong = ndtr(0.6 * hardness + 0.8 * rng.normal(size=(rows, 14))) < errors
    return {
        str(at): Evidence(
            predictions=Predictions(
                classes=("no", "yes"),
                y_true=truth[:, at].astype(int),
                y_pred=(truth ^ wrong)[:, at].astype(int),
                attributes={"site": site, "sex": sex},
            ),
            by=("site", "sex"),
            head=Head(name=str(at), column=str(at), threshold=0.5),
        )
        for at in range(14)
    }


@pytest.mark.parametrize(
    ("rows", "gap", "runs"), [(2_000, 0, 300), (20_000, 0, 100), (20_000, 0.25, 40)]
)
def test_the_verdicts_on_fourteen_labels(figure, rows, gap, runs):
    rng, verdicts = np.random.default_rng(0), Counter()
    for _ in range(runs):
        tables, decisions = labels(rng, rows=rows, gap=gap), {}
        for name, policy in policies(tables, DEFAULT_POLICY).items():
            facts = MetricInputs(tables[name], count_evidence(tables[name]))
            decisions[name] = judge(facts, policy, plan=False, share=1 / len(tables)).decision
        verdicts[combine(decisions).verdict] += 1

    figure(f"14 labels, {rows:,} rows, gap {gap}", dict(verdicts))
    wrong = "pass" if gap else "fail"
    figure(f"share that {wrong}", verdicts[wrong] / runs, at_most=0.01)
