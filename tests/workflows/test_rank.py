import csv
import json

import numpy as np
import pytest

from ifef.core.errors import InputError
from ifef.data.tables import write_csv
from ifef.workflows.audit.predictions.job import audit_predictions
from ifef.workflows.rank.job import rank_rows

GRAPH = 'format = 1\n{}\n[parents]\nhours = ["site"]\nScore = ["site", "Hours"]\n'


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    site, shift = rng.integers(2, size=(2, 400))
    hours = rng.normal(size=400) + site
    return {
        "id": [f"r{row}" for row in range(400)],
        "site": np.array(["north", "south"])[site],
        "shift": np.array(["day", "night"])[shift],
        "hours": hours,
        "score": hours + site + 0.3 * rng.normal(size=400),
    }


@pytest.mark.parametrize("method", ["swap", "causal"])
def test_a_repair_closes_the_gaps_and_says_what_it_cost(table, method):
    result = rank_rows(table, by="site,shift", method=method, top=40)

    assert result.parity[0].gap > 0.7
    assert max(each.gap_after for each in result.parity) <= 0.1 + 1e-9
    assert 0.1 < result.repair.pairs_reversed < 0.4
    assert result.top.mean_score_after <= result.top.mean_score
    assert sorted(result.order) == sorted(table["id"])


def test_top_k_meets_the_four_fifths_rule_with_the_best_of_each_group(table):
    result = rank_rows(table, by="site", method="top-k", top=80)

    north, south = (each.selected_after / each.n for each in result.top.groups)
    assert 0.8 <= north / south <= 0.9
    chosen = np.isin(table["id"], result.order[:80])
    for site in ("north", "south"):
        there = table["site"] == site
        assert table["score"][there & chosen].min() > table["score"][there & ~chosen].max()


def test_several_rankings_merge_by_borda_count():
    ranks = {"one": [1, 2, 3, 4], "two": [4, 1, 2, 3], "three": [4, 2, 1, 3]}

    result = rank_rows(
        {"name": list("abcd"), "g": list("xyxy"), **ranks},
        by="g",
        score_column="one,two,three",
        ascending=True,
    )

    assert result.order == ("b", "c", "a", "d")


def test_ties_are_not_settled_by_the_files_order():
    result = rank_rows({"g": ["a"] * 200 + ["b"] * 200, "score": [1] * 400}, by="g", top=200)

    assert 80 < result.top.groups[0].selected < 120


def test_a_column_of_ranks_read_the_wrong_way_up_gets_a_warning():
    result = rank_rows({"g": list("aab"), "rank": [1, 2, 3]}, by="g", score_column="rank")

    assert "--ascending" in result.warnings[0]


def test_a_legitimate_mediator_keeps_its_part_of_the_gap(table, tmp_path):
    gaps = []
    for line in ("", 'legitimate = ["hours"]'):
        (tmp_path / "graph.toml").write_text(GRAPH.format(line))
        result = rank_rows(table, by="site", method="causal", graph=tmp_path / "graph.toml")
        gaps.append(result.parity[0].gap_after)

    assert gaps[0] < 0.05 < 0.4 < gaps[1] < result.parity[0].gap


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GRAPH.format('legitmate = ["hours"]'), "Did you mean 'legitimate'"),
        (GRAPH.format('legitimate = ["score"]'), "no mediator"),
        (GRAPH.format("").replace("format = 1", ""), "no valid format"),
        (GRAPH.format("").replace('["site"]', '["score"]'), "has a cycle"),
        (GRAPH.format("").replace("Hours", "ours"), "Did you mean 'hours'"),
        (GRAPH.format("") + 'site = ["hours"]', "attributes have none"),
        ('format = 1\n[parents]\nscore = ["hours"]', "nothing would change"),
        ("format = 1\n[parents]\nscore = site", "not valid TOML"),
    ],
)
def test_a_doubtful_graph_is_refused(table, tmp_path, text, message):
    (tmp_path / "graph.toml").write_text(text)

    with pytest.raises(InputError, match=message):
        rank_rows(table, by="site", method="causal", graph=tmp_path / "graph.toml")


def test_audits_are_paired_by_file_and_set_beside_a_perfect_model(tmp_path):
    columns = {"file": list("abcd"), "label": [1, 0, 1, 0], "g": list("xxyy")}
    first = {**columns, "score": [0.9, 0.8, 0.3, 0.1]}
    second = {
        name: cells[::-1] for name, cells in {**columns, "score": [0.4, 0.3, 0.9, 0.6]}.items()
    }
    for name, scores in (("first", first), ("second", second)):
        audit_predictions(scores, by="g", out=tmp_path / name)

    alone = rank_rows(tmp_path / "first", top=2)
    merged = rank_rows(tmp_path / "first", tmp_path / "second", top=2)

    assert (alone.parity[0].gap, alone.parity[0].gap_from_labels) == (1, 0)
    assert (alone.top.precision, merged.top.precision) == (0.5, 1)
    assert set(merged.order[:2]) == {"a", "c"}


def test_the_command_writes_the_new_order_with_formulas_made_inert(run, table, tmp_path):
    table["id"][0] = "=1+1"
    write_csv(tmp_path / "scores.csv", table)
    arguments = ("rank", tmp_path / "scores.csv", "--by", "site,shift", "--top", 50)

    shown = run(*arguments, "--method", "top-k", "--out", tmp_path / "ranking.csv")
    result = json.loads(run(*arguments, "--method", "top-k", "--json").stdout)

    assert "meet the four-fifths rule" in " ".join(shown.stdout.split())
    assert max(map(len, shown.stdout.splitlines())) <= 80
    rows = list(csv.DictReader((tmp_path / "ranking.csv").read_text().splitlines()))
    assert [row["id"] for row in rows] == [x.replace("=", "'=") for x in result["order"]]
    by_score = sorted(rows, key=lambda row: -float(row["score"]))
    assert [int(row["rank_by_score"]) for row in by_score] == list(range(1, 401))


def test_the_input_is_never_replaced(run, table, tmp_path):
    write_csv(path := tmp_path / "scores.csv", table)
    before = path.read_bytes()

    assert run("rank", path, "--by", "site", "--out", path).exit_code == 2
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"by": None}, "needs --by"),
        ({}, {"top": 401}, "there are 400 rows"),
        ({}, {"method": "top-k"}, "--top 100"),
        ({}, {"penalty": 0.0}, "--penalty does not apply without --method top-k"),
        ({}, {"method": "swap", "max_gap": float("nan")}, "--max-gap is nan"),
        ({}, {"class_": "cat"}, "does not apply to a table"),
        ({}, {"score_column": "site"}, "is not a number"),
        ({"score": [1.0] * 399 + [None]}, {}, "row 400"),
        ({"score": [np.inf] + [1.0] * 399}, {}, "row 1 has an infinite score"),
        ({"id": ["r"] * 399 + ["Total"], "site": ["a", "b"] * 199 + ["a", ""]}, {}, "of totals"),
        ({"site": ["one"] * 400}, {}, "form 1 group"),
    ],
)
def test_bad_input_is_named(table, change, options, message):
    with pytest.raises(InputError, match=message):
        rank_rows(table | change, **{"by": "site", **options})


@pytest.mark.parametrize(
    ("name", "message"), [("scores.csv", "replace an input"), ("ranking.xlsx", "Name a .csv file")]
)
def test_the_ranking_goes_only_to_a_csv_file_that_is_no_input(table, tmp_path, name, message):
    write_csv(tmp_path / "scores.csv", table)

    with pytest.raises(InputError, match=message):
        rank_rows(tmp_path / "scores.csv", by="site", out=tmp_path / name)
