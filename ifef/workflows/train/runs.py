"""One run of an experiment: its folder, which also lets an interrupted experiment go on."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from ifef.audit.report import build_report
from ifef.core.errors import InputError
from ifef.core.evidence.evidence import Evidence, Run
from ifef.core.evidence.options import RunOptions
from ifef.core.progress import log
from ifef.core.storage.folders import write_folder
from ifef.core.storage.records import read_record, to_json
from ifef.data.attributes.measure import DEFAULT_SETTINGS
from ifef.data.datasets import open_dataset
from ifef.inference.machine import hardware
from ifef.training.data.images import RECIPE
from ifef.training.experiment.protocol import Protocol, Scores
from ifef.training.experiment.summary import ScoredRun
from ifef.training.methods.method import Method
from ifef.training.trainer import Cost, Trainer, versions
from ifef.workflows.audit_folder import load_evidence, write_audit
from ifef.workflows.provenance import with_provenance

_MODEL, _RECORD, _AUDIT = "model.onnx", "run.json", "audit"
_LONGEST_NAME = 80


@dataclass(frozen=True, kw_only=True)
class _Record:
    """The content of ``run.json``, which is written last and so marks a run as whole."""

    format: int = 1
    key: str
    cost: Cost
    explain_samples: int = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Runner:
    """Carries out the runs of one experiment."""

    out: Path
    by: tuple[str, ...]
    protocol: Protocol
    trainer: Trainer
    explain_samples: int
    """0 for no explanations."""

    def run(self, method: Method, seed: int) -> ScoredRun:
        """Train, export, audit and explain, doing only what the run's folder lacks."""
        name = f"runs/{_folder_name(method.name)}-seed{seed}"
        folder, key = self.out / name, self.protocol.key(self.trainer, method, seed)
        finished = _finished(folder, key)
        if finished is None:
            if (folder / _RECORD).exists():
                log.info("Repeating %s: its files, inputs or code have changed.", name)
            scored = self.protocol.score(self.trainer, method, seed)
            write_folder(folder, {} if scored.model is None else {_MODEL: scored.model})
            finished = _Record(key=key, cost=scored.cost), self._evidence(scored, folder, seed)
            _keep(folder, *finished)
        else:
            log.info("Reusing %s.", name)
        record, evidence = finished
        if record.explain_samples != self.explain_samples:
            record = replace(record, explain_samples=self.explain_samples)
            evidence = self._explained(evidence, folder)
            _keep(folder, record, evidence)
        report = build_report(evidence, notions=(), search=False)
        return ScoredRun(folder=name, evidence=evidence, report=report, cost=record.cost)

    def _evidence(self, scored: Scores, folder: Path, seed: int) -> Evidence:
        run = Run(
            data=self.protocol.location,
            attribute_settings=DEFAULT_SETTINGS.thresholds,
            versions=versions(),
            hardware=hardware(),
        )
        notes = [f"Each row was predicted by one of {self.protocol.folds} models, out of fold."]
        if scored.model is not None:
            notes = []
            run = replace(
                run,
                model=str(folder / _MODEL),
                model_sha256=hashlib.sha256(scored.model).hexdigest(),
                preprocess=RECIPE.to_plain(),
                preprocess_source="as in training",
                class_source="as in training",
                provider="cpu",
            )
        evidence = Evidence(
            predictions=scored.predictions,
            by=self.by,
            data_spec=self.protocol.photos.dataset.spec,
            run=run,
            skipped=self.protocol.skipped,
            notes=(*self.protocol.corpus.notes, *notes),
            warnings=self.protocol.corpus.warnings,
        )
        return with_provenance(evidence, command=(), seed=seed)

    def _explained(self, evidence: Evidence, folder: Path) -> Evidence:
        if not self.explain_samples:
            return replace(evidence, explanations=None)
        from ifef.workflows.explain import explain
        from ifef.workflows.scoring import ModelOptions, open_model_on_dataset

        options = ModelOptions(
            check_sanity=False, run=RunOptions(cache=self.trainer.settings.cache)
        )
        protocol = self.protocol
        split = protocol.split if protocol.split in protocol.corpus.folders else "train"
        dataset = open_dataset(protocol.location, protocol.photos.dataset.spec, split=split)
        subject = open_model_on_dataset(folder / _MODEL, dataset, options)
        # Every method is explained on the same sample for one seed.
        found = explain(subject, evidence, per_cell=self.explain_samples, seed=evidence.run.seed)
        return replace(evidence, explanations=found)


def _folder_name(method: str) -> str:
    """Return a name that every file system takes, and that no other method has."""
    name = quote(method.replace(":", ","), safe=",=")
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[:_LONGEST_NAME]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _finished(folder: Path, key: str) -> tuple[_Record, Evidence] | None:
    """Return a run that is whole and was made from the same inputs by the same code."""
    with suppress(InputError):
        record = read_record(_Record, folder / _RECORD, newest=1, remedy="")
        if record.key == key:
            evidence = load_evidence(folder / _AUDIT)
            model = folder / _MODEL
            found = hashlib.sha256(model.read_bytes()).hexdigest() if model.is_file() else None
            if found == evidence.run.model_sha256:
                return record, evidence
    return None


def _keep(folder: Path, record: _Record, evidence: Evidence) -> None:
    write_audit(folder / _AUDIT, evidence, build_report(evidence, search=False))
    write_folder(folder, {_RECORD: to_json(record)}, keep_others=True)
