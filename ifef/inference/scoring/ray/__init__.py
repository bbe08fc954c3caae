"""The pipeline on a Ray cluster."""

from ifef.inference.scoring.ray.scheduling import score_on_cluster

__all__ = ["score_on_cluster"]
