"""Training a model and exporting it."""

import time
from collections.abc import Sequence
from pathlib import Path

from ifef.core.errors import InputError, require
from ifef.core.evidence.data_spec import DEFAULT_DATA_SPEC, DataSpec
from ifef.core.progress import log
from ifef.core.storage.files import write_file
from ifef.core.storage.folders import check_folder
from ifef.data.attributes.measure import DEFAULT_BY
from ifef.report.figures.preview import draw_sheet
from ifef.stats.intervals import rate
from ifef.training.data.corpus import Corpus, read_corpus
from ifef.training.methods.method import Method
from ifef.training.methods.registry import check_choices, find_method
from ifef.training.network.device import check_extra
from ifef.training.preview import sample_strips
from ifef.training.result import Preview, Training
from ifef.training.settings import DEFAULT_SEED, DEFAULT_SETTINGS, TrainSettings
from ifef.training.trainer import Trainer
from ifef.workflows.arguments import as_names

_FLATTERED = "This method learns from the validation images, so its accuracy on them is too high."


def train_model(
    data: str | Path,
    *,
    out: str | Path,
    data_spec: DataSpec = DEFAULT_DATA_SPEC,
    method: str = "baseline",
    seed: int = DEFAULT_SEED,
    by: str | Sequence[str] | None = None,
    settings: TrainSettings = DEFAULT_SETTINGS,
) -> Training:
    """Train on a folder of images, and write an ONNX model that an audit takes with no flags.

    ``method`` may carry options, as in ``bwa:noise=0.05``. ``by`` names the attributes that form
    the cells, for the methods that use them.
    """
    start, out = time.perf_counter(), Path(out)
    chosen = find_method(method)
    check_choices([chosen], settings)
    _check_output(out, ".onnx", "--out")
    check_extra()
    corpus = _read(data, data_spec, chosen, by, seed)
    with Trainer(settings) as trainer:
        log.info("Training %s on the %s.", chosen.name, trainer.device.name)
        trained = trainer.fit(chosen, corpus.train, corpus.val, seed)
        model, check = trained.export(record_val=corpus.one_folder)
        write_file(out, model)
        right = trained.predict(corpus.val).argmax(axis=1) == corpus.val.labels
    return Training(
        model=out,
        data=str(data),
        method=chosen.name,
        backbone=settings.backbone,
        seed=seed,
        device=trainer.device.name,
        precision=trainer.device.precision,
        classes=corpus.train.classes,
        train_images=len(corpus.train),
        val_images=len(corpus.val),
        schedule=trained.task.schedule,
        epochs=trained.epochs,
        val_accuracy=rate(int(right.sum()), len(right)),
        export=check,
        cost=trained.cost,
        wall_s=time.perf_counter() - start,
        skipped=corpus.skipped,
        notes=(*corpus.notes, *([_FLATTERED] if chosen.learns_from_val else [])),
        warnings=corpus.warnings,
    )


def preview_method(
    data: str | Path,
    *,
    out: str | Path,
    data_spec: DataSpec = DEFAULT_DATA_SPEC,
    method: str = "baseline",
    seed: int = DEFAULT_SEED,
    by: str | Sequence[str] | None = None,
    settings: TrainSettings = DEFAULT_SETTINGS,
) -> Preview:
    """Write a picture of a method's augmented images, by class or cell. It needs no TensorFlow."""
    sheet, chosen = Path(out), find_method(method)
    _check_output(sheet, ".png", "--preview")
    photos = _read(data, data_spec, chosen, by, seed).train
    strips, left_off = sample_strips(chosen, photos, settings.image_size, seed)
    write_file(sheet, draw_sheet(strips, chosen.name))
    rows = tuple(strip.row for strip in strips)
    return Preview(sheet=sheet, method=chosen.name, rows=rows, rows_left_off=left_off)


def _read(
    data: str | Path, spec: DataSpec, method: Method, by: str | Sequence[str] | None, seed: int
) -> Corpus:
    require("--seed", seed, seed >= 0, "0 or more")
    if by and not method.needs_attributes:
        raise InputError(
            f"{method.name} uses no attributes, so --by would change nothing.",
            "Leave it out, or choose a method that works on cells, such as bwa-cell.",
        )
    attributes = (as_names(by or ()) or DEFAULT_BY) if method.needs_attributes else ()
    return read_corpus(data, by=attributes, test=False, seed=seed, spec=spec)


def _check_output(path: Path, suffix: str, flag: str) -> None:
    """Refuse, before any long work, a path that cannot be written or is not meant for this."""
    if path.suffix.lower() != suffix or path.is_dir():
        raise InputError(
            f"{flag} names the file to write, but {path} is a folder or has another ending.",
            f"Give a file name that ends in {suffix}.",
        )
    check_folder(path.parent, ())
