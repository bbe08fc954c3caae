import numpy as np
import pytest
from scipy.optimize import minimize

from ifef.core.errors import InputError
from ifef.core.evidence.columns import Categorical
from ifef.embeddings.probes import probe_accuracy
from ifef.embeddings.projections import (
    Projection,
    fit_josec,
    fit_nullspace,
    shared_direction,
)


def column(codes):
    return Categorical(np.asarray(codes, dtype=int), ("0", "1"))


def planted(seed=0, size=4000):
    """Axes 0 and 1 hold a and b, axis 2 only their interaction, and axis 3 the class."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=size)
    a, b = (rng.random(size) < 0.3 + 0.4 * y).astype(int), rng.integers(2, size=size)
    z = rng.normal(size=(size, 24)) * np.linspace(1, 3, 24)
    z[:, :4] += 4 * np.column_stack([a, b, a ^ b, y])
    return z @ np.linalg.qr(rng.normal(size=(24, 24)))[0], a, b, y


def probed(z, codes):
    return probe_accuracy(z[2000:3000], codes[2000:3000], z[3000:], codes[3000:])[0].value


def test_two_planes_give_the_line_that_they_share():
    e1, e2, e3 = np.eye(3)

    u, tied = shared_direction([np.array([e1, e2]), np.array([-e1, e3])], spread=np.eye(3))

    assert u == pytest.approx(e1)
    assert not tied


def test_the_shared_direction_is_the_optimum_that_a_numerical_search_finds():
    rng = np.random.default_rng(1)
    bases = [np.linalg.qr(rng.normal(size=(6, 2)))[0].T for _ in range(3)]
    unit = {"type": "eq", "fun": lambda v: v @ v - 1}
    search = minimize(
        lambda v: -np.sum((np.vstack(bases) @ v) ** 2), np.eye(6)[0], constraints=unit, tol=1e-12
    )

    u, _ = shared_direction(bases, spread=np.eye(6))

    assert abs(u @ search.x) == pytest.approx(1, abs=1e-6)


def test_josec_warns_of_a_tie_and_takes_the_stronger_direction():
    a, b = np.array([[0, 0, 1, 1], [0, 1, 0, 1]])

    projection = fit_josec(np.column_stack([a, 5.0 * b, np.ones(4)]), [column(a), column(b)])

    assert projection.directions[0] == pytest.approx([0, 1, 0])
    assert "equally near" in projection.warnings[0]


def test_josec_refuses_an_attribute_that_is_the_class():
    z, _, _, y = planted(size=50)

    with pytest.raises(InputError, match="nothing to project out"):
        fit_josec(z, [column(y)], classes=y)


def test_a_projected_vector_has_unit_length_unless_nothing_is_left():
    u = np.array([[0.6, 0.8, 0.0]])

    projected = Projection(u, renormalise=True).apply(np.array([[3, 4, 0], [3, 4, 2], [0, 0, 0.0]]))

    assert projected == pytest.approx(np.array([[0, 0, 0], [0, 0, 1], [0, 0, 0]]))


def test_null_space_projection_hides_groups_on_unseen_rows_and_keeps_the_class():
    z, a, b, y = planted()

    projection = fit_nullspace(z[:2000], [column(a[:2000]), column(b[:2000])], classes=y[:2000])

    after = projection.apply(z)
    assert min(probed(z, b), probed(z, a ^ b)) > 0.9
    assert max(probed(after, b), probed(after, a ^ b)) < 0.56
    assert probed(after, y) > 0.9
    size = len(projection.directions)
    assert projection.directions @ projection.directions.T == pytest.approx(np.eye(size), abs=1e-8)
    assert not projection.warnings


def test_null_space_projection_says_when_it_ran_out_of_rounds():
    z, a, _, _ = planted()

    assert "still found" in fit_nullspace(z, [column(a)], rounds=0).warnings[0]


def test_constant_embeddings_have_nothing_to_remove():
    assert len(fit_nullspace(np.ones((6, 3)), [column([0, 1] * 3)]).directions) == 0


def test_a_probe_of_noise_covers_chance_however_unequal_the_levels():
    rng = np.random.default_rng(0)
    covered = 0
    for _ in range(100):
        z, codes = rng.normal(size=(600, 4)), rng.choice(3, 600, p=[0.8, 0.15, 0.05])
        accuracy, chance = probe_accuracy(z[:300], codes[:300], z[300:], codes[300:])
        covered += accuracy.low <= chance <= accuracy.high

    assert covered >= 90
