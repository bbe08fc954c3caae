"""Fitting on an audit, saving, and applying to new predictions."""

import csv
import gzip
import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from ifef.audit.report import build_report
from ifef.core.errors import InputError
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.evidence import Run
from ifef.core.evidence.predictions import NO_PREDICTION, Predictions
from ifef.data.predictions import read_predictions
from ifef.mitigation.methods import groupfair
from ifef.mitigation.methods.registry import METHODS
from ifef.mitigation.postprocessor import read_postprocessor
from ifef.workflows.audit.predictions.job import audit_predictions
from ifef.workflows.audit_folder import write_audit
from ifef.workflows.mitigate.apply import apply_postprocessor
from ifef.workflows.mitigate.fit import fit_postprocessor, mitigate_audit
from ifef.workflows.mitigate.model import AuditedModel
from ifef.workflows.mitigate.rows import fitting_half
from tests.mitigation.planted import biased, evidence_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module", autouse=True)
def short_games():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(groupfair, "_MOST_WORK", 5_000_000)
        yield


def fit_on_evidence(evidence, *, method, **options):
    return fit_postprocessor(AuditedModel(evidence), method, **options)


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    folder, evidence = tmp_path_factory.mktemp("audit"), evidence_of(biased())
    write_audit(folder, evidence, build_report(evidence, notions=(), search=False))
    return folder


@pytest.fixture(scope="module")
def fitted(audit, tmp_path_factory):
    """Return a method's result and folder, fitting it once."""
    done = {}

    def fit(method):
        if method not in done:
            out = tmp_path_factory.mktemp(method)
            done[method] = mitigate_audit(audit, method=method, out=out), out
        return done[method]

    return fit


def as_columns(table, *, labels=True):
    names = np.array(table.classes)
    columns = {"file": table.files.tolist(), "embedding": table.embeddings.tolist()}
    columns |= {f"p_{name}": table.probabilities[:, k] for k, name in enumerate(names)}
    columns |= {name: column.values().tolist() for name, column in table.attributes.items()}
    return (
        columns | dict(table.scores) | ({"label": names[table.y_true].tolist()} if labels else {})
    )


@pytest.mark.parametrize("method", METHODS)
def test_each_method_improves_its_objective_on_unseen_rows(method, fitted):
    result, out = fitted(method)

    assert (result.objective.outcome, result.rows_fitted, result.rows_reported) == (
        "better",
        2000,
        2000,
    )
    assert result.objective.after < 0.87 * result.objective.before
    assert json.loads((out / "mitigation.json").read_text())["conclusion"] == result.conclusion


@pytest.mark.parametrize("method", METHODS)
def test_the_saved_file_gives_new_rows_the_accuracy_that_was_reported(method, fitted):
    (result, out), fresh = fitted(method), biased(seed=9, rows=3000)

    corrected = apply_postprocessor(out, as_columns(fresh, labels=False), seed=0)

    right = np.array(corrected.predictions) == np.array(fresh.classes)[fresh.y_true]
    change = result.effects.overall.change
    assert change.low - 0.015 < right.mean() - fresh.correct.mean() < change.high + 0.015
    assert (corrected.probabilities is None) == result.randomised
    assert (
        read_postprocessor(out / "postprocessor.json").to_json()
        == (out / "postprocessor.json").read_text()
    )


@pytest.mark.parametrize("method", ["multicalibration", "multiaccuracy", "last-layer"])
def test_a_gain_is_seldom_claimed_for_a_model_with_no_fault(method):
    results = [
        fit_on_evidence(evidence_of(biased(seed, rows=800, lean=0)), method=method)
        for seed in range(8)
    ]
    assert [result.objective.outcome for result in results].count("better") <= 1


def test_nothing_is_learned_from_the_rows_that_are_reported_on(tmp_path):
    first, second = biased(1, rows=600), biased(2, rows=600)
    for name, labels in (("true", second.y_true), ("shuffled", np.roll(second.y_true, 1))):
        evidence = evidence_of(replace(second, y_true=labels))
        fit_on_evidence(
            evidence, fit_on=evidence_of(first), method="last-layer", out=tmp_path / name
        )
    assert len({file.read_text() for file in tmp_path.glob("*/postprocessor.json")}) == 1


def test_rows_that_both_audits_hold_are_not_reported_on():
    table = biased(rows=900)
    part = evidence_of(table.take(np.arange(500)))

    result = fit_on_evidence(evidence_of(table), fit_on=part, method="randomised")

    assert (result.rows_fitted, result.rows_reported) == (500, 400)
    with pytest.raises(InputError, match="none is left to report on"):
        fit_on_evidence(part, fit_on=part, method="randomised")


def test_relatives_of_fitted_rows_are_not_reported_on_when_clusters_are_numbers():
    fitted, audited = (
        evidence_of(
            replace(biased(seed, rows=400), scores={"person": first + np.arange(400.0) // 4}),
            cluster="person",
        )
        for seed, first in ((1, 0), (2, 75))
    )

    result = fit_on_evidence(audited, fit_on=fitted, method="randomised")

    assert result.rows_reported == 300


def test_groups_that_were_cut_at_other_thresholds_are_refused(tmp_path):
    usual, darker = (
        evidence_of(biased(seed, rows=400), run=Run(attribute_settings={"low_light_below": below}))
        for seed, below in ((1, 85), (2, 40))
    )
    write_audit(tmp_path / "darker", darker, build_report(darker, notions=(), search=False))
    fit_on_evidence(usual, method="randomised", out=tmp_path / "fit")

    with pytest.raises(InputError, match="used other thresholds"):
        fit_on_evidence(usual, fit_on=darker, method="randomised")
    with pytest.raises(InputError, match="Audit again with --low-light-below 85"):
        apply_postprocessor(tmp_path / "fit", tmp_path / "darker")


def test_embeddings_that_are_all_zero_are_bad_input():
    table = biased(rows=200)
    with pytest.raises(InputError, match="embedding that is not zero"):
        fit_on_evidence(
            evidence_of(replace(table, embeddings=0 * table.embeddings)), method="multifair"
        )


def test_related_rows_stay_on_one_side():
    table, clusters = biased(rows=600), np.arange(600) // 6
    fitting = fitting_half(table, ("a", "b"), clusters, seed=0)
    assert not set(clusters[fitting]) & set(clusters[~fitting])


def test_levelling_down_is_said_plainly():
    table = biased(classes=2)
    hard = evidence_of(replace(table, probabilities=None))

    result = fit_on_evidence(hard, method="randomised", constraint="odds", tolerance=0)

    assert "costs" in result.conclusion and "no group is shown to gain" in result.conclusion


def test_rows_with_no_prediction_stay_errors_and_are_counted():
    table = biased(rows=1000)
    lost = np.arange(1000) % 5 == 0
    broken = replace(
        table,
        y_pred=np.where(lost, NO_PREDICTION, table.y_pred),
        probabilities=np.where(lost[:, None], np.nan, table.probabilities),
    )

    result = fit_on_evidence(evidence_of(broken), method="multicalibration")

    assert result.rows_reported == 500 and result.effects.overall.after.value < 0.7
    assert "rows alone" in result.warnings[0]


def test_a_numeric_attribute_is_cut_where_it_was_when_fitted(tmp_path):
    table = biased(rows=2000)
    age = (
        20 + 40 * (table.attributes["a"].codes & table.attributes["b"].codes) + np.arange(2000) % 30
    )
    table = replace(table, attributes={}, scores={"age": age * 1.0})
    fit_on_evidence(evidence_of(table, by=("age",)), method="multicalibration", out=tmp_path)

    everyone = apply_postprocessor(tmp_path, as_columns(table))
    for rows in (np.flatnonzero(age >= 60), np.flatnonzero(age == 75)):
        some = apply_postprocessor(tmp_path, as_columns(table.take(rows)))
        assert some.probabilities == tuple(everyone.probabilities[row] for row in rows)
        assert not np.allclose(some.probabilities, table.probabilities[rows])


def test_a_new_level_is_left_alone_and_only_new_levels_are_an_error(fitted):
    table, (_, out) = biased(5, rows=200), fitted("multicalibration")
    new = np.arange(200) < 50
    codes = np.where(new, 2, table.attributes["a"].codes)
    table = replace(
        table, attributes={**table.attributes, "a": Categorical(codes, ("0", "1", "x"))}
    )

    corrected = apply_postprocessor(out, as_columns(table))

    assert np.array(corrected.probabilities)[new] == pytest.approx(table.probabilities[new])
    assert "50 rows alone" in corrected.warnings[0]
    with pytest.raises(InputError, match="The levels are a: 0, 1"):
        apply_postprocessor(out, as_columns(table.take(new)))


def test_scores_that_are_not_probabilities_are_refused_with_the_cause(fitted):
    columns = as_columns(biased(rows=50))
    columns["p_c0"] = columns["p_c0"] + 3

    with pytest.raises(InputError, match="do not sum to 1"):
        apply_postprocessor(fitted("multicalibration")[1], columns)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda plain: plain.update(format=3), "Upgrade ifef"),
        (lambda plain: plain.update(method="magic"), "method 'magic'"),
        (lambda plain: plain["classes"].pop(), "wrong shape"),
        (lambda plain: plain["arrays"].pop("chances"), "lacks chances"),
        (lambda plain: plain["arrays"]["chances"]["values"].pop(), "damaged"),
        (lambda plain: plain["arrays"]["chances"]["values"].__setitem__(0, 7), "not probabilities"),
        (lambda plain: plain.pop("attributes"), "not valid at attributes"),
    ],
)
def test_a_damaged_file_is_refused(change, message, fitted, tmp_path):
    plain = json.loads((fitted("randomised")[1] / "postprocessor.json").read_text())
    change(plain)
    (tmp_path / "p.json").write_text(json.dumps(plain))
    with pytest.raises(InputError, match=message):
        read_postprocessor(tmp_path / "p.json")


class TestCommand:
    def test_fit_apply_and_audit_the_result(self, run, audit, tmp_path):
        out, table = tmp_path / "fit", tmp_path / "corrected.csv"

        fit = run("mitigate", audit, "--method", "multicalibration", "--out", out)
        applied = run("mitigate", audit, "--apply", out, "--out", table)

        assert (fit.exit_code, applied.exit_code) == (0, 0)
        assert (
            "falls on unseen rows" in fit.stdout
            and max(map(len, fit.stdout.splitlines()[:-2])) <= 80
        )
        before = json.loads((audit / "report.json").read_text())["overall"]["accuracy"]["value"]
        assert audit_predictions(table, by="a,b").overall.accuracy.value > before + 0.01

    def test_a_column_is_not_named_for_an_audit(self, run, audit, fitted):
        saved = fitted("randomised")[1]
        done = run("mitigate", audit, "--apply", saved, "--score-column", "p", "--json")
        assert done.exit_code == 2 and "--score-column does not apply" in done.stderr

    def test_json_is_alone_on_stdout(self, run, audit, tmp_path):
        done = run("mitigate", audit, "--method", "randomised", "--out", tmp_path, "--json")
        assert json.loads(done.stdout) == json.loads((tmp_path / "mitigation.json").read_text())

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            ([], "no model to refit"),
            (["--fit-on", "x"], "--fit-on does not apply to --method refit"),
            (["--method", "josec", "--train", "x"], "--train does not apply"),
            (["--method", "multicalibrate"], "Did you mean 'multicalibration'"),
            (["--method", "josec", "--tolerance", "0"], "--tolerance does not apply"),
            (["--method", "groupfair", "--tolerance", "nan"], "--tolerance is nan"),
            (["--method", "multifair", "--constraint", "odds"], "--constraint does not apply"),
            (["--method", "randomised", "--by", "c"], "no attribute 'c'"),
            (["--method", "josec", "--by", ""], "no groups"),
            (["--method", "randomised", "--out", "{audit}"], "holds an audit"),
            (["--apply", "{audit}/report.json", "--json"], "not valid at method"),
            (["--apply", "{audit}/absent.json", "--json"], "Cannot read"),
            (["--apply", "x", "--method", "josec"], "--method does not apply"),
            (["--apply", "x"], "Give --out"),
        ],
    )
    def test_bad_usage_is_exit_2(self, arguments, message, run, audit, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        done = run("mitigate", audit, *(each.format(audit=audit) for each in arguments))
        assert done.exit_code == 2 and message in done.stderr
        assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("lacking", "method", "message"),
    [
        ("embeddings", "josec", "--embeddings"),
        ("probabilities", "groupfair", "--method josec or randomised"),
    ],
)
def test_what_a_method_needs_is_named(lacking, method, message):
    with pytest.raises(InputError, match=message):
        fit_on_evidence(evidence_of(replace(biased(rows=200), **{lacking: None})), method=method)


@pytest.fixture(scope="module")
def adult(real_data):
    """A logistic model of five numbers, on Adult's test rows. The embedding knows more."""
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import scale

    with gzip.open(real_data / "tables/adult.csv.gz", "rt") as file:
        rows = list(csv.DictReader(file))
    numbers = ("age", "education_num", "capital_gain", "capital_loss", "hours_per_week")
    records = [
        {n: float(r[n]) for n in numbers} | {n: r[n] for n in ("occupation", "marital_status")}
        for r in rows
    ]
    features = scale(DictVectorizer(sparse=False).fit_transform(records))
    labels, test = (
        np.array([int(r["label"]) for r in rows]),
        np.array([r["split"] == "test" for r in rows]),
    )
    own = scale([[float(row[name]) for name in numbers] for row in rows])
    model = LogisticRegression().fit(own[~test], labels[~test])
    columns = {"label": labels, "score": model.predict_proba(own)[:, 1]}
    columns["sex"] = np.array([row["sex"] for row in rows])
    columns["white"] = np.array([row["race"] == "White" for row in rows])
    evidence = read_predictions(
        {name: column[test] for name, column in columns.items()}, by=["sex", "white"]
    )
    return replace(evidence, predictions=replace(evidence.predictions, embeddings=features[test]))


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("multicalibration", {}),
        ("multiaccuracy", {}),
        ("last-layer", {}),
        ("randomised", {"constraint": "parity"}),
        ("randomised", {"constraint": "odds"}),
        ("groupfair", {"constraint": "parity"}),
    ],
)
def test_the_tabular_methods_improve_their_objectives_on_adult(method, options, adult):
    result = fit_on_evidence(adult, method=method, **options)

    assert result.objective.after < 0.8 * result.objective.before
    assert result.effects.overall.change.value > -0.03


def test_a_proven_loss_is_named_beside_a_gain_in_accuracy():
    # One layer for all: what mends the majority breaks a minority that looks the same to it.
    table = biased(rows=6000, classes=2, lean=0)
    minority = np.arange(6000) % 8 == 0
    logits = np.log(table.probabilities) + np.where(minority, 0, 4)[:, None] * [0, 1]
    leaning = replace(
        table,
        y_pred=logits.argmax(axis=1),
        probabilities=softmax(logits, axis=1),
        embeddings=np.c_[logits[:, 1] - logits[:, 0], np.ones(6000)],
        attributes={"who": Categorical(1 * minority, ("most", "few"))},
    )

    result = fit_on_evidence(evidence_of(leaning, by=("who",)), method="multiaccuracy")

    few = result.effects.groups[1]
    assert "Accuracy rises" in result.conclusion and few.change.high < 0
    assert f"Provenly worse: who=few (by {-100 * few.change.value:.1f} points)" in result.conclusion


def test_with_fit_on_the_report_has_the_bins_of_the_fit(tmp_path):
    younger, older = (
        evidence_of(
            replace(
                biased(seed, rows=800), attributes={}, scores={"age": low + np.arange(800.0) % 60}
            ),
            by=("age",),
        )
        for seed, low in ((1, 10), (2, 20))
    )

    result = fit_on_evidence(older, fit_on=younger, method="multicalibration", out=tmp_path)

    (age,) = read_postprocessor(tmp_path / "postprocessor.json").attributes
    sizes = np.bincount(np.searchsorted(age.edges, older.predictions.scores["age"], "right"))
    assert age.levels == younger.predictions.attribute("age").levels
    assert [(g.group["age"], g.n) for g in result.effects.groups] == [
        *zip(age.levels, sizes, strict=True)
    ]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("rows", "classes"), [(5_000, 1_000), (100_000, 10_000)])
def test_many_classes_with_no_scores_are_refused_with_no_advice_that_fails(method, rows, classes):
    labels = np.arange(rows) % classes
    table = Predictions(
        classes=tuple(map(str, range(classes))),
        y_true=labels,
        y_pred=labels,
        attributes={"a": Categorical(np.arange(rows) % 2, ("x", "y"))},
    )
    tracemalloc.start()
    with pytest.raises(InputError) as caught:
        fit_on_evidence(evidence_of(table, by=("a",)), method=method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert "--method" not in str(caught.value) and peak < 20e6


def test_more_scores_than_fit_in_memory_are_refused():
    labels = np.arange(100_000) % 10_000
    table = Predictions(
        classes=tuple(map(str, range(10_000))),
        y_true=labels,
        y_pred=labels,
        attributes={"a": Categorical(labels % 2, ("x", "y"))},
        embeddings=np.ones((100_000, 2)),
    )
    with pytest.raises(InputError, match="at most 10,000 rows"):
        fit_on_evidence(evidence_of(table, by=("a",)), method="josec")
