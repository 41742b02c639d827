"""Prefect flows: one job, or a batch of them."""

from quantmill.flows.batch import batch_flow
from quantmill.flows.job import quantization_flow

__all__ = ["batch_flow", "quantization_flow"]
