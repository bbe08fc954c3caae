"""``ifef mitigate`` beside a plain audit of the same photos, and the memory of a large fit."""

_LARGE_FIT = """
import numpy as np
from ifef.core.storage.matrices import new_matrix
from ifef.mitigation.refit.crossfit import FittingRows, cross_fit

rows, classes, rng = 100_000, 1_000, np.random.default_rng(0)
y_true, centres = rng.integers(classes, size=rows), rng.normal(size=(classes, 2048))
features = new_matrix(rows, 2048)
for piece in np.split(np.arange(rows), 100):
    features[piece] = centres[y_true[piece]] + 5 * rng.standard_normal((1000, 2048), "f")
fit = cross_fit(
    FittingRows(
        features=features,
        y_true=y_true,
        groups=rng.integers(4, size=rows),
        relatives=np.arange(rows),
        classes=classes,
        before=rng.random(rows) < 0.7,
    ),
    target="balanced",
    seed=0,
)
print(np.mean(fit.probabilities.argmax(axis=1) == y_true))
"""


def test_a_refit_takes_at_most_three_audits(benchmark, timed, figure, real_data, tmp_path):
    model, data = real_data / "models/five_baseline.onnx", real_data / "five/train"
    plain = ("--preprocess", "unit", "--no-explain", "--no-cache", "--out", tmp_path / "audit")
    audit = timed("ifef", "audit", "--model", model, "--data", data, *plain)

    command = ("ifef", "mitigate", tmp_path / "audit", "--no-cache", "--out", tmp_path / "fit")
    refit = benchmark.pedantic(lambda: timed(*command), rounds=1)

    figure("audit of 4,039 photos, with no explanations", audit)
    figure("refit on them", refit)
    figure("refit over audit", refit.seconds / audit.seconds, at_most=3)


def test_a_large_fit_stays_within_its_memory(benchmark, timed, figure):
    fit = benchmark.pedantic(lambda: timed("python", "-c", _LARGE_FIT), rounds=1)

    figure("fit on 100,000 rows of 1,000 classes", fit)
    figure("its accuracy", float(fit.stdout), at_least=0.7)
    # 2,000 MB of it are mapped files, which the system takes back when it needs the room.
    figure("its peak memory, MB", fit.peak_mb, at_most=4500)
