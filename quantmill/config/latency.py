"""How latency is measured."""

from typing import Annotated, Self, TypeVar

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from quantmill.config.base import Settings, as_list

MAX_SETUPS = 64

T = TypeVar("T")
OneOrMore = Annotated[tuple[T, ...], BeforeValidator(as_list), Field(min_length=1)]
Shapes = dict[str, PositiveInt | tuple[PositiveInt, ...]]


class LatencyConfig(Settings):
    """Every combination is measured. The first fills the table; the gate reads them all."""

    batch_sizes: OneOrMore[Annotated[int, Field(ge=1, le=65536)]] = (1,)
    threads: OneOrMore[Annotated[int, Field(ge=1, le=1024)]] = (1,)
    shapes: OneOrMore[Shapes] = Field(
        ({},), description="Input name -> shape, or axis name -> length; by default a typical row's"
    )
    providers: OneOrMore[str] = ("CPUExecutionProvider",)
    warmup: int = Field(2, ge=0, le=10_000, description="Untimed runs of each model")
    seconds: float = Field(0.5, ge=0, le=3600, description="Time to spend on each model")
    min_runs: int = Field(15, ge=6, le=100_000)

    @model_validator(mode="after")
    def _check_count(self) -> Self:
        count = len(self.batch_sizes) * len(self.threads) * len(self.shapes) * len(self.providers)
        if count > MAX_SETUPS:
            raise ValueError(f"these make {count} combinations; list at most {MAX_SETUPS}")
        return self
