import csv
import gzip
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ifef.core.errors import InputError
from ifef.core.evidence.columns import WRITTEN_MISSING, Categorical
from ifef.data.tables import (
    as_table,
    csv_text,
    parse_table,
    read_table,
    reading,
    spelling_warnings,
    write_csv,
)
from ifef.data.text import decode_text

CLEAN = "name,gap,site\ncafé,0.5,NA\ndog,-1.25,\nNone,3,01\n"
CELLS = {"name": ["café", "dog", "None"], "gap": [0.5, -1.25, 3], "site": ["NA", "", "01"]}
ROWS = [dict(zip(CELLS, row, strict=True)) for row in zip(*CELLS.values(), strict=True)]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def parsed(text, **options):
    return parse_table(text.encode(), source="t.csv", **options)


def parquet(columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


SAVED = {
    "clean": CLEAN,
    "no last newline": CLEAN.strip(),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "doubled by csv.writer on windows": CLEAN.replace("\n", "\r\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons and decimal commas": GERMAN,
    "declared separator": "sep=;\r\n" + GERMAN,
    "quoted decimal commas": CLEAN.replace("0.5", '"0,5"').replace("-1.25", '"-1,25"'),
    "title rows": "Results, May 2024\n\n# by the night run\n" + CLEAN,
    "padded title rows": "Results;;\n;;\n" + GERMAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", "\u00a0\n"),
    "spaces before quotes": CLEAN.replace("NA", ' "NA"'),
    "capitals in headings": CLEAN.replace("name,gap,site", "Name,GAP,Site"),
    "separators at the ends of rows": CLEAN.replace("\n", ",,\n"),
    "separators after all but the headings": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "an empty first column": "," + CLEAN.replace("\n", "\n,"),
    "two files joined": CLEAN.replace("dog", "\ufeffname,gap,site\ndog"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": GERMAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "copied from markdown": f"```csv\n{CLEAN}```\n",
    "json under a comment": "// exported\n" + json.dumps(ROWS),
    "json": json.dumps(ROWS, indent=1),
    "json lines": "\n".join(map(json.dumps, ROWS)),
    "parquet": parquet(CELLS),
    "gzipped parquet": gzip.compress(parquet(CELLS), mtime=0),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_clean_files_cells(tmp_path, form):
    content = SAVED[form]
    (tmp_path / "t").write_bytes(content.encode() if isinstance(content, str) else content)

    table = read_table(tmp_path / "t")

    assert [name.lower() for name in table.names] == list(CELLS)
    assert table.texts("name").tolist() == CELLS["name"]
    assert table.numbers("gap").tolist() == CELLS["gap"]
    assert table.categorical("site").values().tolist() == ["NA", "missing", "01"]


def test_expected_names_find_the_headings_under_a_title_as_wide_as_the_table():
    table = parsed("Exported,1 May\nlabel,site\ncat,a\n", expect=["label"])

    assert table.names == ("label", "site")
    assert "row 2" in table.notes[0]
    assert table.place(0) == "t.csv row 3"


def test_columns_aligned_by_spaces_are_read_when_their_names_are_expected():
    table = parsed("label  score\ncat    0.5\n", expect=["label", "score"])

    assert table.numbers("score").tolist() == [0.5]


ATTRIBUTE_LIST = "3\nBald Male\n1.jpg -1  1\n2.jpg  1  1\n3.jpg -1 -1\n"


@pytest.mark.parametrize("expect", [(), ("file", "Male")])
@pytest.mark.parametrize(
    "text",
    [
        ATTRIBUTE_LIST,
        ATTRIBUTE_LIST.removeprefix("3\n"),
        ATTRIBUTE_LIST.replace("Male", "Male ").replace("\n", "\r\n"),
        ATTRIBUTE_LIST.replace("Bald", "file Bald"),
        "3;;\nBald;Male;\n1.jpg;-1;1\n2.jpg;1;1\n3.jpg;-1;-1\n",
    ],
)
def test_a_list_under_a_count_and_no_heading_for_its_files_is_read(text, expect):
    table = parsed(text, expect=expect)

    assert table.names == ("file", "Bald", "Male")
    assert table.numbers("Male").tolist() == [1, 1, -1]


@pytest.mark.parametrize("separator", "\t,; ")
@pytest.mark.parametrize("above", ["", "Annotations\n\n"])
@pytest.mark.parametrize("count", [1, 2, 9])
def test_a_list_of_images_with_no_headings_keeps_its_first_row(separator, above, count):
    rows = "".join(f"v{n}.JPEG n0{n} 0 32\n" for n in range(count))

    table = parsed(above + rows.replace(" ", separator), expect=["file", "label"])

    assert table.names == ("file", "label", "column 3", "column 4")
    assert table.texts("label").tolist() == [f"n0{n}" for n in range(count)]
    assert "no headings" in table.notes[0]


def test_the_caller_may_say_that_there_are_no_headings():
    assert parsed("a1 cat\na2 dog\n", headings=False).texts("column 2").tolist() == ["cat", "dog"]


def test_a_decimal_comma_in_every_row_is_not_taken_for_a_missing_heading():
    with pytest.raises(InputError, match="3 cells under 2 headings"):
        parsed("shot,score\n1.jpg,0,5\n2.jpg,0,25\n", expect=["score"])


def test_spaces_around_commas_do_not_part_cells():
    table = parsed("file , label\n1.jpg , cat\n2.jpg , dog\n", expect=["file", "label"])

    assert table.names == ("file", "label")


def test_one_column_is_not_cut_at_a_comma_in_a_cell():
    assert parsed("name\ncat\ntench, a fish\ndog\nfox\n").texts("name")[1] == "tench, a fish"


def test_groups_named_like_missing_values_or_numbers_stay_apart():
    attributes, scores = parsed("g,n\nNA,1\nNone,1\n01,1\n1,1\n,1\n").split_columns(["g"])

    assert attributes["g"].values().tolist() == ["NA", "None", "01", "1", "missing"]
    assert not scores


def test_the_word_missing_stays_apart_from_empty_cells():
    cells = ["missing", "", "worn"]

    for table in (parsed(csv_text({"g": cells, "n": "123"})), as_table({"g": cells})):
        assert table.categorical("g").values().tolist() == [WRITTEN_MISSING, "missing", "worn"]
    assert len(Categorical.from_values(["missing", None]).levels) == 2


def test_a_group_split_by_mixed_encodings_draws_a_warning():
    table = parse_table("g,n\ncafé,1\n".encode() + "café,2\n".encode("cp1252"), source="t")

    assert "mixes encodings" in spelling_warnings({"g": table.categorical("g")})[0]


@given(st.text("aZéÀÑßü€“ ,;", min_size=1), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unicode_is_never_taken_for_another_encoding(text, encoding):
    assert decode_text(text.encode(encoding), source="t")[0] == text


def test_levels_are_in_natural_order():
    table = parsed("g;n\n10;1\n;1\n2;1\n0,5;1\n")

    assert table.categorical("g").levels == ("0.5", "2", "10", "missing")


@pytest.mark.parametrize(
    ("name", "cells", "is_quantity"),
    [
        ("age", range(13), True),
        ("age", [*range(13), "", "NA"], True),
        ("month", [*range(12)] * 3, False),
        ("age", [*range(30), "90+"], False),
        ("room", [f"{n:02}" for n in range(30)], False),
        ("age", [*(f"{n:03}Y" for n in range(30)), "", "NA"], True),
        ("age", [*(f"{n:03}Y" for n in range(30)), "006M"], True),
        ("size", [*(f"{n} cm" for n in range(30)), "2 m"], False),
        ("seat", [*range(30), "3a"], False),
        ("person_id", range(30), False),
        ("cameraId", range(30), False),
        ("humid", range(30), True),
        ("key", [2**60 + 1024 * n for n in range(30)], False),
    ],
)
def test_only_clear_quantities_become_scores(name, cells, is_quantity):
    table = parsed(csv_text({name: cells, "other": ["x"] * len(cells)}))

    attributes, scores = table.split_columns([name])

    assert (list(scores), list(attributes)) == (([name], []) if is_quantity else ([], [name]))


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        (",", ["12.5%", "1e-3", "−2", "+.5", "#N/A"], [0.125, 0.001, -2, 0.5, np.nan]),
        (",", ['"1,234"', "7"], [1234, 7]),
        (",", ["060Y", "", "006M", "002Y"], [60, np.nan, 0.5, 2]),
        (";", ["1,5 kg", "n/a", "-2KG"], [1.5, np.nan, -2]),
        (",", ["21°C", "3.5 °C"], [21, 3.5]),
        (";", ["1,234", "7"], [1.234, 7]),
        (";", ["1.234,5", "2.000", "1,5E-2"], [1234.5, 2000, 0.015]),
        (";", ["950,5", "1.200"], [950.5, 1200]),
        (";", ["0,5", "0.125", "1.250"], [0.5, 0.125, 1.25]),
        (";", ["1 234,5", "12,5 %"], [1234.5, 0.125]),
        ("\t", ["1,234", "0,5"], [1.234, 0.5]),
        ("\t", ["1,234", "1,234,567"], [1234, 1234567]),
    ],
)
def test_numbers_are_read_as_their_writer_meant(separator, cells, expected):
    table = parsed("".join(f"{cell}{separator}x\n" for cell in ["n", *cells]).replace("x", "y", 1))

    assert table.numbers("n") == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,b,a\n1,2,3\n", "2 columns named 'a'"),
        (b'{"a": 1, "a": 2}', "key 'a' twice"),
        (b"n,b, n \n1,2,3\n", "2 columns named 'n'"),
        (b"n\tb\n1,234\tx\n", "row 2 has '1,234'.*decimal or thousands"),
        (b"n;b\n1.234,5;x\n0.125;y\n", "row 2 has '1.234,5'"),
        (b"n,b\n1,x\n\nabc,y\n", "row 4 has 'abc'"),
        (b"n,b\n1,x\n0,5,y\n2,x\n", "row 3 has 3 cells under 2 headings"),
        (b"n,b,c\n1,x,y\n2,x,y\n3,x", "row 4 has 2 cells"),
        (b'n,b\n1,"x\n2,y\n3,z\n', "row 2 opens a quote"),
        (b'n,b\n1,"x\n2,y\n3,z"\n4,w\n', "row 2 opens a quote"),
        (b'n,b\n1,x\n2,"y', "row 3 opens a quote"),
        (b"", "is empty"),
        (b"\n,,\n", "is empty"),
        (b"PK\x03\x04\x00", "Excel workbook"),
        (b"\x01\x00\x00\x00\x81\x02", "not text"),
        ("n,b\n1,café\n".encode("utf-16-be"), "UTF-16 with a byte-order mark"),
        (gzip.compress(b"n\n1\n", mtime=0)[:-6], "damaged gzip"),
        (parquet({"n": [1]})[:-9], "damaged or cut short"),
        (parquet({"n": [[1, 2]]}), "one text or number"),
        (b'{"n": 1}\n{"n": 2,\n', "line 2 is not valid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_trusted_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)

    with pytest.raises(InputError, match=message) as caught:
        read_table(tmp_path / "t.csv").numbers("n")

    assert "t.csv" in str(caught.value)


def test_a_name_that_fits_two_columns_is_refused():
    with pytest.raises(InputError, match="Site, SITE, which could each be 'site'"):
        parsed("Site,SITE\na,b\n").texts("site")


def test_a_quoted_cell_may_hold_separators_quotes_and_lines():
    table = parsed('a,b,c\n"x, ""y""\nz",1,2\nw,3,4\n')

    assert table.texts("a").tolist() == ['x, "y"\nz', "w"]


def test_ragged_rows_are_listed_when_the_caller_accounts_for_them():
    table = parsed("a,b\n1,x\n2\n3,y\n4,z,z\n5,x\n", skip_ragged=True)

    assert table.texts("a").tolist() == ["1", "3", "5"]
    assert [each.file for each in table.skipped] == ["row 3", "row 5"]


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_TABLE_BYTES", 1 << 20)
    (tmp_path / "t.gz").write_bytes(gzip.compress(b"a,b\n" * 300_000))

    with pytest.raises(InputError, match="larger than 1 MiB"):
        read_table(tmp_path / "t.gz")
    with pytest.raises(InputError, match="unpacks to more than 1 MiB"):
        parse_table(parquet({"n": np.zeros(300_000)}), source="t.parquet")


def test_a_table_of_many_blocks_keeps_its_rows_and_levels_in_step():
    count = 400_000
    table = parsed("n,site,x\n" + "".join(f"{n},site {n // 999},abcdefg\n" for n in range(count)))

    column = table.categorical("site")

    assert table.column("n").num_chunks > 1
    assert np.array_equal(table.numbers("n"), np.arange(count))
    assert np.array_equal(column.codes, np.arange(count) // 999)


def test_json_keeps_dates_as_written_and_flattens_objects_and_mixed_types():
    table = parsed('{"day": "2024-05-01", "at": {"site": "a"}, "n": 1}\n{"n": "two"}')

    assert table.texts("day").tolist() == ["2024-05-01", ""]
    assert table.texts("at.site").tolist() == ["a", ""]
    assert table.texts("n").tolist() == ["1", "two"]


def test_lists_become_a_matrix_whether_stored_or_printed():
    expected = np.array([[0.5, 1], [np.nan, np.nan], [2, -3]])
    printed = parsed('v,x\n"[0.5, 1]",a\n,a\n[ 2.  -3.],a\n')

    for table in (printed, as_table({"v": [[0.5, 1], None, [2, -3]]})):
        assert np.array_equal(table.vectors("v"), expected, equal_nan=True)
    with pytest.raises(InputError, match="row 2 has 1 values"):
        as_table({"v": [[1, 2], [3]]}).vectors("v")


def test_columns_in_memory_are_read_like_a_file():
    pandas = pytest.importorskip("pandas")
    columns = {"g": ["a", None, 1], "x": np.array([1.0, np.nan, 2.5]), "b": [True, False, True]}
    frame = pandas.DataFrame(columns).astype({"b": "category"})

    for table in map(as_table, (columns, frame)):
        assert table.categorical("g").values().tolist() == ["a", "missing", "1"]
        assert table.categorical("x").values().tolist() == ["1", "missing", "2.5"]
        assert table.texts("b").tolist() == ["true", "false", "true"]
    with pytest.raises(InputError, match="differ in length: a 1, b 2"):
        as_table({"a": [1], "b": [1, 2]})


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array(["a", None], pa.string_view()), "a"),
        (pa.array(["a", None], pa.string_view()).dictionary_encode(), "a"),
        (pa.array([19_844, None], pa.date32()), "2024-05-01"),
        (pa.array([3, None], pa.int8()).dictionary_encode(), "3"),
        (pa.array([3, None], pa.decimal128(3, 1)), "3.0"),
        (pa.array(np.array([0.5, np.nan], np.float16)), "0.5"),
        (pa.nulls(2), "missing"),
    ],
    ids=lambda value: str(getattr(value, "type", value)),
)
def test_each_arrow_type_becomes_levels(column, expected):
    table = as_table(pa.table({"x": column})).take(np.array([1, 0]))

    assert table.split_columns(["x"])[0]["x"].values().tolist() == ["missing", expected]


def test_formulas_are_written_inert_and_read_back_as_they_were(tmp_path):
    names = ["=SUM(A1)", "+a", "-1+2", "@me", "'=x", "-0.5", "a=b"]

    write_csv(tmp_path / "t.csv", {"=name": names, "n": range(7)})

    written = [row[0] for row in csv.reader((tmp_path / "t.csv").read_text().splitlines())]
    assert written == ["'=name", "'=SUM(A1)", "'+a", "'-1+2", "'@me", "''=x", "-0.5", "a=b"]
    assert read_table(tmp_path / "t.csv").texts("=name").tolist() == names
    assert "\x1b" not in csv_text({"name": ["\x1b[2J"]})


cells = st.text("ab01é中 ,;|\t\"'=-", max_size=6).map(str.strip)


@given(
    st.lists(st.tuples(cells, cells, cells), max_size=12),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_pythons_csv_module_writes_is_read_back(rows, separator, ending, encoding, quoting):
    rows = [row for row in rows if any(row) and not any(cell.startswith("'") for cell in row)]
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=separator, lineterminator=ending, quoting=quoting)
    writer.writerows([("x", "y", "z"), *rows])

    table = parse_table(buffer.getvalue().encode(encoding), source="t", expect="xyz")

    assert list(zip(*map(table.texts, "xyz"), strict=True)) == rows


pieces = st.sampled_from([*"ab1,;\t|\"' \n\r.%[]{}:é\x00\x1f", "sep=", "NA", '{"a":', "\ufeff"])


@given(st.binary(max_size=40) | st.lists(pieces, max_size=40).map(lambda x: "".join(x).encode()))
def test_any_bytes_give_a_table_or_an_input_error(payload):
    try:
        table = parse_table(payload, source="t")
        attributes, scores = table.split_columns(table.names)
    except InputError as error:
        assert "\n" in str(error)
    else:
        assert all(len(column) == len(table) for column in (attributes | scores).values())
