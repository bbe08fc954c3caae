"""``ifef doctor --verify``: the bundled model on each provider, against the CPU."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ifef.core.arrays import Floats, Pixels
from ifef.core.errors import IfefError, cause_of
from ifef.core.parallel import available_cores, in_threads
from ifef.core.progress import track
from ifef.data.attributes.built_in import attribute_sources
from ifef.data.attributes.measure import DEFAULT_SETTINGS
from ifef.data.datasets import Dataset, open_dataset
from ifef.data.scenes import DEMO_MODEL, write_scenes
from ifef.inference.builds.variants import VariantSpec
from ifef.inference.model.file import load_model
from ifef.inference.runners.classifier import Classifier, open_classifier
from ifef.inference.runtime.installation import Check, Installation
from ifef.inference.runtime.sessions import RUNS_IN_FLIGHT
from ifef.inference.saliency.explainer import open_explainer
from ifef.inference.scoring.decoders import Decoders
from ifef.inference.scoring.pipeline import Pipeline
from ifef.workflows.deploy.building import build

_SCORES = 2e-4
"""In probability. Another order of float32 sums moves about 1e-6, and TF32 about 1e-3."""
_GRADIENTS = 0.01
"""Relative. Rounding flips a few of a network's ReLU gates."""
_BUILDS = {"fp16": 0.005, "int8": 0.05}
"""The mean change in an image's probabilities. A sound build moves a fifth of that, or less."""
_IMAGES_A_CORE = 640


def verify(installation: Installation) -> Installation:
    """Return the diagnosis with the checks of every provider that runs."""
    running = [check.provider for check in installation.providers if check.runs]
    if "cpu" not in running:
        return installation
    model, checks = load_model(DEMO_MODEL), []
    assert model.metadata is not None
    start = partial(open_classifier, model, recipe=model.metadata.recipe)
    with TemporaryDirectory(prefix="ifef-") as scratch:
        write_scenes(Path(scratch, "scenes"), per_cell=4, seed=0)
        scenes, cpu = open_dataset(Path(scratch, "scenes")), start(provider="cpu", batch_size=1)
        views = np.stack([cpu.resize(scenes.image(row)) for row in range(len(scenes))])
        against = _Reference(cpu, scenes, views, cpu.score(views), Path(scratch))
        for provider in running:
            with track(f"Checking {provider}"):
                checks += against.check(provider, partial(start, provider=provider))
    sound = all(check.passed is not False for check in checks)
    return replace(installation, checks=tuple(checks), healthy=installation.healthy and sound)


@dataclass(frozen=True, eq=False)
class _Reference:
    """Some drawn scenes, and what the CPU makes of each one alone."""

    cpu: Classifier
    scenes: Dataset
    views: Pixels
    expected: Floats
    scratch: Path

    def check(self, provider: str, start: Callable[[], Classifier]) -> list[Check]:
        try:
            classifier = start()
        except IfefError as error:
            return [Check(provider, "loading", False, cause_of(error))]
        steps: dict[str, Callable[[Classifier], tuple[bool | None, str]]] = {
            "scores": self.scores,
            "batch mates": self.batch_mates,
            "gradients": self.gradients,
            **{name: partial(self.build, name) for name in _BUILDS},
            "from files": self.throughput,
        }
        checks = []
        for name, step in steps.items():
            try:
                checks.append(Check(provider, name, *step(classifier)))
            except IfefError as error:
                checks.append(Check(provider, name, False, cause_of(error)))
        return checks

    def scores(self, classifier: Classifier) -> tuple[bool, str]:
        change = np.abs(classifier.score(self.views) - self.expected).max()
        return _within("largest difference", change, _SCORES)

    def batch_mates(self, classifier: Classifier) -> tuple[bool, str]:
        if classifier.batches is None:
            return False, " ".join(classifier.notes) or "a trial of two images a call failed"
        found = []
        for level in (0, 255):
            mixed = self.views.copy()
            mixed[1::2] = level
            found.append(classifier.score(mixed)[::2])
        change = np.abs(found[0] - found[1]).max()
        return _within(f"{classifier.scored_together} a call, largest change", change, _SCORES)

    def gradients(self, classifier: Classifier) -> tuple[bool, str]:
        maps = []
        for explainer in map(open_explainer, (classifier, self.cpu)):
            if explainer.gradients is None:
                return False, str(explainer.obstacle)
            maps.append(explainer.read(self.views[::10], self.expected[::10].argmax(axis=1)).maps)
        error = np.linalg.norm(maps[0] - maps[1]) / np.linalg.norm(maps[1])
        return _within("relative error", error, _GRADIENTS)

    def build(self, precision: str, classifier: Classifier) -> tuple[bool | None, str]:
        if (classifier.provider, precision) == ("cuda", "int8"):
            return None, "CUDA has no int8 convolution"
        spec = VariantSpec(classifier.provider, precision)
        calibration = self.scenes.take(np.arange(1, len(self.scenes), 2))
        built = build(spec, self.cpu, calibration=calibration, scratch=self.scratch).classifier
        change = np.abs(built.score(self.views[::2]) - self.expected[::2]).max(axis=1).mean()
        return _within("mean change", change, _BUILDS[precision])

    def throughput(self, classifier: Classifier) -> tuple[None, str]:
        cores = available_cores()
        rows = np.arange(_IMAGES_A_CORE * cores) % len(self.scenes)
        sources = attribute_sources(DEFAULT_SETTINGS, boxes=True)
        pipeline = Pipeline([classifier], self.scenes, sources=sources)
        with closing(Decoders()) as decoders:
            used = decoders if pipeline.wants_processes(len(rows), cores) else None
            files = _rate(lambda: sum(p.inferred for _, p in pipeline.stream(rows, decoders=used)))
        threads = cores if classifier.provider == "cpu" else RUNS_IN_FLIGHT
        batches = [self.views[: max(32, classifier.scored_together)]] * (len(rows) // 64)
        own = _rate(lambda: sum(map(len, in_threads(classifier.score, batches, threads=threads))))
        return None, (
            f"{files:,.0f} images a second on {cores} cores, {files / own:.0%} of the model's "
            f"own {own:,.0f}"
        )


def _within(name: str, value: float | np.floating, limit: float) -> tuple[bool, str]:
    return bool(value <= limit), f"{name} {value:.1e} (limit {limit:.0e})"


def _rate(run: Callable[[], int]) -> float:
    """Return the images a second of a second run. The first starts threads and processes."""
    run()
    started = time.perf_counter()
    return run() / (time.perf_counter() - started)
