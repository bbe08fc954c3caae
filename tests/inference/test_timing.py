import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ifef.inference.model.file import load_model
from ifef.inference.runners.classifier import open_classifier
from ifef.inference.timing import speed
from ifef.inference.timing.rounds import Timed, summarise, time_in_turns


class Machine:
    """A clock that only the timed calls move."""

    def __init__(self):
        self.now, self.calls = 0.0, 0

    def call_of(self, cost):
        def call():
            self.calls += 1
            self.now += cost(self)

        return call

    def time(self, work, seconds):
        return time_in_turns(work, seconds=seconds, clock=lambda: self.now)


def test_percentiles_and_throughput_match_hand_computed_values():
    timing = summarise([np.arange(1.0, 51), np.arange(51.0, 102)], images=4)

    assert (timing.p50_ms.value, timing.p90_ms, timing.p99_ms) == (51, 91, 100)
    assert timing.throughput.value == pytest.approx(4000 / 51)
    assert (timing.throughput.low, timing.throughput.high) == pytest.approx(
        (4000 / 76, 4000 / 25.5)
    )


def test_a_percentile_that_no_call_lies_beyond_is_undefined():
    assert summarise([[1.0] * 99], images=1).p99_ms is None
    assert summarise([[1.0] * 9], images=1).p90_ms is None


def test_the_slow_first_call_is_not_timed():
    machine = Machine()
    call = machine.call_of(lambda m: 5.0 if m.calls == 1 else 0.002)

    (timing,) = machine.time([Timed(call, 8)], seconds=0.5)

    assert max(timing.times_ms) == pytest.approx(2)
    assert timing.throughput.value == pytest.approx(4000)
    assert timing.noise == pytest.approx(0, abs=1e-9)


def test_a_machine_that_slows_down_favours_neither_call_and_shows_as_noise():
    machine = Machine()
    call = machine.call_of(lambda m: 0.001 if m.now < 0.81 else 0.002)

    first, second = machine.time([Timed(call, 1), Timed(call, 1)], seconds=1)

    assert first.throughput.value == pytest.approx(second.throughput.value, rel=0.02)
    assert first.noise > 0.3


@given(st.lists(st.lists(st.floats(0.01, 1e4), min_size=1, max_size=30), min_size=1, max_size=5))
def test_each_figure_lies_within_its_range(rounds):
    timing = summarise(rounds, images=3)

    for figure in (timing.p50_ms, timing.throughput):
        assert figure.low * (1 - 1e-9) <= figure.value <= figure.high * (1 + 1e-9)


@pytest.mark.parametrize("provider", ["cpu", "cuda"])
def test_a_model_has_one_timing_session_at_a_time_and_on_a_gpu_a_resident_time(
    demo_model, provider, monkeypatch
):
    classifier = open_classifier(load_model(demo_model), provider="cpu")
    monkeypatch.setattr(classifier.session, "provider", provider)
    real, alive, opened = speed.open_session, weakref.WeakSet(), []

    def on_the_cpu(model, **options):
        alive.add(session := real(model, **options | {"provider": "cpu"}))
        opened.append((options["batch_size"], len(alive)))
        return session

    monkeypatch.setattr(speed, "open_session", on_the_cpu)

    (found,) = speed.measure_speeds([classifier], seconds=0.01)

    assert opened == [(1, 1), (8 if provider == "cpu" else 32, 1)]
    assert (found.resident is None) == (provider == "cpu")
