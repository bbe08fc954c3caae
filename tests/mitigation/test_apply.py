"""A row's result is its own, whatever is sent with it."""

import json

import numpy as np
import pytest
from scipy.special import expit

from ifef.core.errors import InputError
from ifef.workflows.audit.predictions.job import audit_predictions
from ifef.workflows.mitigate.apply import apply_postprocessor
from ifef.workflows.mitigate.fit import mitigate_audit

MEANINGS = {
    "second": lambda p: p,
    "first": lambda p: 1 - p,
    "predicted": lambda p: np.maximum(p, 1 - p),
}


def scored(meaning, *, rows=1500, seed=0, name="score"):
    """A model that leans to class 1 for women."""
    rng = np.random.default_rng(seed)
    sex, signal = rng.choice(["f", "m"], rows), 2 * rng.normal(size=rows)
    p = expit(signal + 2 * (sex == "f")).round(4)
    label = 1 * (rng.random(rows) < expit(signal))
    return {"sex": sex, "label": label, "prediction": 1 * (p > 0.5), name: MEANINGS[meaning](p)}


def some(columns, rows):
    return {name: np.asarray(column)[rows] for name, column in columns.items()}


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    done = {}

    def fit(meaning, method="multicalibration", name="score"):
        if (key := (meaning, method, name)) not in done:
            folder = tmp_path_factory.mktemp(meaning)
            table = scored(meaning, name=name)
            audit_predictions(table, by="sex", score_column=name, notions="none", out=folder / "a")
            mitigate_audit(folder / "a", method=method, out=folder / "fit")
            done[key] = folder / "fit" / "postprocessor.json"
        return done[key]

    return fit


def test_two_confident_rows_keep_their_predictions(fit, tmp_path):
    (tmp_path / "new.csv").write_text("sex,prediction,score\nm,0,0.99\nm,1,0.95\n")
    assert apply_postprocessor(fit("predicted"), tmp_path / "new.csv").predictions == ("0", "1")


@pytest.mark.parametrize("meaning", MEANINGS)
def test_each_meaning_gives_one_result_in_batches_of_any_size(meaning, fit):
    expected = apply_postprocessor(fit("second"), scored("second", rows=24, seed=1))
    new = scored(meaning, rows=24, seed=1)

    for size in (1, 2, 24):
        batches = (some(new, slice(at, at + size)) for at in range(0, 24, size))
        found = [apply_postprocessor(fit(meaning), each) for each in batches]
        assert np.allclose(
            np.vstack([each.probabilities for each in found]), expected.probabilities
        )
        assert not any(each.warnings for each in found)
    assert expected.changed


@pytest.mark.parametrize("meaning", MEANINGS)
def test_a_file_of_format_1_follows_each_rows_prediction_and_says_so(meaning, fit, tmp_path):
    plain = json.loads(fit(meaning).read_text()) | {"format": 1}
    del plain["score_meaning"], plain["score_column"]
    (tmp_path / "old.json").write_text(json.dumps(plain))
    new = scored(meaning, rows=40, seed=1)

    found = apply_postprocessor(tmp_path / "old.json", new)

    assert np.allclose(found.probabilities, apply_postprocessor(fit(meaning), new).probabilities)
    assert bool(found.warnings) == (meaning != "second")


def test_the_scores_column_is_remembered(fit):
    new = scored("predicted", rows=9, name="sureness")
    found = apply_postprocessor(fit("predicted", name="sureness"), new)
    assert found == apply_postprocessor(fit("predicted"), scored("predicted", rows=9))


def test_a_confidence_with_no_prediction_is_refused(fit):
    with pytest.raises(InputError, match="probability of the predicted class"):
        apply_postprocessor(fit("predicted"), {"sex": ["m"], "score": [0.9]})


@pytest.mark.parametrize("score", [1.5, 95, -3])
def test_a_score_that_is_no_probability_is_named_by_its_row(score, fit):
    with pytest.raises(InputError, match="row 2 are not probabilities"):
        apply_postprocessor(fit("second"), {"sex": ["m", "f"], "score": [0.2, score]})


@pytest.mark.parametrize(
    "scores",
    [
        {"p_1": [1.0]},
        {"p_0": [0.0]},
        {"p_0": [0], "p_1": [100]},
        {"0_prob": [0], "1_prob": [1]},
        {"probabilities": [[-50.0, 0.0]]},
    ],
)
def test_one_sure_row_is_read_in_any_spelling(scores, fit):
    expected = apply_postprocessor(fit("second"), {"sex": ["f"], "score": [1.0]})
    found = apply_postprocessor(fit("predicted"), {"Sex": ["F"], **scores})
    assert np.allclose(found.probabilities, expected.probabilities)


def test_seeded_draws_belong_to_the_row_and_follow_the_chances(fit):
    saved = fit("second", "groupfair")
    new = scored("second", rows=1200, seed=2) | {"id": np.arange(1200)}
    order = np.random.default_rng(0).permutation(1200)[:400]

    def drawn(columns, seed):
        return np.array(apply_postprocessor(saved, columns, seed=seed).predictions, dtype=int)

    whole = drawn(new, 0)

    assert np.array_equal(drawn(some(new, order) | {"label": order % 2}, 0), whole[order])
    assert not np.array_equal(drawn(new, 1), whole)
    assert not np.array_equal(drawn(new, None), drawn(new, None))
    assert whole.mean() == pytest.approx(drawn(new, None).mean(), abs=0.02)


def test_equal_rows_each_get_their_own_draw(fit, tmp_path):
    plain = json.loads(fit("second", "randomised").read_text())
    chances = plain["arrays"]["chances"]
    chances["values"] = [0.2, 0.8] * (len(chances["values"]) // 2)
    (tmp_path / "p.json").write_text(json.dumps(plain))
    rows = {"sex": ["m"] * 4000, "score": [0.9] * 4000}

    found = apply_postprocessor(tmp_path / "p.json", rows, seed=0)

    assert found.predictions.count("1") / 4000 == pytest.approx(0.8, abs=0.02)


def test_indices_start_where_they_did_in_the_fit(tmp_path):
    table = scored("second")
    table |= {name: table[name] + 1 for name in ("label", "prediction")}
    audit_predictions(table, by="sex", classes="no,yes", notions="none", out=tmp_path / "a")
    mitigate_audit(tmp_path / "a", method="multicalibration", out=tmp_path / "fit")

    found = apply_postprocessor(
        tmp_path / "fit", {"sex": ["m"], "prediction": [1], "score": [0.01]}
    )

    assert (found.predictions, found.changed) == (("no",), 0)
