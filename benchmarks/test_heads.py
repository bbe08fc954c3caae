"""What it costs to audit three heads in place of one."""

import json
import statistics

import pytest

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
