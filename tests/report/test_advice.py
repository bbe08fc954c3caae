"""What ``compare``, ``deploy`` and ``mitigate`` tell their reader to do."""

import re
from dataclasses import replace

import pytest

from ifef.audit.compare.comparison import compare
from ifef.core.estimates import Estimate
from ifef.core.evidence.evidence import Picture, Run
from ifef.core.formatting import percent
from ifef.report.html.mitigation import render_mitigation_page, render_refit_page
from ifef.report.markdown.parts import opening
from ifef.report.terminal.comparison import render_comparison
from ifef.report.wording.advice import ShipAdvice
from ifef.report.wording.comparison import comparison_advice
from ifef.report.wording.mitigation import mitigation_advice, refit_advice
from tests.report.samples import HOSTILE, comparison_of, printed
from tests.report.test_ci_files import PARSER
from tests.report.test_html import assert_whole, section, words
from tests.tables import from_counts


@pytest.mark.parametrize("outcome", ["better", "mixed", "worse", "unproven"])
@pytest.mark.parametrize("verdict", ["pass", "inconclusive", "fail"])
def test_a_refit_ships_only_when_it_is_better_for_all_and_passes(refit, outcome, verdict):
    decision = replace(refit.decision_after, verdict=verdict)

    advice = refit_advice(replace(refit, outcome=outcome, decision_after=decision))

    assert (advice.action == "Ship") == bool(advice.file)
    assert (advice.action == "Ship") == ((outcome, verdict) == ("better", "pass"))
    assert (advice.action == "Do not ship") == (outcome == "worse" or verdict == "fail")


def test_a_refits_page_gives_the_file_who_gains_the_photos_and_the_trade_off(refit):
    pictures = {flip.row: Picture(b"photo") for flip in refit.comparison.flips}

    page = render_refit_page(refit, pictures)

    assert_whole(page)
    first = words(section(page, "decision"))
    assert re.match(r". Ship.*model\.onnx ?Who gains ?Class chair .*31\.2% 10 of 32", first)
    assert not re.search(r"(?i)\bcells?\b|noise|_gap", first), first
    assert section(page, "flips").count("<img") == len(pictures) > 10
    for trial in refit.trials:
        assert f"Pressure {trial.pressure:g}: {percent(trial.weakest)}" in page


def test_a_refit_that_harms_someone_leads_with_them(refit):
    worse = comparison_of("worse")
    loser = next(each for each in worse.cells if each.significant)

    advice = refit_advice(replace(refit, outcome="mixed", comparison=worse, losers=(loser,)))

    assert (advice.disparity.class_, advice.disparity.group) == (loser.class_, loser.group)
    assert advice.disparity.other.count - advice.disparity.own.count == loser.broken - loser.fixed
    assert not advice.gained


@pytest.mark.parametrize(
    ("outcome", "change", "action"),
    [("better", 0.03, "Hold"), ("worse", 0.03, "Do not ship"), ("better", -0.03, "Do not ship")],
)
def test_no_post_processor_ships_unjudged(post_processor, outcome, change, action):
    effects = post_processor.effects
    overall = replace(effects.overall, change=Estimate(change, change - 0.01, change + 0.01))
    result = replace(
        post_processor,
        objective=replace(post_processor.objective, outcome=outcome),
        effects=replace(effects, overall=overall, groups=(overall,)),
    )

    page = render_mitigation_page(result)

    assert mitigation_advice(result).action == action
    assert_whole(page)
    assert words(section(page, "decision"))[2:].startswith(action)


@pytest.mark.parametrize("randomised", [False, True])
def test_a_post_processors_proven_loss_is_in_its_reason(post_processor, randomised):
    rates = {"before": Estimate(0.9), "after": Estimate(0.7), "change": Estimate(-0.2, -0.3, -0.1)}
    loser = replace(post_processor.effects.overall, class_="dog", n=100, **rates)
    effects = replace(post_processor.effects, losers=(loser,))

    advice = mitigation_advice(replace(post_processor, effects=effects, randomised=randomised))

    assert "class dog goes from 90.0% to 70.0% right" in advice.why
    assert randomised or (advice.disparity.own.count, advice.disparity.other.count) == (70, 90)


@pytest.mark.parametrize(
    ("later", "cause"),
    [
        ({"model_sha256": "b"}, "The new model itself"),
        ({"preprocess": {"mean": 1}}, "same file, but the preprocessing differs"),
        ({"provider": "cuda"}, "it ran on cpu and then cuda"),
    ],
)
def test_a_comparison_opens_with_the_decision_and_names_what_differs(later, cause):
    run = Run(model="m.onnx", model_sha256="a", preprocess={"mean": 0}, provider="cpu")
    before = replace(from_counts([[90] * 4] * 2, 100), run=run)
    after = replace(from_counts([[60] * 4, [90] * 4], 100), run=replace(run, **later))
    comparison = replace(compare(before, after), verdict="fail", reason="It fell.")

    text = " ".join(printed(render_comparison(comparison)).split())

    assert re.match(f"DO NOT SHIP It fell. Affected: Class c0: .* Cause: .*{cause}.* Next: ", text)
    assert "Of 120 broken images there, 120 are c0 now taken for c1." in text


def test_a_gain_is_given_no_cause():
    advice = comparison_advice(replace(comparison_of("better"), verdict="pass"))

    assert advice.gained and [*advice.facts()] == ["Who gains", "Next"]


@pytest.mark.parametrize("text", [*HOSTILE, "~~~\n# a", " ~~~"])
def test_users_text_stays_text_in_a_summarys_opening(text):
    advice = ShipAdvice(
        verdict="pass", why=text, disparity=None, next_step=text, command=text, file=text
    )

    blocks = PARSER.parse(opening(advice))

    inline = {token.type for block in blocks for token in block.children or ()}
    assert inline == {"text", "strong_open", "strong_close"}
    assert [block.type for block in blocks][-2:] == ["bullet_list_close", "fence"]
