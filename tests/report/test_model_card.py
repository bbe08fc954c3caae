import pytest
from markdown_it import MarkdownIt

from ifef.audit.report import build_report
from ifef.core.evidence.evidence import Run
from ifef.core.formatting import escape_controls
from ifef.report.markdown.model_card import render_model_card
from tests.report.samples import HOSTILE, REPORTS, report_of, simulate

ModelCard = pytest.importorskip("huggingface_hub").ModelCard


def card_of(report):
    return ModelCard(render_model_card(report))


@pytest.mark.parametrize("name", REPORTS)
def test_the_hubs_own_reader_loads_any_audits_card(name):
    report = report_of(name)

    card = card_of(report)

    first = (report.heads or [report])[0]
    label = first.head and first.head.label
    overall = label.overall.miss_rate if label else first.overall.accuracy
    assert card.data.eval_results[0].metric_value == round(overall.value, 4)
    names = [each.metric_name for each in card.data.eval_results]
    assert len(names) == len(set(names))
    for title in ("What was tested", "Results by group", "What was not cleared", "Limits"):
        assert f"\n### {title}\n" in card.text
    assert ("no group is cleared" in card.text) == (report.verdict != "pass")


def test_the_metadata_gives_each_groups_error_rates_and_no_folder_of_the_user():
    run = Run(model="/home/me/secret/m.onnx", data="/home/me/secret/faces/test")
    evidence = simulate("ny", 2_000, {"race": "abc", "sex": "fm"}, run=run)
    table = evidence.predictions
    negatives = (table.attributes["race"].codes == 1) & (table.y_true == 0)

    card = card_of(build_report(evidence))

    results = {(each.metric_type, each.metric_config): each for each in card.data.eval_results}
    found = results["false_positive_rate", "race=b"]
    assert found.metric_value == pytest.approx(table.y_pred[negatives].mean(), abs=1e-4)
    assert (card.data.model_name, found.dataset_name) == ("m.onnx", "faces/test")
    assert "secret" not in card.content


def test_users_text_stays_text():
    names = (*HOSTILE[:3], "\n---\nlicense: mit", "- [x]: !!python/name:os.system")
    report = build_report(simulate("ab", 900, {"g": names}, run=Run(model="a: b\n---\n# c")))

    card = card_of(report)

    assert set(card.data.to_dict()) == {"model-index"}
    groups = {f"g={escape_controls(name)}" for name in names}
    assert {each.metric_config for each in card.data.eval_results} == {None, *groups}
    blocks = MarkdownIt("commonmark").enable("table").parse(card.text)[:-3]
    inline = [token for block in blocks for token in block.children or ()]
    assert {token.type for token in inline} == {"text"}
    assert not any(block.type == "html_block" for block in blocks)
    assert groups <= {token.content.replace("\u200b", "") for token in inline}


def test_every_head_has_its_own_results():
    report = report_of("heads")

    card = card_of(report)

    values = {each.metric_config: each.metric_value for each in card.data.eval_results}
    for own in report.heads:
        assert values[f"{own.head.name}: lighting=low"] == round(own.groups[0].accuracy.value, 4)
    assert "#### shape" in card.text and r"#### \<colour\>" in card.text
