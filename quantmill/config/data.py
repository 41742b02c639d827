"""Where a job's samples come from, and how a row becomes the model's inputs."""

import os
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, PositiveInt, Tag, model_validator

from quantmill.config.base import Settings, as_list
from quantmill.config.hook import Hook
from quantmill.config.locations import Location

Part = Literal["calibration", "search", "evaluation"]
Interpolation = Literal["nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"]
Side = Annotated[int, Field(ge=1, le=8192)]
PerChannel = Annotated[
    tuple[Annotated[float, Field(allow_inf_nan=False)], ...],
    BeforeValidator(as_list),
    Field(min_length=1, max_length=3),
]
SOURCE_KEYS = ("path", "calibration", "search", "evaluation")


def _source_form(given: Any) -> str:
    return "hook" if isinstance(given, dict | Hook) else "file"


def _hook_shorthand(given: Any) -> Any:
    is_call = isinstance(given, str) and given.rpartition(":")[0].endswith(".py")
    return {"call": given} if is_call else given


Source = Annotated[
    Annotated[Location, Tag("file")] | Annotated[Hook, Tag("hook")],
    Discriminator(_source_form),
    BeforeValidator(_hook_shorthand),
]


class ImageConfig(Settings):
    """Resize, crop the centre, then compute (pixel * scale - mean) / std.

    What a preprocessor can fill in defaults to None, so that any value in the job wins over it.
    """

    column: str = "image"
    preprocessor: Location | None = Field(
        None, description="A Hugging Face preprocessor_config.json, for what is not set here"
    )
    resize: Side | tuple[Side, Side] | None = Field(
        None, description="The short side, or [height, width]"
    )
    max_side: Side | None = Field(None, description="A limit on the long side when resizing")
    crop: Side | tuple[Side, Side] | None = None
    interpolation: Interpolation | None = Field(None, description="bilinear if absent")
    scale: float | None = Field(None, gt=0, allow_inf_nan=False, description="1/255 if absent")
    mean: PerChannel | None = None
    std: PerChannel | None = None
    channels: Literal["rgb", "bgr"] | None = Field(None, description="rgb if absent")
    layout: Literal["nchw", "nhwc"] | None = Field(
        None, description="Read from the model if absent"
    )

    @model_validator(mode="after")
    def _check_std(self) -> Self:
        if self.std and min(self.std) <= 0:
            raise ValueError("std must be positive")
        return self


class TextConfig(Settings):
    column: str = "text"
    pair: str | None = Field(None, description="The column of the second text of a pair")
    joint: bool | None = Field(
        None, description="Encode a pair as one sequence; read from the model's outputs if absent"
    )
    tokenizer: Location = Field(description="A tokenizer.json, its folder, or hf://owner/repo")
    max_length: int | None = Field(None, ge=1, le=1 << 20, description="In tokens")
    special_tokens: bool = Field(True, description="Add [CLS], [SEP] and the like")

    @model_validator(mode="before")
    @classmethod
    def _from_two_columns(cls, given: Any) -> Any:
        columns = given.get("column") if isinstance(given, dict) else None
        if isinstance(columns, list | tuple) and len(columns) == 2:
            return {**given, "column": columns[0], "pair": columns[1]}
        return given


class Constant(Settings):
    value: Any = Field(description="A number or nested list, the same for every row")


class Limits(Settings):
    calibration: PositiveInt | None = None
    search: PositiveInt | None = None
    evaluation: PositiveInt | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, given: Any) -> Any:
        return given if isinstance(given, dict | Limits) else dict.fromkeys(cls.model_fields, given)


def _input_form(given: Any) -> str:
    if isinstance(given, dict | Constant):
        return "constant"
    return "columns" if isinstance(given, list | tuple) else "column"


InputSource = Annotated[
    Annotated[str, Field(strict=True), Tag("column")]
    | Annotated[tuple[str, ...], Field(min_length=1), Tag("columns")]
    | Annotated[Constant, Tag("constant")],
    Discriminator(_input_form),
]


class DataConfig(Settings):
    path: Source | None = Field(None, description="A single set, which is split by a fixed seed")
    calibration: Source | None = None
    search: Source | None = Field(None, description="What auto chooses on")
    evaluation: Source | None = None
    holdout: float | None = Field(
        None, ge=0, lt=1, description="The fraction of a single set that is kept for evaluation"
    )
    limit: Limits = Field(Limits(), description="The most rows to use, in all parts or in each")
    label: str | Literal[False] | None = Field(None, description="The column of labels")
    classes: Location | tuple[str, ...] | None = Field(
        None, description="Class names in order, or a config.json with id2label"
    )
    group: str | None = Field(None, description="Rows with one value here stay together")
    inputs: dict[str, InputSource] = Field(
        {}, description="Model input -> a column, a list of columns, or {value: constant}"
    )
    image: ImageConfig | None = None
    text: TextConfig | None = None
    predict: Hook | None = Field(None, description="predict(model, row) drives the model")

    @model_validator(mode="before")
    @classmethod
    def _from_source(cls, given: Any) -> Any:
        if isinstance(given, str | os.PathLike | Hook):
            return {"path": given}
        if isinstance(given, dict) and "call" in given:
            hook = {key: value for key, value in given.items() if key in Hook.model_fields}
            return {"path": hook, **{key: given[key] for key in given if key not in hook}}
        return given

    @model_validator(mode="after")
    def _check_sets(self) -> Self:
        if self.path and (self.calibration or self.evaluation):
            raise ValueError("give either path, or calibration and evaluation")
        if not (self.path or self.calibration or self.evaluation):
            raise ValueError("name the samples: give path, or calibration and evaluation")
        if self.search and self.search in (self.path, self.evaluation):
            raise ValueError("search must not see the evaluation set; give it other samples")
        if self.holdout and not self.single_set:
            raise ValueError("holdout splits a single set; remove it, or give only path")
        return self

    @property
    def single_set(self) -> str | Hook | None:
        """The set to split, unless calibration and evaluation each have their own."""
        if self.calibration and self.evaluation and self.calibration != self.evaluation:
            return None
        return self.path or self.calibration or self.evaluation

    def source(self, part: Part) -> str | Hook:
        own = self.search if part == "search" else getattr(self, part)
        source = own or self.single_set or self.calibration
        assert source is not None
        return source

    def without_holdout(self) -> Self:
        """For a run that checks nothing: all of a single set calibrates."""
        return self.model_copy(update={"holdout": 0.0})
