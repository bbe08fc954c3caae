"""Small inputs that look ordinary and are easy to audit wrongly, given to the command."""

import json
from importlib.util import find_spec

import pytest
from PIL import Image

from ifef.core.errors import InputError
from ifef.data.datasets import discovery
from ifef.data.datasets.assembling import assemble
from ifef.data.tables import write_csv
from tests.colour_models import NAMES, patches, write_model
from tests.photos import put
from tests.shards import write_shards

PATCHES = patches(4, noise=5)
ROWS = [(f"p{n}", NAMES[label]) for n, (label, _) in enumerate(PATCHES)]


def marks(name, on, off):
    return [on if each == name else off for each in NAMES]


def lines(heading, row, mark=","):
    return "\n".join([*heading, *(mark.join(row(stem, name)) for stem, name in ROWS)])


@pytest.fixture
def audit(run, tmp_path, monkeypatch):
    """Audit in a folder of its own, and return the report."""
    monkeypatch.chdir(tmp_path)

    def audit(*flags, exit_code=0):
        result = run("audit", *flags, "--json")
        assert result.exit_code == exit_code, result.stderr
        return json.loads(result.stdout)

    return audit


def save(root, pattern):
    for (stem, name), (_, image) in zip(ROWS, PATCHES, strict=True):
        path = root / pattern.format(stem=stem, name=name)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)


MODEL = ("--model", "m.onnx", "--data", "d", "--preprocess", "unit", "--no-explain", "--no-images")
LAYOUTS = {
    "another file column": (
        "{stem}.png",
        {"metadata.csv": lines(["image_id,label"], lambda stem, name: [stem, name])},
        (),
    ),
    "another label column": (
        "val/{stem}.png",
        {"metadata.csv": lines(["file,subject"], lambda stem, name: [f"val/{stem}.png", name])},
        ("--label-column", "subject"),
    ),
    "labels in the names": ("{name}_{stem}.png", {}, ("--name-pattern", "{label}_*")),
    "a column a class": (
        "test/{stem}.png",
        {
            "test/_classes.csv": lines(
                [f"filename, {', '.join(NAMES)}"],
                lambda stem, name: [f"{stem}.png", *marks(name, "1", "0")],
                ", ",
            )
        },
        (),
    ),
    "spaces under a count": (
        "{stem}.png",
        {
            "list_attr.txt": lines(
                ["12", " ".join(NAMES)],
                lambda stem, name: [f"{stem}.png", *marks(name, " 1", "-1")],
                " ",
            )
        },
        (),
    ),
    "a test split with no labels": (
        "val/images/{stem}.png",
        {
            "test/images/x.png": "",
            "val/val_annotations.txt": lines([], lambda stem, name: [f"{stem}.png", name], "\t"),
        },
        (),
    ),
    "names with links": (
        "{name}/{stem}.png",
        {
            "../names.json": json.dumps(
                {n: [x, "https://x.example" * n] for n, x in enumerate(NAMES)}
            )
        },
        ("--classes", "names.json"),
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_image_gets_its_label(audit, tmp_path, layout):
    pattern, files, flags = LAYOUTS[layout]
    write_model(tmp_path / "m.onnx")
    save(tmp_path / "d", pattern)
    for name, text in files.items():
        put(tmp_path / "d" / name, text)

    report = audit(*MODEL, *flags)

    assert (report["overall"]["correct"], report["overall"]["n"]) == (12, 12)
    assert report["classes"] == list(NAMES)


def test_the_shards_class_order_is_that_of_a_model_with_no_names(audit, tmp_path):
    write_model(tmp_path / "m.onnx")
    save(tmp_path / "loose", "{stem}.png")
    order = dict(zip(NAMES, ("warm", "cold", "leafy"), strict=True))
    samples = [
        (f"{stem}.png", (tmp_path / f"loose/{stem}.png").read_bytes(), {"label": order[name]})
        for stem, name in ROWS
    ]
    write_shards(tmp_path / "d", samples, "parquet", 1, classes=list(order.values()))

    report = audit(*MODEL)

    assert (report["overall"]["correct"], report["classes"]) == (12, list(order.values()))


def test_numbered_training_rows_do_not_hide_a_gap(audit, tmp_path):
    write_model(tmp_path / "m.onnx")
    rows = ["file,label,split,place"]
    for n, (label, image) in enumerate(patches(80, noise=5)):
        split, place = 2 * (n % 80 < 30), n % 2
        is_wrong = split and place and n % 10 < 7
        (tmp_path / "d").mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / f"d/{n}.png")
        rows.append(f"{n}.png,{NAMES[(label + bool(is_wrong)) % 3]},{split},{place}")
    put(tmp_path / "d/metadata.csv", "\n".join(rows))

    report = audit(*MODEL, "--by", "place", "--gate", exit_code=1)

    assert (report["overall"]["correct"], report["overall"]["n"]) == (63, 90)


@pytest.mark.parametrize("mark", ["-1", "-100", "unlabelled"])
def test_a_mark_for_no_label_gives_the_audit_of_blanks(audit, tmp_path, mark):
    for name, cell in (("marked", mark), ("blank", "")):
        table = {"label": [0, 1, 2, cell] * 6, "prediction": [0, 1, 1, 2] * 6, "site": "ab" * 12}
        write_csv(tmp_path / f"{name}.csv", {**table, "site": list(table["site"])})

    marked, blank = (
        audit("--predictions", f"{x}.csv", "--by", "site") for x in ("marked", "blank")
    )

    assert (marked["cells"], marked["samples"]) == (blank["cells"], blank["samples"])
    assert (marked["overall"]["correct"], marked["overall"]["n"]) == (12, 18)
    assert f"The label {mark} is taken for none" in " ".join(marked["warnings"])


def test_rows_that_repeat_a_file_count_once_when_it_is_the_cluster(audit, tmp_path):
    rows = [f"{n}.jpg,{n % 2},{(n + (n < 12)) % 2},{'ab'[n < 40]}" for n in range(80)]
    for name, times in (("once", 1), ("often", 8)):
        put(tmp_path / f"{name}.csv", "\n".join(["file,label,prediction,site", *rows * times]))
    given = ("--by", "site", "--gate", "--predictions")

    once = audit(*given, "once.csv", exit_code=3)
    often = audit(*given, "often.csv", "--cluster", "file", exit_code=3)

    for end in ("low", "high"):
        assert often["overall"]["accuracy"][end] == pytest.approx(
            once["overall"]["accuracy"][end], abs=0.01
        )
    assert "--cluster" in " ".join(audit(*given, "often.csv", exit_code=1)["warnings"])


CHOICES = ("--labels", "t.csv", "--file-column", "shot", "--label-column", "kind")
CHOICES += ("--where", "camera=x", "--name-pattern", "{camera}_*")


@pytest.mark.parametrize("command", ["audit", "deploy", "inspect", "bench", "train", "experiment"])
def test_every_command_reads_its_data_by_the_flags(run, tmp_path, monkeypatch, command):
    """Each is stopped once it has opened the dataset."""
    monkeypatch.chdir(tmp_path)
    write_model(tmp_path / "m.onnx")
    save(tmp_path / "d", "x_{stem}.png")
    put(tmp_path / "d/y_0.png", "")
    rows = lines(["shot,kind,label", "y_0,blue,0"], lambda stem, name: [f"x_{stem}", name, "0"])
    put(tmp_path / "t.csv", rows)
    opened = []

    def stop(scan, rows):
        opened.append(assemble(scan, rows))
        raise InputError("Stopped.", "")

    monkeypatch.setattr(discovery, "assemble", stop)
    model = ("--model", "m.onnx") if command in ("audit", "deploy", "bench") else ()
    data = ("d",) if command == "inspect" else ("--data", "d")
    if command in ("train", "experiment") and not find_spec("keras"):
        pytest.skip("training needs the train extra")

    more = {"deploy": ("--variants", "fp16"), "train": ("--out", "new.onnx")}.get(command, ())

    result = run(command, *model, *data, *CHOICES, *more)

    assert opened, result.stderr
    assert dict(zip(opened[0].files, opened[0].labels.values(), strict=True)) == {
        f"x_{stem}.png": name for stem, name in ROWS
    }
