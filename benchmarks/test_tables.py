"""Audits of very large tables, beside Fairlearn's point estimates."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

CLASSES = np.array(["cat", "chair", "dog", "person", "table"])

FAIRLEARN = """
import sys, time
import pandas as pd
from fairlearn.metrics import MetricFrame, count
from sklearn.metrics import accuracy_score

table = pd.read_parquet(sys.argv[1])
start = time.perf_counter()
MetricFrame(
    metrics={"accuracy": accuracy_score, "n": count},
    y_true=table["label"],
    y_pred=table["prediction"],
    sensitive_features=table[["label", "lighting", "background"]],
).by_group
print(time.perf_counter() - start)
"""


def write_table(path, rows):
    """Write labels, predictions, five probabilities and two attributes, worse in the dark."""
    rng = np.random.default_rng(0)
    label, dark, cluttered = (
        rng.integers(5, size=rows),
        rng.random(rows) < 0.5,
        rng.random(rows) < 0.4,
    )
    logits = rng.standard_normal((rows, 5), dtype=np.float32)
    logits[np.arange(rows), label] += 2.7 - 0.5 * dark
    scores = np.exp(logits)
    scores /= scores.sum(axis=1, keepdims=True)
    columns = {
        "label": pa.array(CLASSES).take(label),
        "prediction": pa.array(CLASSES).take(scores.argmax(axis=1)),
        "lighting": pa.array(["high", "low"]).take(dark * 1),
        "background": pa.array(["simple", "complex"]).take(cluttered * 1),
        **{f"p_{name}": scores[:, k] for k, name in enumerate(CLASSES)},
    }
    pq.write_table(pa.table(columns), path)
    return path


@pytest.fixture(scope="module")
def million(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("table") / "million.parquet", 1_000_000)


def test_a_million_rows_beside_fairlearn(benchmark, timed, figure, million, tmp_path):
    (tmp_path / "theirs.py").write_text(FAIRLEARN)
    command = ("ifef", "audit", "--predictions", million, "--out", tmp_path / "out")

    ours = benchmark.pedantic(lambda: timed(*command, rounds=3), rounds=1)
    theirs = float(timed("python", tmp_path / "theirs.py", million).stdout)

    figure("million rows, whole command (s)", ours.seconds)
    figure("million rows, MetricFrame alone (s)", theirs)
    figure("million rows, share of Fairlearn's time", ours.seconds / theirs, at_most=0.5)


def test_a_million_rows_beside_the_first_release(
    benchmark, timed, figure, first_release, million, tmp_path
):
    command = ("ifef", "audit", "--predictions", million, "--out")

    before = timed(*command, tmp_path / "before", rounds=3, env=first_release)
    now = benchmark.pedantic(lambda: timed(*command, tmp_path / "now", rounds=3), rounds=1)

    figure("million rows, times the first release's", now.seconds / before.seconds, at_most=1.5)
    figure("million rows, times its processor time", now.cpu_seconds / before.cpu_seconds)


def test_ten_times_the_rows(benchmark, timed, figure, million, tmp_path):
    large = write_table(tmp_path / "large.parquet", 10_000_000)
    command = ("ifef", "audit", "--out", tmp_path / "out", "--predictions")

    small = timed(*command, million, rounds=3)
    big = benchmark.pedantic(lambda: timed(*command, large), rounds=1)

    figure("ten million rows (s)", big.seconds)
    figure("ten million rows, peak memory (MB)", big.peak_mb)
    figure("ten times the rows, growth in time", big.seconds / small.seconds, at_most=11)
