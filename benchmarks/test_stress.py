"""What the stress test costs."""

import json

import pytest


@pytest.mark.parametrize("flags", [(), ("--no-explain",)], ids=["default", "no-explain"])
def test_a_stress_test_against_a_plain_audit(benchmark, figure, timed, real_data, tmp_path, flags):
    command = (
        *("ifef", "audit", "--model", real_data / "models/five_baseline.onnx", "--no-cache"),
        *("--data", real_data / "five/test", "--preprocess", "unit", "--out", tmp_path, *flags),
    )

    plain = timed(*command)
    stressed = benchmark.pedantic(lambda: timed(*command, "--stress", "--json"), rounds=1)

    name = " ".join(("audit of five/test", *flags))
    assert len(json.loads(stressed.stdout)["stress"]["edits"]) == 9
    figure(name, plain)
    figure(f"{name} --stress", stressed)
    figure(f"{name}: CPU time with --stress over without", stressed.cpu_seconds / plain.cpu_seconds)
    figure(f"{name}: time with --stress over without", stressed.seconds / plain.seconds, at_most=5)
