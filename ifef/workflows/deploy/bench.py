"""``ifef bench``: measure a model's latency and throughput."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from ifef.core.errors import InputError
from ifef.core.evidence.data_spec import DEFAULT_DATA_SPEC, DataSpec
from ifef.core.evidence.evidence import Run
from ifef.core.formatting import counted, listing
from ifef.core.parallel import available_cores
from ifef.core.progress import log
from ifef.core.remarks import Remark
from ifef.core.storage.folders import check_folder, write_folder
from ifef.core.storage.records import to_json
from ifef.data.datasets import open_dataset
from ifef.data.images.decode import UnreadableImageError, decode_image
from ifef.data.images.presets import load_recipe
from ifef.data.scenes import CLASSES, draw_scene
from ifef.inference.autoconfig.vendors import declared_recipe
from ifef.inference.detection.detector import is_detector, open_detector
from ifef.inference.detection.recipes import stated_recipe
from ifef.inference.model.file import Model, load_model
from ifef.inference.runners.classifier import open_classifier
from ifef.inference.runners.provenance import run_with
from ifef.inference.runners.runner import Runner
from ifef.inference.runtime.providers import resolve_provider
from ifef.inference.timing.rounds import NOISY
from ifef.inference.timing.setups import STAGES, Benchmark, Setup, time_setups
from ifef.workflows.overwriting import refuse_overwriting_audit
from ifef.workflows.provenance import command_line, now

_BATCH_SIZES = (1, 8, 32)
_LARGEST = 4096
"""For a batch or a thread count. Beyond it, a typing slip would exhaust the machine."""
_SAMPLE = 32
_DRAWN_SIZE = (640, 480)
_FILES = ("bench.json", "bench.png")


def benchmark_model(
    model: str | Path,
    *,
    data: str | Path | None = None,
    data_spec: DataSpec = DEFAULT_DATA_SPEC,
    batch_sizes: Sequence[int] | None = None,
    threads: Sequence[int] | None = None,
    seconds: float = 1.0,
    provider: str = "auto",
    preprocess: str | Path | None = None,
    output: str | None = None,
    out: str | Path | None = None,
) -> Benchmark:
    """Time a model. Each argument is the ``ifef bench`` flag of its name."""
    command = command_line("bench", benchmark_model, locals())
    if not (math.isfinite(seconds) and seconds > 0):
        raise InputError(f"--seconds is {seconds}.", "Give a number above 0, such as 1.")
    if data is None and (flags := data_spec.flags()):
        raise InputError(f"{flags[0]} is about --data, which is not given.", "Add it.")
    loaded = load_model(model)
    sizes = _batch_sizes(loaded, batch_sizes)
    cores, chosen = available_cores(), resolve_provider(provider)
    counts = _checked("--threads", threads or ((1, cores) if chosen == "cpu" else (cores,)))
    if out is not None:
        refuse_overwriting_audit(Path(out))
        check_folder(Path(out), _FILES)
    files, described = _drawn() if data is None else _sampled(data, data_spec)
    runner = _open(loaded, provider=provider, preprocess=preprocess, output=output)
    setups = time_setups(runner, files, batch_sizes=sizes, threads=counts, seconds=seconds)
    run = Run(created=now(), command=command, data=None if data is None else str(data))
    # The batch and the threads are each set-up's own.
    options = runner.session.options
    shared = {name: options[name] for name in options if not name.endswith(("_threads", "_shapes"))}
    result = Benchmark(
        setups=setups,
        image_source=described,
        warnings=tuple(_warnings(setups, cores)),
        run=replace(run_with(runner, run), provider_options=shared),
    )
    if out is not None:
        from ifef.report.figures.bench import draw_benchmark

        write_folder(Path(out), {_FILES[0]: to_json(result), _FILES[1]: draw_benchmark(result)})
    return result


def _open(
    model: Model, *, provider: str, preprocess: str | Path | None, output: str | None
) -> Runner:
    if is_detector(model, output):
        stated = stated_recipe(model, preprocess)
        return open_detector(model, stated and stated[0], provider=provider)
    declared = declared_recipe(model) if preprocess is None else (load_recipe(preprocess), "")
    return open_classifier(model, provider=provider, recipe=declared and declared[0], output=output)


def _batch_sizes(model: Model, asked: Sequence[int] | None) -> list[int]:
    fixed = model.input.batch
    if fixed and asked and set(asked) != {fixed}:
        raise InputError(
            f"{model.path} takes exactly {counted(fixed, 'image')} a call.",
            "Leave --batch-sizes out, or export the model with a dynamic batch.",
        )
    return [fixed] if fixed else _checked("--batch-sizes", asked or _BATCH_SIZES)


def _checked(flag: str, numbers: Sequence[int]) -> list[int]:
    if wrong := [number for number in numbers if not 1 <= number <= _LARGEST]:
        raise InputError(f"{flag} has {listing(wrong)}.", f"Give numbers from 1 to {_LARGEST}.")
    return sorted(set(numbers))


def _drawn() -> tuple[list[bytes], str]:
    rng, files = np.random.default_rng(0), []
    for number in range(len(CLASSES)):
        scene = draw_scene(rng, number, dark=False, cluttered=True).image
        # Enlarged drawings are smooth, and would decode faster than photos do.
        grainy = cv2.resize(scene, _DRAWN_SIZE) + rng.normal(0, 6, (*_DRAWN_SIZE[::-1], 3))
        pixels = grainy.clip(0, 255).astype(np.uint8)
        files.append(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes())
    return files, "drawn JPEGs of {} by {} pixels".format(*_DRAWN_SIZE)


def _sampled(data: str | Path, spec: DataSpec) -> tuple[list[bytes], str]:
    dataset, files = open_dataset(data, spec, labelled=False), []
    for row in np.random.default_rng(0).permutation(len(dataset))[:_SAMPLE].tolist():
        try:
            payload = dataset.read(row)
            decode_image(payload)
        except UnreadableImageError as error:
            log.warning("Skipped %s: %s.", dataset.path(row), error.reason)
        else:
            files.append(payload)
    if not files:
        raise InputError(f"No sampled image of {data} could be read.", "Check that they are whole.")
    return files, f"{counted(len(files), 'image')} of {dataset.location}"


def _warnings(setups: Sequence[Setup], cores: int) -> list[str]:
    warnings: list[str] = []
    noises = [getattr(setup, stage).noise for setup in setups for stage in STAGES]
    if noisy := sum(noise > NOISY for noise in noises):
        warnings.append(
            Remark(
                f"{noisy} of {len(noises)} timings vary by more than {NOISY:.0%} between rounds.",
                "Close other programs, or raise --seconds.",
            )
        )
    if (most := max(setup.threads for setup in setups)) > cores:
        warnings.append(f"{most} threads share the {counted(cores, 'core')} that ifef may use.")
    return warnings
