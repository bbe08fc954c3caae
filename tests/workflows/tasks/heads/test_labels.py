from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import confusion_matrix, roc_auc_score

import ifef
from ifef.workflows.audit_folder import load_tables
from tests.workflows.tasks.heads import spots

NAMES = ("Mass", "Edema", "Pleural effusion", "Hernia")
QUICK = {"by": "site", "explain": False, "notions": "none"}
STATED = QUICK | {"preprocess": "unit", "classes": NAMES}
N = 400


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """Four labels, with no table of their own. Edema is missed in the south."""
    folder, rng = tmp_path_factory.mktemp("scans"), np.random.default_rng(2)
    truth = rng.random((N, 4)) < [0.5, 0.4, 0.2, 0.06]
    site = np.array(["north", "south"])[np.arange(N) % 2]
    shown = np.pad(truth, [(0, 0), (0, 5)])
    shown[(site == "south") & (rng.random(N) < 0.6), 1] = False
    files, reds = spots.draw(folder / "data", shown, noise=16)

    def model(last="Sigmoid", **options):
        path = folder / f"{last}{len(options)}.onnx"
        return spots.write_model(path, {"y": (range(4), last)}, **options)

    def audit(columns, *, model=model(), **options):  # noqa: B008
        table = spots.write_table(folder / "t.csv", {"file": files, "site": site, **columns})
        spec = ifef.DataSpec(labels=table, label_column=options.pop("label_column", None))
        return ifef.audit_model(model, folder / "data", data_spec=spec, **options)

    return SimpleNamespace(
        truth=truth,
        site=site,
        scores=expit(spots.logits(reds[:, :4])),
        columns=dict(zip(NAMES, truth.T.astype(int), strict=True)),
        lists=[np.array(NAMES)[row].tolist() for row in truth],
        model=model,
        audit=audit,
    )


def counts(report):
    overall = {own.head.name: own.head.label.overall for own in report.heads}
    return {x: (e.negatives, e.false_alarms, e.positives, e.missed) for x, e in overall.items()}


def expected(scans, thresholds=(0.5,) * 4):
    tables = map(confusion_matrix, scans.truth.T, (scans.scores >= thresholds).T)
    return {
        x: (t[0].sum(), t[0, 1], t[1].sum(), t[1, 0]) for x, t in zip(NAMES, tables, strict=True)
    }


def test_sigmoids_are_recognised_with_no_flag_and_never_scaled(scans, tmp_path):
    report = scans.audit(scans.columns, by="site", out=tmp_path, gate=True)

    stored = [table.predictions.probabilities[:, 1] for table in load_tables(tmp_path).values()]
    np.testing.assert_allclose(np.transpose(stored), scans.scores, atol=1e-5)
    assert counts(report) == expected(scans)
    assert (report.verdict, report.head.name) == ("fail", "Edema")
    assert (report.brief.affected.class_, report.brief.affected.group) == (
        "Edema",
        {"site": "south"},
    )
    assert report.run.preprocess["name"] == "unit"
    assert "Misses and false alarms of Edema" in (tmp_path / "report.html").read_text("utf-8")
    assert ifef.gate_audit(tmp_path).decision == report.decision


def test_each_label_has_its_threshold_and_its_figures_by_group(scans):
    report = scans.audit(scans.columns, threshold="0.3,pleural_effusion=0.9", **STATED)

    assert counts(report) == expected(scans, (0.3, 0.3, 0.9, 0.3))
    for place, own in enumerate(report.heads):
        for found in own.head.label.groups:
            rows = scans.site == found.group["site"]
            area = roc_auc_score(scans.truth[rows, place], scans.scores[rows, place].round(6))
            assert found.auc.value == pytest.approx(area, abs=2e-3)


@pytest.mark.parametrize("last", ["Sigmoid", "Identity"])
@pytest.mark.parametrize(
    "write",
    [
        lambda names: "|".join(names) or "No Finding",
        lambda names: " ".join(str(NAMES.index(name)) for name in names),
        str,
    ],
)
def test_a_list_in_one_column_gives_the_same_as_a_column_each(scans, last, write):
    columns = {"Finding Labels": list(map(write, scans.lists))}

    assert counts(scans.audit(columns, model=scans.model(last), **STATED)) == expected(scans)


def test_a_blank_or_minus_one_leaves_the_image_out_for_that_label_alone(scans):
    mass = [-1] * 30 + [""] * 20 + scans.columns["Mass"][50:].tolist()

    report = scans.audit(scans.columns | {"Mass": mass}, **STATED)

    assert [own.overall.n for own in report.heads] == [N - 50, N, N, N]
    assert counts(report)["Mass"][2] == scans.truth[50:, 0].sum()
    assert (report.heads[0].samples.left_out, report.heads[0].samples.skipped) == (50, ())


def test_a_label_that_is_never_predicted_does_not_pass(scans):
    (mass,) = scans.audit(scans.columns, heads="mass", **STATED).heads
    (hernia,) = scans.audit(scans.columns, heads="hernia", threshold=0.999, **STATED).heads

    assert mass.verdict == "pass"
    assert hernia.overall.accuracy.value > 0.9
    assert (hernia.verdict, hernia.head.label.overall.miss_rate.value) == ("inconclusive", 1)


@pytest.mark.parametrize("shift", [-6, 5])
def test_the_recipe_is_found_however_the_scores_are_shifted(scans, shift):
    report = scans.audit(scans.columns, model=scans.model(shift=shift), heads="Mass", **QUICK)

    assert report.run.preprocess["name"] == "unit"


@pytest.mark.parametrize("recipe", [None, "unit"])
def test_a_wrong_order_is_refused_with_the_one_that_fits(scans, recipe):
    columns = {"labels": ["|".join(names) for names in scans.lists]}

    with pytest.raises(ifef.InputError, match="--classes 'Mass,Edema,Pleural effusion,Hernia'"):
        scans.audit(columns, preprocess=recipe, **QUICK)


def test_a_wrong_recipe_is_refused_and_not_reported_as_an_even_model(scans):
    with pytest.raises(ifef.InputError, match="near chance"):
        scans.audit(scans.columns, preprocess="raw", **QUICK)


def test_a_label_that_the_data_cannot_judge_is_named_and_not_passed(scans):
    columns = scans.columns | {"Hernia": [0] * N}

    report = scans.audit(columns, **STATED)

    assert list(counts(report)) == list(NAMES[:3])
    assert any("no part of the verdict: Hernia" in warning for warning in report.warnings)
    with pytest.raises(ifef.InputError, match="with and without Hernia"):
        scans.audit(columns, heads="Hernia", **STATED)


def test_a_softmax_is_not_multi_label(scans):
    with pytest.raises(ifef.InputError, match="is a softmax"):
        scans.audit(scans.columns, model=scans.model("Softmax"), multi_label=True, **STATED)


def test_class_folders_are_one_label_an_image_unless_the_user_says_otherwise(scans, tmp_path):
    for place, name in enumerate(NAMES):
        spots.draw(tmp_path / name, np.eye(9, dtype=bool)[[place] * 6], noise=3)
    options = STATED | {"by": None}

    one = ifef.audit_model(scans.model(), tmp_path, **options)
    each = ifef.audit_model(scans.model(), tmp_path, multi_label=True, **options)

    assert (one.heads, one.overall.correct) == ((), 24)
    assert counts(each) == dict.fromkeys(NAMES, (18, 0, 6, 0))


def test_a_fault_in_the_labels_is_named_though_no_flag_says_multi_label(scans):
    misspelt = ["|".join(names).replace("Hernia", "Hernai") for names in scans.lists]

    with pytest.raises(ifef.InputError, match="Did you mean 'Hernia'"):
        scans.audit({"labels": misspelt}, **STATED)
    with pytest.raises(ifef.InputError, match="give --classes their names"):
        scans.audit(scans.columns | {"Fracture": scans.columns["Mass"]}, **QUICK)
