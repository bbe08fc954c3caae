"""An ONNX file, checked and described, before anything runs it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING

from ifef.core.errors import InputError
from ifef.core.formatting import escape_controls, listing
from ifef.inference.model.inputs import ImageInput, image_input
from ifef.inference.model.metadata import KEY, ModelMetadata, parse_metadata
from ifef.inference.model.outline import Outline, Port, read_outline
from ifef.inference.model.top_k import expose_unsorted

if TYPE_CHECKING:
    from onnx import ModelProto

_MOST_BYTES = 2**31
"""Protobuf's own limit. Larger models keep their weights in external files."""

_PYTORCH = "Export it with torch.onnx.export."
_KERAS = "Convert it with tf2onnx."
_CONVERSIONS = {
    ".pt": "Export it with torch.onnx.export, or with yolo export format=onnx.",
    ".pth": _PYTORCH,
    ".ckpt": _PYTORCH,
    ".h5": _KERAS,
    ".keras": _KERAS,
    ".pb": _KERAS,
    ".tflite": _KERAS,
    ".safetensors": "Export it with optimum-cli export onnx, or torch.onnx.export.",
    ".engine": "Give the ONNX file that this engine was built from.",
    ".ort": "Give the ONNX file that this was converted from.",
}


@dataclass(frozen=True, eq=False)
class Model:
    """An ONNX file that takes images."""

    path: Path
    sha256: str
    """Of the file, followed by its external data in the order of their names."""
    input: ImageInput
    outline: Outline
    external_files: tuple[Path, ...]
    metadata: ModelMetadata | None
    """ifef's own entry, where the model has one."""
    unsorted: Mapping[str, str]
    """For each output that a TopK sorts, the one that ifef adds for the scores before it."""

    @property
    def source(self) -> Path | bytes:
        """What a session loads in order to have all of ``outputs``."""
        return self.proto().SerializeToString() if self.unsorted else self.path

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self.outline.outputs

    @property
    def properties(self) -> Mapping[str, str]:
        """Every metadata entry, as text."""
        return self.outline.properties

    @property
    def size_bytes(self) -> int:
        """The size on disk, with external data."""
        return sum(file.stat().st_size for file in (self.path, *self.external_files))

    def proto(self) -> "ModelProto":
        """Return a new copy of the whole model, weights included, to read or to change."""
        import onnx

        proto = onnx.load_model(self.path, format="protobuf")
        expose_unsorted(proto)
        return proto


def load_model(path: Path | str) -> Model:
    """Read a model's structure and hash its weights."""
    import onnx
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    path = Path(path)
    content = _read(path)
    try:
        proto = onnx.load_model_from_string(content)
        unsorted = expose_unsorted(proto)
        outline = read_outline(proto)
    except (DecodeError, UnicodeDecodeError) as error:
        raise _not_onnx(path, content) from error
    if not outline.outputs:
        raise _not_onnx(path, content)
    external_files = tuple(_external_file(path, place) for place in outline.external_files)
    hasher = hashlib.sha256(content)
    for file in external_files:
        try:
            with file.open("rb") as stream:
                hashlib.file_digest(stream, lambda: hasher)
        except OSError as error:
            raise _unreadable(file, error) from error
    entry = outline.properties.get(KEY)
    return Model(
        path=path,
        sha256=hasher.hexdigest(),
        input=image_input(outline, model=path),
        outline=outline,
        external_files=external_files,
        metadata=None if entry is None else parse_metadata(entry, model=path),
        unsorted=unsorted,
    )


def _read(path: Path) -> bytes:
    try:
        if path.is_dir():
            inside = sorted(file.name for file in path.glob("*.onnx"))
            choice = f" It holds {listing(inside)}." if inside else ""
            raise InputError(f"{path} is a folder.{choice}", "Give --model the ONNX file itself.")
        if not path.exists():
            raise InputError(
                f"There is no model at {path}.", "Give --model the path of an ONNX file."
            )
        if not path.is_file() or path.stat().st_size >= _MOST_BYTES:
            raise InputError(
                f"{path} is not a regular file of under 2 GB, as an ONNX model is.",
                "Save a larger model with its weights as external data.",
            )
        return path.read_bytes()
    except OSError as error:
        raise _unreadable(path, error) from error


def _unreadable(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot read {path}: {error.strerror}.", "Check its path and permissions.")


def _not_onnx(path: Path, content: bytes) -> InputError:
    if content.startswith(b"version https://git-lfs"):
        return InputError(f"{path} is a Git LFS pointer, not the model.", "Run git lfs pull.")
    if content.lstrip()[:15].lower().startswith((b"<!doctype html", b"<html")):
        return InputError(f"{path} is a web page, not an ONNX model.", "Download the raw file.")
    remedy = _CONVERSIONS.get(path.suffix.lower(), "Export or download it again.")
    return InputError(f"{path} is not an ONNX model, or is cut short.", remedy)


def _external_file(model: Path, place: str) -> Path:
    """Find a file of weights. A model may not make ifef read anything outside its own folder."""
    spelled = PureWindowsPath(place)
    file = model.parent / place
    # A download cache links the model and its data into one store, so the link's target counts.
    homes = (model.parent.resolve(), model.resolve().parent)
    if (
        spelled.anchor
        or ".." in spelled.parts
        or "\0" in place
        or not any(file.resolve().is_relative_to(home) for home in homes)
    ):
        raise InputError(
            f"{model} keeps weights in {escape_controls(place)}, which is outside its folder.",
            "Save the model again with its external data beside it.",
        )
    if not file.is_file():
        raise InputError(
            f"{model} keeps its weights in {escape_controls(place)}, but "
            f"{escape_controls(str(file))} is missing.",
            "Copy that file along with the model, and keep its name.",
        )
    return file
