"""Reading text files in whatever encoding an editor, a shell or a spreadsheet gave them."""

import gzip
import json
import math
import re
import zlib
from collections import Counter
from contextlib import suppress
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

from ifef.core.errors import InputError
from ifef.data.limits import MAX_TEXT_BYTES, size_name

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
"""In order of preference. Left to guess among all, the library garbles café in a short file."""
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_NOT_TEXT = (b"%PDF", b"{\\rtf", b"\x93NUMPY")
_FENCED = re.compile(r"```\w*(\n.*)```\s*", re.DOTALL)
"""A block of code, as copied from a Markdown page."""
_COMMENT = re.compile(r"^[ \t]*(//|# ).*", re.MULTILINE)


def read_payload(path: str | Path, *, limit: int = MAX_TEXT_BYTES) -> bytes:
    """Return a file's bytes, gunzipped if they are gzip. A pipe is read too."""
    try:
        file = Path(path).expanduser()
        with file.open("rb") as stream:
            payload = _read_up_to(stream, path, limit, known=file.stat().st_size)
    except IsADirectoryError as error:
        raise InputError(f"{path} is a folder.", "Name a file.") from error
    except (OSError, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {cause}.", "Check the path.") from error
    return gunzip(payload, source=path, limit=limit)


def gunzip(payload: bytes, *, source: object, limit: int) -> bytes:
    """Decompress gzip, whatever the file's name. Other bytes come back as they are."""
    if not payload.startswith(b"\x1f\x8b"):
        return payload
    try:
        with gzip.GzipFile(fileobj=BytesIO(payload)) as stream:
            return _read_up_to(stream, source, limit)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"{source} is a damaged gzip file ({error}).", "Copy or compress it again."
        ) from error


def _read_up_to(stream: Any, source: object, limit: int, *, known: int = 0) -> bytes:
    chunks, size = [], 0
    while max(size, known) <= limit:
        chunks.append(stream.read(max(known - size, 1 << 20)))
        if not chunks[-1]:
            return b"".join(chunks[:-1])
        size += len(chunks[-1])
    raise InputError(
        f"{source} is larger than {size_name(limit)}, the limit for such a file.",
        "Check that it is the file you meant, or make it smaller.",
    )


def decode_text(payload: bytes, *, source: object) -> tuple[str, str]:
    r"""Return the text, with lines that end in LF, and the name of its encoding.

    >>> decode_text(b"caf\xe9", source="names.txt")
    ('café', 'cp1252')
    """
    from charset_normalizer import from_bytes

    fitting = from_bytes(payload, cp_isolation=_ENCODINGS, threshold=math.inf)
    found = min(fitting, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
    if payload.startswith(_WORKBOOKS):
        raise InputError(
            f"{source} is not text, but an Excel workbook or an archive. ifef reads CSV.",
            "Save it as CSV UTF-8.",
        )
    if found is None or "\x00" in str(found) or payload.startswith(_NOT_TEXT):
        raise InputError(
            f"{source} is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark, "
            "or it holds a NUL character.",
            "Save it as UTF-8 text.",
        )
    # Files that were joined keep their marks, and DOS tools end a file with Ctrl-Z.
    text = str(found).replace("\ufeff", "").removesuffix("\x1a")
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    fenced = _FENCED.fullmatch(text)
    return fenced[1] if fenced else text, found.encoding


def read_text(path: str | Path, *, limit: int = MAX_TEXT_BYTES) -> str:
    """Read a text file."""
    return decode_text(read_payload(path, limit=limit), source=path)[0]


def without_comments(text: str) -> str:
    """Empty each line that is only a comment, after ``//`` or ``#`` and a space."""
    return _COMMENT.sub("", text)


def parse_json(text: str, *, source: object) -> Any:
    """Parse JSON, allowing lines of comment and refusing a key that is given twice."""
    try:
        return json.loads(without_comments(text), object_pairs_hook=partial(_unique, source))
    except (ValueError, RecursionError) as error:
        curly = " Replace curly quotes with straight ones." if "\u201c" in text else ""
        raise InputError(
            f"{source} is not valid JSON ({error}).", f"Mend it at that place.{curly}"
        ) from error


def parse_yaml(text: str, *, source: object) -> Any:
    """Parse YAML, and so a list or dict as Python prints it. ``no`` and ``01`` stay text."""
    import yaml

    class Loader(yaml.BaseLoader):
        def construct_scalar(self, node: Any) -> Any:
            is_index = not node.style and re.fullmatch("0|[1-9][0-9]{0,8}", node.value)
            return int(node.value) if is_index else node.value

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            return _unique(source, self.construct_pairs(node, deep))

    # That loader knows neither JSON's null nor its escaped pairs of surrogates.
    with suppress(ValueError, RecursionError):
        return json.loads(text, object_pairs_hook=partial(_unique, source))
    try:
        return yaml.load(text.expandtabs(2).replace("\xa0", " "), Loader)
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise InputError(
            f"{source} is not valid JSON or YAML ({' '.join(str(error).split())[:200]}).",
            "Mend it at that place.",
        ) from error


def _unique(source: object, pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    if len(found := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"{source} gives the key {key!r} twice.", "Keep one of them.")
    return found
