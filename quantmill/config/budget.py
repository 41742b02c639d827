"""What a quantized model may cost."""

from typing import Literal

from pydantic import Field, FiniteFloat

from quantmill.config.base import Settings

DEFAULT_MAX_DROP = 0.01
DEFAULT_MIN_SPEEDUP = 0.95


class MetricLimits(Settings):
    max_drop: FiniteFloat | None = Field(
        None, ge=0, description="As a fraction of float's value; 0.01 if no limit is stated"
    )
    max_abs_drop: FiniteFloat | None = Field(None, ge=0, description="In the metric's own unit")
    min: FiniteFloat | None = None
    max: FiniteFloat | None = None


class DriftLimits(Settings):
    max_kl: FiniteFloat | None = Field(None, ge=0, description="For logits")
    max_cosine_distance: FiniteFloat | None = Field(None, ge=0, description="For embeddings")
    min_sqnr_db: FiniteFloat | None = Field(None, description="For values, column by column")
    min_agreement: FiniteFloat | None = Field(None, ge=0, le=1, description="For logits and labels")
    min_decisions_kept: FiniteFloat | None = Field(
        None, ge=0, le=1, description="Of each class or tag that float decides on"
    )
    min_neighbours_kept: FiniteFloat | None = Field(None, ge=0, le=1, description="For embeddings")


class Budget(MetricLimits, DriftLimits):
    """Limits at the top hold for every metric, or for every output of their kind."""

    metrics: dict[str, MetricLimits] = Field({}, description="Limits for single metrics")
    outputs: dict[str, DriftLimits] = Field({}, description="Limits for single outputs")
    min_speedup: FiniteFloat | None = Field(
        None, ge=0, description="Over float; 0.95 under the latency objective"
    )
    max_size_mb: FiniteFloat | None = Field(None, gt=0)
    gate_on: Literal["evidence", "estimate", "bound"] = Field(
        "evidence",
        description="evidence: a drop that may be zero does not refuse a model with little drift. "
        "estimate: it does. bound: judge drops and speed-ups by the worse end of their interval",
    )
