"""``--attribute``: a classifier as the source of a column."""

import json
import pickle

import numpy as np
import pytest
from PIL import Image

from ifef import audit_model, audit_predictions
from ifef.core.errors import InputError
from ifef.core.evidence.options import RunOptions
from ifef.data.attributes.measure import AttributeSettings
from ifef.data.images.decode import decode_photo
from ifef.inference.runners.runner import Runner
from ifef.inference.scoring import preparing
from ifef.workflows.audit_folder import load_evidence
from ifef.workflows.scoring import collect_evidence
from ifef.workflows.scoring.reopening import reopen
from ifef.workflows.taggers.opening import with_attributes
from tests.colour_models import COLOURS, NAMES, expected, write_model

SHADES = np.array([[60] * 3, [170] * 3], dtype=float)
LEVELS = np.array(["dim", "lit"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Patches whose hue gives the class, and whose brightness gives the tagger's level."""
    folder, rng = tmp_path_factory.mktemp("tagged"), np.random.default_rng(0)
    for number in range(120):
        shade = (COLOURS[number % 3] + rng.uniform(-35, 35) + rng.uniform(-5, 5, 3)).astype(
            np.uint8
        )
        (folder / "data" / NAMES[number % 3]).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (16, 16), tuple(shade)).save(
            folder / f"data/{NAMES[number % 3]}/{number}.png"
        )
    write_model(folder / "model.onnx")
    write_model(
        folder / "shade.onnx", colours=SHADES, recipe="tf", layout="NHWC", external="w.data"
    )
    return folder


def shade(folder):
    return {"shade": folder / "shade.onnx", "shade.classes": "dim,lit", "shade.preprocess": "tf"}


def audit(folder, attributes, **options):
    options = {"preprocess": "unit", "explain": False, "by": "shade", "notions": "none"} | options
    return audit_model(folder / "model.onnx", folder / "data", attributes=attributes, **options)


def truth(folder, least=0.7):
    files = [f.relative_to(folder / "data").as_posix() for f in sorted(folder.glob("data/*/*.png"))]
    chances = expected([np.asarray(Image.open(folder / "data" / file)) for file in files], SHADES)
    levels = np.where(chances.max(axis=1) >= least, LEVELS[chances.argmax(axis=1)], "missing")
    return dict(zip(files, levels.tolist(), strict=True))


def column(table, name="shade"):
    return dict(zip(table.files, table.attributes[name].values(), strict=True))


def labels(path, levels, name="shade"):
    rows = (f"{file},{file.split('/')[0]},{level}\n" for file, level in levels.items())
    path.write_text(f"file_name,label,{name}\n" + "".join(rows))
    return path


def flags(folder, *more):
    given = [
        word for item in shade(folder).items() for word in ("--attribute", "{}={}".format(*item))
    ]
    model = ("--model", folder / "model.onnx", "--data", folder / "data", "--preprocess", "unit")
    return ("audit", *model, "--no-explain", *given, *more)


def test_the_column_is_the_taggers_answer_and_every_report_says_so(folder, run, tmp_path):
    result = run(*flags(folder, "--out", tmp_path))

    evidence = load_evidence(tmp_path)
    assert column(evidence.predictions) == truth(folder)
    assert evidence.by == ("lighting", "background", "shade")
    assert not [name for name in evidence.predictions.scores if "shade" in name]
    assert f"shade={folder / 'shade.onnx'}" in evidence.run.command
    texts = [(tmp_path / name).read_text() for name in ("report.html", "summary.md")]
    assert all("shade is model-labelled" in text for text in (result.stdout, *texts))
    levels = evidence.conditions.taggings[0].levels
    assert [level.name for level in levels] == ["dim", "lit", "missing"]
    for level in levels:
        assert {truth(folder)[each.file] for each in level.samples} == {level.name}
        assert all(each.row in evidence.pictures for each in level.samples)
    assert texts[0].partition('id="tags"')[2].partition("</section>")[0].count("<img") == 18


def test_each_photo_is_decoded_once_and_a_repeat_runs_no_model(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("IFEF_CACHE_DIR", str(tmp_path))
    decoded, inferred, decode, outputs = [], [], preparing.decode_photo, Runner.outputs
    monkeypatch.setattr(
        preparing, "decode_photo", lambda *a, **k: decoded.append(1) or decode(*a, **k)
    )
    monkeypatch.setattr(Runner, "outputs", lambda r, v: inferred.append(len(v)) or outputs(r, v))

    audit(folder, shade(folder))
    assert (len(decoded), sum(inferred)) == (120, 240)
    stricter = audit(folder, shade(folder) | {"shade.unsure_below": 0.9})

    assert (len(decoded), sum(inferred)) == (120, 240)
    assert stricter.taggers[0].levels[-1].n == [*truth(folder, least=0.9).values()].count("missing")


def test_labelled_rows_keep_their_label_and_give_the_taggers_error(folder, run, tmp_path):
    said = truth(folder)
    sure, unsure = ([f for f in said if (said[f] == "missing") == each] for each in (False, True))
    given = {file: said[file] for file in sure[:40]} | dict.fromkeys(unsure[:5], "dim")
    given |= {file: "dim" if said[file] == "lit" else "lit" for file in sure[:3]}
    table = labels(tmp_path / "l.csv", {f: given.get(f, "").upper() for f in said}, "Shade")

    result = run(*flags(folder, "--labels", table, "--out", tmp_path / "out", "--json"))

    (tagging,) = json.loads(result.stdout)["taggers"]
    assert (tagging["labelled"], tagging["checked"], tagging["error"]["value"]) == (45, 40, 3 / 40)
    assert column(load_evidence(tmp_path / "out").predictions) == said | given


@pytest.mark.parametrize("fault", ["no recipe", "swapped classes"])
def test_a_tagger_that_may_mix_up_the_groups_earns_no_pass(folder, run, tmp_path, fault):
    (tmp_path / "policy.toml").write_text('format = 1\n[[rule]]\nmetric = "accuracy"\nmin = 0.5')
    gate = ("--by", "shade", "--policy", tmp_path / "policy.toml", "--out", tmp_path / "out")
    words = flags(folder, *gate)
    assert run(*words).exit_code == 0
    if fault == "no recipe":
        at = words.index("shade.preprocess=tf")
        words = words[: at - 1] + words[at + 1 :]
    else:
        swapped = {
            f: {"dim": "lit", "lit": "dim"}.get(level, "") for f, level in truth(folder).items()
        }
        words += ("--labels", labels(tmp_path / "l.csv", swapped))

    result = run(*words)

    assert result.exit_code == 3
    assert (
        "names no preprocessing" if fault == "no recipe" else "wrong in 100.0%"
    ) in result.stdout


def test_levels_that_the_metadata_spells_otherwise_are_refused(folder, run, tmp_path):
    table = labels(tmp_path / "l.csv", dict.fromkeys(truth(folder), "night"))

    result = run(*flags(folder, "--labels", table, "--out", tmp_path / "out"))

    assert result.exit_code == 2
    assert "shade.classes" in result.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shade": "absent.onnx"}, "tagger for shade cannot be used. There is no model at absent"),
        ({"shade.classes": "a,b,c"}, "scores 2 classes"),
        ({"shade.unsure_below": "70"}, "unsure_below is 70"),
        ({"shade.unsure_below": "nan"}, "unsure_below is nan"),
        ({"shade.clases": "a,b"}, "neither a setting"),
        ({"other.classes": "a,b"}, "names no tagger other"),
    ],
)
def test_a_wrong_setting_is_named(folder, change, message):
    with pytest.raises(InputError, match=message):
        audit(folder, shade(folder) | change)


def test_a_class_called_missing_is_not_taken_for_the_unsure(folder):
    report = audit(folder, shade(folder) | {"shade.classes": "missing,lit"})

    assert [each.name for each in report.taggers[0].levels] == [
        "missing (as written)",
        "lit",
        "missing",
    ]


def test_a_tagger_travels_with_its_files(folder, tmp_path):
    path = write_model(tmp_path / "t.onnx", colours=SHADES, recipe="tf", external="w.data")
    settings = with_attributes(AttributeSettings(), shade(folder) | {"shade": path}, RunOptions())
    payload, files = pickle.dumps(settings.taggers["shade"]), truth(folder)
    for file in tmp_path.iterdir():
        file.unlink()

    tagger = pickle.loads(payload)

    photos = [decode_photo((folder / "data" / file).read_bytes()) for file in files]
    numbers = dict(zip(tagger.names, tagger.measure(photos, [None] * 120).T, strict=True))
    assert tagger.attributes(numbers)["shade"].values().tolist() == list(files.values())


def test_later_commands_get_the_same_column(folder, tmp_path):
    audit(folder, shade(folder), out=tmp_path / "a")
    evidence = load_evidence(tmp_path / "a")
    rows = {"file": list(truth(folder)), "prediction": [f.split("/")[0] for f in truth(folder)]}

    again = collect_evidence(reopen(evidence, folder / "model.onnx", folder / "data"), by=["shade"])
    regrouped = audit_predictions(tmp_path / "a/predictions.parquet", by="shade")
    audit_predictions(rows, data=folder / "data", attributes=shade(folder), out=tmp_path / "b")

    assert column(again.predictions) == truth(folder)
    assert regrouped.taggers == evidence.conditions.taggings
    assert column(load_evidence(tmp_path / "b").predictions) == truth(folder)
