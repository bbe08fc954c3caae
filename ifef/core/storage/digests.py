"""Short hashes that identify an image file, and ifef's own code, by content."""

import hashlib
from functools import cache
from pathlib import Path


def digest(payload: bytes) -> int:
    """Return the first 64 bits of the SHA-256 of a file's bytes.

    Audit folders and model metadata store these, so the definition cannot change.
    """
    return int.from_bytes(hashlib.sha256(payload).digest()[:8], "big")


@cache
def source_digest() -> str:
    """Return a hash of every module of the package. A clone changes under one version number."""
    root, state = Path(__file__).parents[2], hashlib.sha256()
    for path in sorted(root.rglob("*.py")):
        state.update(path.relative_to(root).as_posix().encode() + b"\0" + path.read_bytes())
    return state.hexdigest()[:16]
