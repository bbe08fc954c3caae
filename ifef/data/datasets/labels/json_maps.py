"""Labels in a JSON file that is no list of rows: a map from files, or a list inside an object."""

from typing import Any

from ifef.data.text import decode_text, parse_json, without_comments

_INNER = ("labels", "annotations", "images", "samples", "data")


def json_columns(payload: bytes, source: str) -> dict[str, list[Any]] | None:
    """Return the columns of such a file, or None for any other.

    >>> json_columns(b'{"classes": ["cat", "dog"], "labels": {"a": 1}}', "labels.json")
    {'file': ['a'], 'label': ['dog']}
    """
    text = without_comments(decode_text(payload, source=source)[0])
    # JSON Lines start each object on a line of its own.
    if not text.lstrip().startswith("{") or "\n{" in text.strip():
        return None
    outer = parse_json(text, source=source)
    inner = next((outer[key] for key in _INNER if isinstance(outer.get(key), dict | list)), outer)
    rows = [_row(each) for each in (inner.items() if isinstance(inner, dict) else inner)]
    if not rows or not all(rows):
        return None
    columns = {name: [row.get(name) for row in rows] for name in {k: 0 for x in rows for k in x}}
    if "label" in columns and isinstance(classes := outer.get("classes"), list):
        names = dict(enumerate(classes))
        columns["label"] = [names.get(x, x) if type(x) is int else x for x in columns["label"]]
    return columns


def _row(entry: Any) -> dict[str, Any]:
    if isinstance(entry, dict):
        return entry
    if not isinstance(entry, list | tuple) or len(entry) != 2:
        return {}
    file, value = entry
    return {"file": file, **value} if isinstance(value, dict) else {"file": file, "label": value}
