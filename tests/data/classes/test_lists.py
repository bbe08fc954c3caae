import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ifef.core.errors import InputError
from ifef.data.classes.lists import read_classes
from ifef.data.classes.maps import read_class_map


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("lists") / "names.txt"

    def save(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        "dog\ncafé table\ncat",
        "\r\n dog \r\n\r\ncafé table\r\ncat\r\n\r\n",
        "# in the model's order\ndog\ncafé table\ncat\n",
        "dog, café table, cat\n",
        "dog;café table;cat;",
        'dog;;\n"café table";;\ncat;;\n',
        "Class\ndog\ncafé table\ncat\n",
        "0 dog\n1 café table\n2 cat\n",
        "1. dog\n2. café table\n3. cat\n",
        "2: cat\n0: dog\n1: café table\n",
        "dog,0\ncat,2\ncafé table,1\n",
        "index,name\n2,cat\n0,dog\n1,café table\n",
        "name\tid\ncat\t2\ndog\t0\ncafé table\t1\n",
        '["dog", "café table", "cat"]',
        "['dog', 'café table', 'cat']",
        '{"2": "cat", "0": "dog", "1": "café table"}',
        "{0: 'dog', 1: 'café table', 2: 'cat'}",
        '{"cat": 2, "dog": 0, "café table": 1}',
        '{"0": ["n1", "dog"], "1": ["n2", "café table"], "2": ["n3", "cat"]}',
        '{"model_type": "vit", "id2label": {"0": "dog", "1": "café table", "2": "cat"}}',
        "path: data\nnames:\n  0: dog\n  1: café table # outdoors\n  2: cat\nnc: 3\n",
        "nc: 3\nnames: ['dog', 'café table', 'cat']\n",
        '```json\n// exported\n["dog", "café table", "cat"]\n```\n',
        "names:\n- dog\n- café table\n- cat\n",
        "names: {0: dog, 2: cat, 1: café table}\n",
        "names: [dog,\n  café table, cat]  # three\ndownload: |\n  print('a: b')\n",
        "names: dog, café table, cat\n",
        "[dog, café table, cat]",
        '{\n\t"1": "dog",\n\t"3": "cat",\n\t"2": "caf\\u00e9 table"\n}',
        '{"0": ["dog", "http://a.test/0"], "1": ["café table", ""], "2": ["cat", null]}',
        '[["dog", "n02084071"], ["café table", "n04379243"], ["cat", "n02121808"]]',
        '[{"id": 2, "name": "cat"}, {"id": 0, "name": "dog"}, {"id": 1, "name": "café table"}]',
        '{"size": [3, 8], "model": {"head": {"label_names": ["dog", "café table", "cat"]}}}',
        '{"version": "1", "outputs": {"0": "dog", "1": "café table", "2": "cat"}}',
    ],
)
def test_each_way_of_listing_gives_the_same_order(saved, text):
    assert read_classes(saved(text)) == ("dog", "café table", "cat")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_windows_encodings_are_read(saved, encoding):
    assert read_classes(str(saved("café\r\nthé\r\n", encoding))) == ("café", "thé")


@pytest.mark.parametrize(
    "names",
    [
        ("2", "0", "1"),
        ("1 star", "2 stars", "3 stars"),
        ("0-17", "18-64", "65+"),
        ("tench, Tinca tinca", "goldfish, Carassius auratus"),
        ("NA", "None", "[bold]"),
    ],
)
def test_names_that_look_like_something_else_stay_whole(saved, names):
    assert read_classes(saved("\n".join(names))) == names


@pytest.mark.parametrize("flow", [True, False])
@pytest.mark.parametrize("numbered", [True, False])
@given(st.lists(st.text("a0 ,#:'\"[]{}-é", min_size=1).map("x{}x".format), min_size=1, unique=True))
def test_any_names_that_yaml_writes_are_read_back(saved, flow, numbered, names):
    plain = {"names": dict(enumerate(names)) if numbered else names}
    text = yaml.safe_dump(plain, default_flow_style=None if flow else False)

    assert read_classes(saved(f"nc: {len(names)}\n{text}")) == tuple(names)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("names: [no, on, 01, 1.10, null, 7]", ("no", "on", "01", "1.10", "null", "7")),
        ("names: {0: cat, 1: dog}", ("cat", "dog")),
        ("names: ['cat, tabby', 'pen #2']", ("cat, tabby", "pen #2")),
        ("names: {0: 5, 1: 0}", ("5", "0")),
        ("{'0': 0, '10': 1, '2': 2}", ("0", "10", "2")),
        ("index,name\n1,pen\n0,tabby, tabby cat\n", ("tabby, tabby cat", "pen")),
    ],
)
def test_names_keep_their_spelling(saved, text, names):
    assert read_classes(saved(text)) == names


def test_names_may_be_typed_or_passed_as_a_sequence():
    assert read_classes(' a/b, "c, d" ,e') == ("a/b", "c, d", "e")
    assert read_classes([0, 1]) == ("0", "1")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("clases.txt", "Cannot read clases.txt"),
        ("cat,,dog", "empty name at position 2"),
        ("", "no names"),
        ("cat,dog,cat", "cat more than once"),
        ('{"0": "cat", "2": "dog"}', "where 1 is due"),
        ("0: cat\n2: dog", "where 1 is due"),
        ('["cat", null]', "not a list of classes"),
        ('["cat", "dog"', "not valid JSON"),
        ("names: {0: cat, 0: dog}", "key 0 twice"),
        ('{"age_labels": ["a", "b"], "sex_labels": ["f", "m"]}', "several lists"),
        ([str(n) for n in range(50_001)], "limit is 50,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_list_is_refused(spec, message):
    with pytest.raises(InputError, match=message):
        read_classes(spec)


@pytest.mark.parametrize(
    "text",
    [
        "beagle,dog\npug,dog\n281,cat\n",
        "output,label\nbeagle,dog\npug,Dog\n281,cat\npug,dog\n",
        "Breeds;\r\n;\r\nLabel;Output\r\ndog;beagle\r\ndog; pug \r\ncat;281\r\n",
        "beagle\tdog\npug\tdog\n281\tcat\n",
        "# breeds\nbeagle: dog\npug: dog\n281: cat\n",
        "output,label,remark\nbeagle,dog,checked\npug,dog,\n281,cat,\n",
        "beagle -> dog\npug -> dog\n281 -> cat\n",
        '{"beagle": "dog", "pug": "dog", "281": "cat"}',
        '{"dog": ["beagle", "pug"], "cat": [281]}',
    ],
)
def test_each_way_of_mapping_gives_the_same_map(saved, text):
    assert read_class_map(saved(text)) == {"beagle": "dog", "pug": "dog", "281": "cat"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pug,dog\npug,cat\n", "'pug' to both 'dog' and 'cat'"),
        ("pug,dog\ntabby,\n", "row 2"),
        ("pug,dog\ntabby, tabby cat,cat\n", "row 2(.|\n)*quotes"),
        ("output,label\n", "maps nothing"),
        ('{"pug": null}', "the value None"),
    ],
)
def test_a_bad_map_is_refused(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_class_map(saved(text))


pieces = st.sampled_from([*"a01 ,;:\t\n\"'[]{}#-²", "name", "label", "index", "names:", "output"])


@given(st.lists(pieces, max_size=16).map("".join), st.sampled_from([read_classes, read_class_map]))
def test_any_text_gives_names_or_an_input_error(saved, text, reader):
    try:
        names = reader(saved(text))
    except InputError as error:
        assert "names.txt" in str(error)
    else:
        assert names and all(name and isinstance(name, str) for name in names)


@pytest.mark.parametrize(
    "text",
    [
        "Classes, May\n\nindex,name\n0,cat\n1,dog",
        "sep=;\nid;name\n1;cat\n2;dog",
        "1\xa0cat\n2\xa0dog",
    ],
)
def test_what_a_spreadsheet_adds_to_a_list_is_no_class(saved, text):
    assert read_classes(saved(text)) == ("cat", "dog")
