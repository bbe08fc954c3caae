"""What runs on a cluster's nodes: the same pipeline as on one machine, a shard at a time."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ifef.core.errors import InputError
from ifef.core.evidence.options import RunOptions
from ifef.core.progress import track
from ifef.core.storage.cache import open_cache
from ifef.data.attributes.source import AttributeSource
from ifef.data.datasets import Dataset
from ifef.data.datasets.locations import is_url
from ifef.data.limits import configure_pillow
from ifef.inference.machine import hardware, versions
from ifef.inference.model.file import Model, load_model
from ifef.inference.runners.runner import Runner
from ifef.inference.scoring.decoders import Decoders
from ifef.inference.scoring.pipeline import Pipeline, Scored, gather


@dataclass(frozen=True, kw_only=True)
class Job:
    """All that a node needs besides the images. The model travels with it."""

    model_files: Mapping[str, bytes]
    """By their paths inside the model's folder, the ONNX file first."""
    opener: Callable[[Model, RunOptions], Runner]
    options: RunOptions
    sources: tuple[AttributeSource, ...]
    images: int
    """In the whole job."""
    variables: Mapping[str, str]
    """Environment variables to set first."""


class Scorer:
    """A Ray actor. It loads the model once, and then scores any number of shards."""

    def start(self, job: Job, threads: int) -> dict[str, Any]:
        """Load the model. Return the fields of ``Run`` that describe where it runs."""
        os.environ.update(job.variables)
        configure_pillow()
        with TemporaryDirectory(prefix="ifef-model-", ignore_cleanup_errors=True) as folder:
            for name, content in job.model_files.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(content)
            model = load_model(Path(folder, next(iter(job.model_files))))
            self._runner = job.opener(model, job.options)
        self._job, self._threads = replace(job, model_files={}), threads
        self._decoders = Decoders()
        session = self._runner.session
        return {
            "provider": session.provider,
            "provider_node_share": session.node_share,
            "provider_options": session.options,
            "versions": versions(),
            "hardware": hardware(),
        }

    def score(self, shard: Dataset) -> Scored:
        """Score some images, through this node's own cache."""
        if not is_url(shard.location) and not Path(shard.location).exists():
            raise InputError(
                f"A node of the Ray cluster has no folder {shard.location}.",
                "Mount it at that path on every node, or give --data a URL such as "
                "s3://bucket/test.",
            )
        job = self._job
        with (
            open_cache(job.options.cache) as cache,
            track("Running the model", len(shard)) as advance,
        ):
            pipeline = Pipeline(
                [self._runner],
                shard,
                sources=job.sources,
                fast_decode=job.options.fast_decode,
                cache=cache,
            )
            # The processes are started by the first shard, and end with the actor.
            many = pipeline.wants_processes(job.images, self._threads)
            parts = pipeline.stream(
                np.arange(len(shard)),
                threads=self._threads,
                decoders=self._decoders if many else None,
            )
            return gather(parts, len(shard), advance)
