import json
import pickle
import shlex
from types import SimpleNamespace

import numpy as np
import pytest

import ifef
from ifef.core.evidence.options import RunOptions
from ifef.inference.model.file import load_model
from ifef.inference.runners.batching import noise_image
from ifef.inference.runners.classifier import open_classifier
from ifef.inference.scoring import preparing
from ifef.workflows.audit_folder import load_evidence, load_tables
from tests.workflows.tasks.heads import spots

CLASSES = {
    "kind": ("tern", "gull", "auk"),
    "sex": ("male", "female"),
    "age": ("0-2", "3-9", "10-19", "20+"),
}
PLACES = {"kind": range(3), "sex": range(3, 5), "age": range(5, 9)}
HEADS = [f"{x}=fc[{at.start}:{at.stop}]={','.join(CLASSES[x])}" for x, at in PLACES.items()]
QUICK = {"by": "site", "explain": False, "notions": "none"}
N = 360


@pytest.fixture(scope="module")
def birds(tmp_path_factory):
    """Three heads. Only ``sex`` is worse at one site."""
    folder, rng = tmp_path_factory.mktemp("birds"), np.random.default_rng(1)
    truth = {name: rng.integers(len(classes), size=N) for name, classes in CLASSES.items()}
    present = np.hstack([np.eye(len(CLASSES[name]), dtype=bool)[truth[name]] for name in truth])
    site, noise = np.array(["north", "south"])[np.arange(N) % 2], np.full((N, 9), 14.0)
    noise[site == "south", 3:5], noise[:, 5:] = 200, 30
    files, reds = spots.draw(folder / "data", present, noise=noise)
    # Ties would leave the answer to rounding.
    scores = spots.logits(reds)
    clear = np.all(
        [np.diff(np.sort(scores[:, at]))[:, -1] > 0.01 for at in PLACES.values()], axis=0
    )
    for file in np.array(files)[~clear]:
        (folder / "data" / file).unlink()
    columns = {name: np.array(CLASSES[name])[codes] for name, codes in truth.items()}
    columns = {k: v[clear] for k, v in {"file": np.array(files), "site": site, **columns}.items()}
    spots.write_table(folder / "data" / "metadata.csv", columns)
    off = {x: np.abs(scores[:, at].argmax(axis=1) - truth[x])[clear] for x, at in PLACES.items()}
    model = spots.write_model(folder / "model.onnx", {"fc": (range(9), "Identity")})
    return SimpleNamespace(model=model, data=folder / "data", columns=columns, off=off)


@pytest.fixture(scope="module")
def audited(birds, tmp_path_factory):
    out = tmp_path_factory.mktemp("audit")
    report = ifef.audit_model(
        birds.model, birds.data, heads=HEADS, within_one="age", by="site", out=out, gate=True
    )
    return report, out


def by_name(report):
    return {own.head.name: own for own in report.heads}


def test_each_head_gets_its_own_result_and_the_worst_decides(birds, audited):
    report, heads = audited[0], by_name(audited[0])

    assert report.run.preprocess["name"] == "unit"
    assert heads["kind"].overall.correct == (birds.off["kind"] == 0).sum()
    assert heads["sex"].overall.correct == (birds.off["sex"] == 0).sum()
    assert (report.verdict, report.head.name, heads["kind"].verdict) == ("fail", "sex", "pass")
    assert report.brief.affected.group == {"site": "south"}
    assert {rule.head for rule in report.decision.rules} == set(CLASSES)
    assert report.explanations.status != "not_run"


def test_an_ordered_head_counts_within_one(birds, audited):
    age = by_name(audited[0])["age"]

    assert age.overall.correct == (birds.off["age"] <= 1).sum()
    assert age.head.exactly_right == (birds.off["age"] == 0).sum() < age.overall.correct
    assert age.calibration is None


def test_the_error_rate_is_shared_among_the_heads(birds, audited):
    alone = ifef.audit_model(birds.model, birds.data, heads=HEADS[1], preprocess="unit", **QUICK)

    shared = by_name(audited[0])["sex"].decision.rules[0].estimate
    own = alone.decision.rules[0].estimate
    assert (shared.value, shared.high) == (own.value, own.high)
    assert shared.low < own.low


def test_each_photo_is_decoded_once(birds, monkeypatch):
    decoded, decode = [], preparing.decode_photo
    monkeypatch.setattr(
        preparing, "decode_photo", lambda *a, **k: decoded.append(1) or decode(*a, **k)
    )

    ifef.audit_model(birds.model, birds.data, heads=HEADS, preprocess="unit", cache=False, **QUICK)

    assert len(decoded) == len(birds.columns["file"])


def test_the_folder_has_a_page_a_head_and_gates_again_as_it_did(audited, run, tmp_path):
    report, out = audited

    assert ifef.gate_audit(out).decision == report.decision
    assert json.loads((out / "evidence.json").read_text()) == {"format": 2, "heads": list(CLASSES)}
    assert 'href="1-kind.report.html"' in (out / "report.html").read_text(encoding="utf-8")
    assert "Each head" in (out / "summary.md").read_text(encoding="utf-8")
    assert all((out / own.head.page).exists() for own in report.heads)
    policy = tmp_path / "policy.toml"
    policy.write_text('format = 1\n[[rule]]\nhead = "kind"\nmetric = "accuracy"\nmin = 0.9\n')
    assert (run("gate", out).exit_code, run("gate", out, "--policy", policy).exit_code) == (1, 0)


def test_the_recorded_command_repeats_the_run(audited, run, tmp_path):
    words = [
        *audited[0].run.command[1:],
        "--no-explain",
        "--no-images",
        "--json",
        "--out",
        tmp_path,
    ]

    again = json.loads(run(*words).stdout)

    assert again["decision"] == audited[0].to_dict()["decision"]


def test_a_command_for_one_table_takes_a_plain_head_and_no_other(birds, audited):
    out = audited[1]

    assert load_evidence(out, head="Sex").data_spec.label_column == "sex"
    for head in (None, "age"):
        with pytest.raises(ifef.InputError, match="name one of: kind, sex"):
            load_evidence(out, head=head)
    again = ifef.audit_predictions(out / "3-age.predictions.parquet", by="kind")
    assert again.head.exactly_right == (birds.off["age"] == 0).sum()


def test_heads_may_be_outputs_of_their_own_named_in_a_file(birds, tmp_path):
    outputs = {"kind": (PLACES["kind"], "Softmax"), "out:1": (PLACES["sex"], "LogSoftmax")}
    model = spots.write_model(tmp_path / "model.onnx", outputs)
    (tmp_path / "kinds.txt").write_text("\n".join(CLASSES["kind"]))
    (tmp_path / "heads.toml").write_text(
        'format = 1\n[[head]]\nname = "kind"\nclasses = "kinds.txt"\n'
        '[[head]]\nname = "m/f"\ncolumn = "SEX"\noutput = "out:1"\nclasses = ["male", "female"]\n'
    )

    report = ifef.audit_model(
        model, birds.data, heads=tmp_path / "heads.toml", out=tmp_path / "o", **QUICK
    )

    right = [(birds.off[name] == 0).sum() for name in ("kind", "sex")]
    assert [own.overall.correct for own in report.heads] == right
    assert list(load_tables(tmp_path / "o")) == ["kind", "m/f"]


def test_a_head_is_grouped_by_the_other_heads_labels_and_never_by_its_own(birds, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text('format = 1\n[[rule]]\nmetric = "condition_gap"\nview = ["sex"]\nmax = 0.5\n')
    options = QUICK | {"by": "kind,sex", "preprocess": "unit", "policy": policy}

    report = ifef.audit_model(birds.model, birds.data, heads=HEADS, **options)

    assert [own.attributes for own in report.heads] == [("sex",), ("kind",), ("kind", "sex")]
    assert [rule.head for rule in report.decision.rules] == ["kind", "age"]


def test_a_blank_label_is_lost_to_its_own_head_alone(birds, tmp_path):
    kinds = birds.columns["kind"].copy()
    kinds[:40] = ""
    table = spots.write_table(tmp_path / "labels.csv", birds.columns | {"kind": kinds})
    spec = ifef.DataSpec(labels=table)

    kind, _, age = ifef.audit_model(
        birds.model, birds.data, heads=HEADS, data_spec=spec, preprocess="unit", **QUICK
    ).heads

    assert (kind.overall.n, age.overall.n) == (len(kinds) - 40, len(kinds))
    assert kind.overall.correct == (birds.off["kind"][40:] == 0).sum()
    assert (kind.verdict, len(kind.samples.skipped)) == ("inconclusive", 40)


def test_a_baseline_pairs_each_head_with_its_own(birds, audited, tmp_path):
    outputs = {"fc": ([0, 1, 1, *range(3, 9)], "Identity")}
    worse = spots.write_model(tmp_path / "worse.onnx", outputs)
    options = QUICK | {"policy": "regression", "baseline": audited[1], "preprocess": "unit"}

    report = ifef.audit_model(worse, birds.data, heads=HEADS, within_one="age", **options)

    assert [own.verdict for own in report.heads] == ["fail", "pass", "pass"]
    with pytest.raises(ifef.InputError, match="same heads"):
        ifef.audit_model(worse, birds.data, heads=HEADS[:2], **options)
    with pytest.raises(ifef.InputError, match="same --within-one"):
        ifef.audit_model(worse, birds.data, heads=HEADS, **options)


@pytest.mark.parametrize("reading", [{"heads": ["fc[3:5]", "fc[5:9]"]}, {"multi_label": True}])
def test_a_node_of_a_cluster_and_another_build_score_the_same(birds, reading):
    model, views = load_model(birds.model), [noise_image((12, 12))]
    runner = open_classifier(model, **reading)
    sent = pickle.loads(pickle.dumps(runner.opener()))

    for other in (sent(model, RunOptions()), runner.with_model(birds.model)):
        assert other.key == runner.key
        np.testing.assert_equal(other.outputs(views), runner.outputs(views))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--head colour=fc[0:3]", "The head colour: There is no column 'colour'"),
        ("--head kind=fc[0:30]", "has 9 values"),
        ("--head kind=fc[0:3]=gull,auk,tern", "--classes tern,gull,auk"),
        ("--head kind=fc[0:4]=tern,gull,auk", "The head kind: "),
        ("--head SEX=fc[0:2]", "twice"),
        ("--within-one sex", "two classes"),
        ("--within-one age", "There is no head 'age'"),
        ("--output fc", "--output does not apply"),
        ("--iou 0.5", "--iou does not apply"),
        ("--head kind=", "is not COLUMN=OUTPUT=CLASSES"),
    ],
)
def test_a_wrong_head_is_refused_by_name(birds, run, tmp_path, flags, words):
    given = (
        "--model",
        birds.model,
        "--data",
        birds.data,
        "--preprocess",
        "unit",
        "--out",
        tmp_path,
    )

    result = run("audit", *given, "--head", HEADS[1], *shlex.split(flags))

    assert result.exit_code == 2
    assert words in " ".join(result.stderr.split())


def test_the_face_model_gives_its_three_known_results(real_data):
    heads = [
        "race=fc[0:7]=White,Black,Latino_Hispanic,East Asian,Southeast Asian,Indian,Middle Eastern",
        "gender=fc[7:9]=Male,Female",
        "age=fc[9:18]=0-2,3-9,10-19,20-29,30-39,40-49,50-59,60-69,more than 70",
    ]
    model, options = real_data / "models" / "faces_18.onnx", QUICK | {"by": "race,gender"}

    race, gender, age = ifef.audit_model(
        model, real_data / "faces", heads=heads, within_one="age", preprocess="unit", **options
    ).heads

    found = (
        race.overall.correct,
        gender.overall.correct,
        age.head.exactly_right,
        age.overall.correct,
    )
    # Another JPEG decoder may move a few images.
    assert found == pytest.approx((452, 1051, 523, 1093), abs=3)


def test_compare_and_deploy_find_the_one_head_that_a_build_breaks(birds, audited, tmp_path):
    outputs = {"fc": ([*range(7), 5, 5], "Identity")}
    worse = spots.write_model(tmp_path / "worse.onnx", outputs)
    options = {"heads": HEADS, "within_one": "age", "preprocess": "unit", "by": "site"}
    ifef.audit_model(worse, birds.data, out=tmp_path / "later", explain=False, **options)

    compared = ifef.compare_audits(audited[1], tmp_path / "later", out=tmp_path / "compared")
    deployed = ifef.audit_deployment(
        birds.model, birds.data, variants=f"cpu:{worse}", out=tmp_path / "deployed", **options
    )

    assert (compared.verdict, compared.head) == ("fail", "age")
    assert (deployed.verdict, deployed.variants[0].comparison.head) == ("fail", "age")
    assert deployed.variants[0].comparison.overall == compared.overall
