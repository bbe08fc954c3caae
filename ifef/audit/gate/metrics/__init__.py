"""The metrics that a policy can limit. Each has one name in policies, reports and the docs."""

from ifef.audit.gate.metrics.inputs import MetricInputs
from ifef.audit.gate.metrics.registry import METRICS

__all__ = ["METRICS", "MetricInputs"]
