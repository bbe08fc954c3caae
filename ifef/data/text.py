"""Reading text files in whatever encoding an editor, a shell or a spreadsheet gave them."""

import ast
import codecs
import gzip
import json
import re
import zlib
from io import BytesIO
from pathlib import Path
from typing import Any

from ifef.core.errors import InputError
from ifef.data.limits import MAX_TEXT_BYTES, size_name

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_NOT_TEXT = (
    (b"PK\x03\x04", "an Excel workbook or a ZIP archive"),
    (b"\xd0\xcf\x11\xe0", "an Excel or Word file"),
    (b"%PDF", "a PDF"),
    (b"{\\rtf", "a rich-text document"),
    (b"\x93NUMPY", "a NumPy array"),
)
_CHUNK = 1 << 24
_FENCED = re.compile(r"```\w*(\r?\n.*)```\s*", re.DOTALL)
"""A block of code, as copied from a Markdown page."""
_COMMENT = re.compile(r"^[ \t]*(//|# ).*", re.MULTILINE)


def read_payload(path: str | Path, *, limit: int = MAX_TEXT_BYTES) -> bytes:
    """Return a file's bytes, gunzipped if they are gzip. A pipe is read too."""
    try:
        file = Path(path).expanduser()
        if file.stat().st_size > limit:
            raise _too_large(path, limit)
        with file.open("rb") as stream:
            payload = stream.read() if file.is_file() else _read_up_to(stream, path, limit)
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


def _read_up_to(stream: Any, source: object, limit: int) -> bytes:
    chunks, size = [], 0
    while chunk := stream.read(_CHUNK):
        size += len(chunk)
        if size > limit:
            raise _too_large(source, limit)
        chunks.append(chunk)
    return b"".join(chunks)


def _too_large(source: object, limit: int) -> InputError:
    return InputError(
        f"{source} is larger than {size_name(limit)}, the limit for such a file.",
        "Check that it is the file you meant, or make it smaller.",
    )


def decode_text(payload: bytes, *, source: object) -> tuple[str, str]:
    r"""Return the text, and the name of the encoding that it was read in.

    >>> decode_text(b"caf\xe9", source="names.txt")
    ('café', 'cp1252')
    """
    for start, kind in _NOT_TEXT:
        if payload.startswith(start):
            raise InputError(
                f"{source} is {kind}, not text.", "Save it as plain text or CSV UTF-8."
            )
    encoding = next((name for mark, name in _MARKS if payload.startswith(mark)), None)
    encoding = encoding or _unmarked_utf16(payload) or "utf-8"
    try:
        text = payload.decode(encoding)
    except UnicodeDecodeError as error:
        # Windows-1252 would garble the part that is UTF-8, and split one name into two.
        if encoding != "utf-8" or _mostly_utf8(payload):
            line = payload.count(b"\n", 0, error.start) + 1
            raise InputError(
                f"{source} mixes encodings or is cut short: line {line:,} is not valid "
                f"{encoding.removesuffix('-sig').upper()}.",
                "Save it again as UTF-8.",
            ) from error
        encoding = "cp1252"
        text = payload.decode(encoding, errors="replace")
    if "\x00" in text or (encoding == "cp1252" and "\ufffd" in text):
        raise InputError(
            f"{source} is not text in UTF-8, UTF-16 or Windows-1252.",
            "Check that it is the file you meant, and save it as UTF-8.",
        )
    # Files that were joined keep their marks, and DOS tools end a file with Ctrl-Z.
    text = text.replace("\ufeff", "").removesuffix("\x1a")
    fenced = _FENCED.fullmatch(text) if text.startswith("```") else None
    # The fence's own line stays, empty, so that line numbers hold.
    return fenced[1] if fenced else text, encoding


def _unmarked_utf16(payload: bytes) -> str | None:
    even, odd = payload[0:4096:2].count(0), payload[1:4096:2].count(0)
    if max(even, odd) * 4 < min(len(payload), 4096) or min(even, odd) * 8 >= max(even, odd):
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def _mostly_utf8(payload: bytes) -> bool:
    """Whether some whole line is UTF-8 beyond ASCII, which Windows-1252 text almost never is."""
    for match in re.finditer(rb"[\xc2-\xf4][\x80-\xbf]", payload):
        line = payload[payload.rfind(b"\n", 0, match.start()) + 1 :][:4096].partition(b"\n")[0]
        return "\ufffd" not in line.decode(errors="replace")
    return False


def read_text(path: str | Path) -> str:
    """Read UTF-8, UTF-16 or Windows-1252, with or without a byte-order mark. Lines end in LF."""
    text, _ = decode_text(read_payload(path), source=path)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def without_comments(text: str) -> str:
    """Empty each line that is only a comment, after ``//`` or ``#`` and a space."""
    return _COMMENT.sub("", text)


def parse_json(text: str, *, source: object) -> Any:
    """Parse JSON, allowing lines of comment and refusing a key that is given twice."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise InputError(f"{source} gives the key {key!r} twice.", "Keep one of them.")
            found[key] = value
        return found

    try:
        return json.loads(without_comments(text), object_pairs_hook=unique)
    except (ValueError, RecursionError) as error:
        curly = " Replace curly quotes with straight ones." if "\u201c" in text else ""
        raise InputError(
            f"{source} is not valid JSON ({error}).", f"Mend it at that place.{curly}"
        ) from error


def parse_literal(text: str, *, source: object) -> Any:
    """Parse JSON, or a list or dict as Python prints it."""
    try:
        return parse_json(text, source=source)
    except InputError as error:
        if error.__cause__ is None:
            raise
        try:
            return ast.literal_eval(text.strip())
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            raise error from None
