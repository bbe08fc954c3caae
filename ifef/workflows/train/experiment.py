"""Training several methods over several seeds, and comparing them."""

from collections.abc import Sequence
from pathlib import Path

from ifef.core.errors import InputError, require
from ifef.core.evidence.data_spec import DEFAULT_DATA_SPEC, DataSpec
from ifef.core.formatting import listing
from ifef.core.progress import log, track
from ifef.core.storage.folders import check_folder, write_folder
from ifef.core.storage.records import to_json
from ifef.data.attributes.measure import DEFAULT_BY
from ifef.inference.machine import hardware
from ifef.report.html.experiment import render_experiment
from ifef.training.data.corpus import read_corpus
from ifef.training.experiment.description import cell_sizes, describe_dataset
from ifef.training.experiment.protocol import Protocol
from ifef.training.experiment.result import Experiment
from ifef.training.experiment.summary import ScoredRun, summarise_methods
from ifef.training.methods.method import Method
from ifef.training.methods.registry import check_choices, find_method
from ifef.training.network.device import check_extra
from ifef.training.settings import DEFAULT_SEEDS, DEFAULT_SETTINGS, TrainSettings
from ifef.training.trainer import Trainer, versions
from ifef.workflows.arguments import as_names
from ifef.workflows.overwriting import refuse_overwriting_audit
from ifef.workflows.train.runs import Runner

_REPORTS = ("report.json", "report.html")
_MOST_FOLDS = 20


def run_experiment(
    data: str | Path,
    *,
    out: str | Path,
    data_spec: DataSpec = DEFAULT_DATA_SPEC,
    methods: str | Sequence[str] = ("baseline", "bwa"),
    seeds: Sequence[int] = DEFAULT_SEEDS,
    by: str | Sequence[str] | None = None,
    split: str | None = None,
    folds: int | None = None,
    explain: bool = True,
    explain_samples: int = 100,
    settings: TrainSettings = DEFAULT_SETTINGS,
) -> Experiment:
    """Train each method with each seed, audit the models, and compare each with the first method.

    They are scored on ``split`` (``test`` unless it is ``val``), or with ``folds`` on the pooled
    out-of-fold predictions for train and val. A run that ``out`` already holds is reused if the
    same code made it from the same inputs.
    """
    out, by = Path(out), DEFAULT_BY if by is None else as_names(by)
    chosen = [find_method(spec) for spec in as_names(methods)]
    _check(chosen, seeds, by, split, folds, explain_samples)
    check_choices(chosen, settings)
    refuse_overwriting_audit(out)
    check_folder(out, _REPORTS)
    check_extra()
    scored_on = "folds" if folds else split or "test"
    corpus = read_corpus(data, by=by, test=scored_on == "test", seed=seeds[0], spec=data_spec)
    protocol = Protocol(corpus, scored_on, folds)
    with Trainer(settings) as trainer:
        log.info("Training on the %s.", trainer.device.name)
        runner = Runner(
            out=out,
            by=by,
            protocol=protocol,
            trainer=trainer,
            explain_samples=explain_samples if explain and not folds else 0,
        )
        runs = _run_all(runner, chosen, seeds)
    cells = cell_sizes(runs[0][0].report, corpus.pool if folds else corpus.train)
    splits = {"train": corpus.train, "val": corpus.val, "test": corpus.test}
    problems = (each for row in runs for run in row for each in run.report.explanations.problems)
    experiment = Experiment(
        out=out,
        data=str(data),
        scored_on=scored_on,
        folds=folds,
        n=len(protocol.photos),
        seeds=tuple(seeds),
        classes=corpus.train.classes,
        attributes=by,
        methods=summarise_methods(chosen, runs, settings),
        cells=cells,
        rarest_cell=min(range(len(cells)), key=lambda c: (not cells[c].n, cells[c].train_share)),
        dataset=describe_dataset({name: part for name, part in splits.items() if len(part)}, by),
        explain_samples=runner.explain_samples,
        settings=settings,
        device=trainer.device.name,
        versions=versions(),
        hardware=hardware(),
        notes=(*corpus.notes, *_caveats(scored_on, seeds)),
        warnings=(*corpus.warnings, *dict.fromkeys(problems)),
    )
    renderings = (to_json(experiment), render_experiment(experiment))
    write_folder(out, dict(zip(_REPORTS, renderings, strict=True)))
    return experiment


def _run_all(
    runner: Runner, methods: Sequence[Method], seeds: Sequence[int]
) -> list[list[ScoredRun]]:
    """Go seed by seed, so that an experiment cut short can be reported with fewer of them."""
    runs: list[list[ScoredRun]] = [[] for _ in methods]
    with track("Runs", len(methods) * len(seeds)) as advance:
        for seed in seeds:
            for method, row in zip(methods, runs, strict=True):
                advance(0, status=f"{method.name}, seed {seed}")
                row.append(runner.run(method, seed))
                advance(status=f"{method.name}, seed {seed}")
    return runs


def _caveats(scored_on: str, seeds: Sequence[int]) -> list[str]:
    caveats = {
        "With one seed, no interval or test covers the luck of training.": len(seeds) == 1,
        "The validation images also chose each model's epoch, so every accuracy is a little "
        "flattering.": scored_on == "val",
        "Folds export no model, so nothing is explained. The test split is untouched.": (
            scored_on == "folds"
        ),
    }
    return [caveat for caveat, applies in caveats.items() if applies]


def _check(
    methods: Sequence[Method],
    seeds: Sequence[int],
    by: Sequence[str],
    split: str | None,
    folds: int | None,
    explain_samples: int,
) -> None:
    lists = {"methods": [method.name for method in methods], "seeds": seeds, "by": by}
    for flag, items in lists.items():
        if not items or len(set(items)) < len(items):
            raise InputError(f"--{flag} is [{listing(items)}].", "Give one or more, each once.")
    require("--seeds", min(seeds), min(seeds) >= 0, "0 or more")
    require("--explain-samples", explain_samples, explain_samples >= 1, "1 or more")
    if split not in (None, "test", "val"):
        raise InputError(f"Cannot score on the split {split!r}.", "Choose test or val.")
    if folds is not None and split is not None:
        raise InputError("--folds scores train and val, out of fold.", "Leave --split out.")
    if folds is not None and not 2 <= folds <= _MOST_FOLDS:
        raise InputError(f"--folds is {folds}.", f"Give 2 to {_MOST_FOLDS}; 5 is usual.")
    if split == "val" and (fitted := [m.name for m in methods if m.learns_from_val]):
        raise InputError(
            f"{listing(fitted)} would be scored on validation images that it learns from.",
            "Give --folds 5 in place of --split val.",
        )
