"""Opening a model for a runner, and finding how many images it can safely take in a call."""

import math
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ifef.core.arrays import Pixels
from ifef.core.errors import IfefError, InputError, cause_of, require
from ifef.core.progress import log
from ifef.core.remarks import Remark
from ifef.data.images.recipes import Recipe
from ifef.inference.model.file import Model
from ifef.inference.model.precision import is_int8, stored_precision
from ifef.inference.runners.runner import Runner
from ifef.inference.runtime.batches import Batches
from ifef.inference.runtime.providers import GPU_BATCH, Session, open_session, resolve_provider

AnyRunner = TypeVar("AnyRunner", bound=Runner)

MAX_BATCH = 1024
_OLDEST_OPSET = 7
_MOST_PIXELS_IN_PAIRS = 384**2
"""A pair shares each read of the weights. With larger inputs those are a small part of a call."""
_MOST_BYTES_TO_REWRITE = 2**31 - 2**26
"""A rewritten graph is one protobuf message."""
_TOLERANCE = {"fp32": 2e-3, "fp16": 0.1, "int8": 0.1}
"""Kernels for another batch size add in another order. It is relative to the outputs' size."""


def noise_image(size: tuple[int, int]) -> Pixels:
    """Return the seeded image that a model is first tried on."""
    return np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)


def open_plain(
    model: Model,
    recipe: Recipe,
    *,
    provider: str = "auto",
    precision: str = "fp32",
    graph: bytes | None = None,
) -> Session:
    """Load a model, or a rewritten ``graph`` of it, for one image a call or its fixed batch."""
    # CUDA has no int8 convolution, so it would compute in float and give other results.
    if provider == "auto" and is_int8(model.outline) and resolve_provider("auto") != "cpu":
        log.info("%s is an int8 model, so it runs on the CPU, in integers.", model.path)
        provider = "cpu"
    tensor = model.input.tensor(noise_image(model.input.size(recipe))[None], recipe)
    try:
        return open_session(
            graph or model.source,
            provider=provider,
            precision=precision,
            threads=1,
            batch_size=model.input.batch or 1,
            shapes={name: value.shape[1:] for name, value in model.input.feed(tensor).items()},
            name=str(model.path),
        )
    except InputError as error:
        if (model.outline.opset or _OLDEST_OPSET) >= _OLDEST_OPSET:
            raise
        raise InputError(
            error.cause,
            f"It has opset {model.outline.opset}, and ONNX Runtime supports {_OLDEST_OPSET} and "
            f"later. {error.remedy}",
        ) from error


def batched(runner: AnyRunner, *, size: int | None = None, graph: bytes | None = None) -> AnyRunner:
    """Return the runner with batches, if a trial shows that no image depends on its batch mates.

    Dynamic quantisation and some normalisations scale by the whole batch, and some exports only
    claim to take any number of images. ``size`` is ``--batch-size``, and ``graph`` is what the
    runner's session was opened from, if not the model's file.
    """
    in_range = size is None or 1 <= size <= MAX_BATCH
    require("--batch-size", size, in_range, f"from 1 to {MAX_BATCH:,}")
    image = runner.model.input
    fixed = image.batch if image.batch != 1 else None
    in_pairs = size is None and runner.provider == "cpu" and not fixed
    size = fixed or size or (2 if in_pairs else GPU_BATCH)
    if size == 1 or (in_pairs and (image.batch or math.prod(runner.size) > _MOST_PIXELS_IN_PAIRS)):
        return runner
    if any("DynamicQuantize" in node.op for node in runner.model.outline.nodes):
        problem = "it scales a whole batch to 8 bits at once"
    elif not image.batched:
        problem = "its input has no batch axis"
    else:
        try:
            as_it_is = in_pairs or (fixed and runner.provider == "cpu")
            batches = Batches(session=runner.session, size=size, fixed=bool(fixed))
            tried = replace(
                runner, batches=batches if as_it_is else _reopen(runner, batches, graph)
            )
            if not (problem := _trial(tried, exact=in_pairs)):
                return tried
        except (IfefError, ValueError) as error:
            problem = f"it fails on {size} of them ({cause_of(error)})"
    if in_pairs:
        return runner
    note = Remark("The model gets one image at a time, which is slower.", f"The reason: {problem}.")
    return replace(runner, notes=(*runner.notes, note))


def _reopen(runner: Runner, plain: Batches, graph: bytes | None) -> Batches:
    """Load the model again for whole batches, which it normalises itself where it can."""
    import onnx

    from ifef.inference.graphs.batch_input import PIXELS, can_take_pixels, free_batch, take_pixels

    model, image = runner.model, runner.model.input
    small = model.size_bytes < _MOST_BYTES_TO_REWRITE
    # TensorRT takes bytes only into a cast to float, and would leave the look-up to CUDA.
    pixels = small and can_take_pixels(image) and runner.provider != "tensorrt"
    if small:
        proto = model.proto() if graph is None else onnx.load_model_from_string(graph)
        if not plain.fixed:
            free_batch(proto, image)
        if pixels:
            take_pixels(proto, image, plain.size if plain.fixed else None)
        graph = proto.SerializeToString()
    row = runner.tensor_of_resized(noise_image(runner.size)[None]).shape[1:]
    session = open_session(
        graph or model.source,
        provider=runner.provider,
        precision=runner.precision,
        threads=1,
        batch_size=plain.size,
        shapes={PIXELS: (*runner.size, 3), image.name: row},
        name=str(model.path),
        pads=False,
    )
    return replace(plain, session=session, takes_pixels=pixels)


def _trial(runner: Runner, *, exact: bool) -> str:
    """Run one image first among black ones and last among white ones. Say what went wrong."""
    assert runner.batches is not None
    noise, mates = noise_image(runner.size), runner.batches.size - 1
    dim, black, white = noise // 2 + 32, np.zeros_like(noise), np.full_like(noise, 255)
    found = runner.fetch(np.stack([dim, *[black] * mates, *[white] * mates, dim])).values()
    # If black and white give the same, the outputs are saturated, and the trial shows nothing.
    if not runner.batches.fixed and all(np.array_equal(each[1], each[-2]) for each in found):
        return "a trial could not show that a batch is safe"
    if exact:
        agrees = all(np.array_equal(each[0], each[-1]) for each in found)
    else:
        lowest = runner.precision if runner.precision != "fp32" else None
        tolerance = _TOLERANCE[lowest or stored_precision(runner.model.path)]
        alone = replace(runner, batches=None).fetch(dim[None]).values()
        agrees = all(
            _close(each[row], one[0], tolerance)
            for each, one in zip(found, alone, strict=True)
            for row in (0, -1)
        )
    return "" if agrees else "an image's outputs depend on the others in its batch"


def _close(found: NDArray[Any], expected: NDArray[Any], tolerance: float) -> bool:
    """Compare probabilities by their logarithms, since a change may show in the least alone."""
    pair = np.stack([found, expected]).astype(np.float64)
    if pair.min() >= 0 and pair.max() <= 1:
        pair = np.log(np.maximum(pair, tolerance**4))
    return bool(np.abs(pair[0] - pair[1]).max() <= tolerance * np.abs(pair[1]).max())
