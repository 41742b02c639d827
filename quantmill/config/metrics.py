"""What a job measures, and how it reads the model's outputs."""

import re
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag, model_validator

from quantmill.config.base import Settings
from quantmill.config.hook import Hook
from quantmill.errors import did_you_mean

Kind = Literal["logits", "embedding", "values", "labels", "cache"]
METRICS = ("accuracy", "top5", "f1", "auc", "mae", "rmse", "spearman", "perplexity")


class OutputConfig(Settings):
    kind: Kind | None = Field(None, description="Inferred when absent")
    axis: int | None = Field(None, description="Where the classes, features or columns lie")
    input: str | None = Field(None, description="For a cache or state: the input that takes it")

    @model_validator(mode="before")
    @classmethod
    def _from_kind(cls, given: Any) -> Any:
        return {"kind": given} if isinstance(given, str) else given


class BuiltinMetric(Settings):
    name: str = Field(description=f"{', '.join(METRICS)}; top-k for any k, as top3")
    output: str | None = Field(
        None, description="The output to read; the first that suits if absent"
    )

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        if isinstance(given, str):
            given = {"name": given}
        if not isinstance(given, dict) or not isinstance(given.get("name"), str):
            return given
        name = re.sub(r"^top[-_ ]", "top", given["name"].strip().lower())
        if name not in METRICS and not re.fullmatch(r"top[1-9]\d{0,5}", name):
            hint = did_you_mean(name, METRICS) or f" Use {', '.join(METRICS)} or a hook."
            raise ValueError(f"{given['name']} is not a metric.{hint}")
        return {**given, "name": name}


class MetricHook(Hook):
    """A function `metric(predictions, rows)` that returns named values."""

    lower_is_better: bool | tuple[str, ...] = Field(
        False, description="For all of its values, or the names of those for which it holds"
    )
    output: str | None = Field(None, description="The one output that it reads; all if absent")


def _form(given: Any) -> str:
    is_hook = isinstance(given, MetricHook) or (isinstance(given, dict) and "call" in given)
    return "hook" if is_hook else "builtin"


MetricConfig = Annotated[
    Annotated[BuiltinMetric, Tag("builtin")] | Annotated[MetricHook, Tag("hook")],
    Discriminator(_form),
]
