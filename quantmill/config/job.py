"""A job: one model, its data, the recipes to try and the budget to meet."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from quantmill.config.base import Settings, as_list
from quantmill.config.budget import Budget
from quantmill.config.data import DataConfig
from quantmill.config.documents import plain, read_settings, with_bases, with_setting
from quantmill.config.files import SUFFIXES
from quantmill.config.grid import expand_recipes, is_recipe_file, slug
from quantmill.config.latency import LatencyConfig
from quantmill.config.locations import Location, folder_of, is_url, locate
from quantmill.config.metrics import MetricConfig, OutputConfig
from quantmill.config.problems import describe
from quantmill.config.recipe import Recipe, Target
from quantmill.credentials import redact
from quantmill.errors import BadInput

VERSION = 1
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class MlflowConfig(Settings):
    tracking_uri: str | None = Field(None, description="MLflow's own default if absent")
    experiment: str = "quantmill"

    @model_validator(mode="before")
    @classmethod
    def _from_uri(cls, given: Any) -> Any:
        if given is True or isinstance(given, str):
            given = {"tracking_uri": None if given is True else given}
        uri = given.get("tracking_uri") if isinstance(given, dict) else None
        if isinstance(uri, str) and uri.startswith("sqlite:///"):
            database = locate(uri.removeprefix("sqlite:///"), folder_of(uri))
            return {**given, "tracking_uri": f"sqlite:///{database}"}
        return given


class Job(Settings):
    version: Literal[1] = Field(1, description="Of the job format")
    name: str = Field("model", pattern=r"^\w[\w .+=,-]*$", max_length=200)  # it becomes a folder
    model: Location = Field(
        description="A path, a glob, hf://owner/repo/path.onnx or an fsspec URL"
    )
    data: DataConfig | None = None
    outputs: dict[str, OutputConfig] = Field({}, description="How to read each output")
    metric: Annotated[tuple[MetricConfig, ...], BeforeValidator(as_list)] = ()
    budget: Budget = Budget()
    objective: Literal["latency", "size"] = "latency"
    target: Target = Field("portable", description="The CPUs on which the model must be exact")
    latency: LatencyConfig = LatencyConfig()
    retries: int = Field(2, ge=0, le=100)
    retry_delay: float = Field(1.0, ge=0, allow_inf_nan=False, description="In seconds")
    step_timeout: Seconds | None = Field(None, description="Seconds before a step counts as hung")
    time_limit: Seconds | None = Field(None, description="Seconds that auto may search")
    recipes: tuple[Recipe, ...] = (Recipe(name="auto", base="auto"),)
    publish: Location | None = Field(None, description="A folder or fsspec URL for the winner")
    mlflow: Annotated[MlflowConfig | None, BeforeValidator(lambda given: given or None)] = None

    def to_mapping(self) -> dict[str, Any]:
        """What `read_job` needs to make this job again, less the credentials in its URLs."""
        mapping: dict[str, Any] = json.loads(redact(self.model_dump_json()))
        return mapping


JobSource = Job | Mapping[str, Any] | os.PathLike[str] | str


def read_job(source: JobSource, sets: Sequence[str] = ()) -> Job:
    """The one job of a file or mapping, with each KEY=VALUE of `sets` applied."""
    first, *others = _jobs_of(source, sets)
    if others:
        raise BadInput(f"The job names {len(others) + 1} models. Name one, or run it as a batch.")
    return first


def read_jobs(sources: Iterable[JobSource], sets: Sequence[str] = ()) -> list[Job]:
    """A job for each file of each folder, and for each model that a glob matches."""
    jobs = []
    for source in sources:
        files = job_files([source]) if isinstance(source, str | os.PathLike) else [source]
        jobs += [job for file in files for job in _jobs_of(file, sets)]
    return jobs


def job_files(paths: Iterable[os.PathLike[str] | str]) -> list[Path]:
    """The paths, with each folder replaced by the job files in it."""
    files = [file for path in map(Path, paths) for file in _in_folder(path)]
    return list({locate(file): file for file in files}.values())


def _in_folder(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return [folder]
    documents: dict[Path, dict[str, Any]] = {}
    for file in sorted(folder.iterdir()):
        if file.suffix.lower() in SUFFIXES and not file.name.startswith((".", "_")):
            documents[file] = {}
            with suppress(BadInput):  # it is reported when the file is read as a job
                documents[file] = read_settings(file)
    shared = {locate(name) for document in documents.values() for name in _files_named(document)}

    def is_job(file: Path, document: dict[str, Any]) -> bool:
        if isinstance(document.get("model"), str):
            return True
        # Tokenizers and the like are JSON; any other YAML file is a job, if only a broken one.
        is_meant = file.suffix.lower() != ".json" or "extends" in document
        return is_meant and locate(file) not in shared

    if files := [file for file, document in documents.items() if is_job(file, document)]:
        return files
    raise BadInput(f"{folder} holds no job files. Their names end in .yaml, .yml or .json.")


def _files_named(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [name for item in items for name in _files_named(item)]
    return [value] if is_recipe_file(value) else []


def _jobs_of(source: JobSource, sets: Sequence[str]) -> list[Job]:
    if isinstance(source, Job | Mapping):
        title, document = "The job", plain(source)
        name = PurePosixPath(redact(str(document.get("model") or "model"))).stem
    else:
        title, document, name = str(source), read_settings(Path(source)), Path(source).stem
    if bases := document.get("extends"):
        title += f" (with {', '.join(map(str, as_list(bases)))})"
    document = with_bases(document, title)
    for assignment in sets:
        document = with_setting(document, assignment)
    # A key with nothing after it is as good as absent.
    document = {"name": slug(name)} | {k: v for k, v in document.items() if v is not None}
    if document.get("version", VERSION) != VERSION:
        raise BadInput(
            f"{title} has version {document['version']!r}; this Quantmill reads version {VERSION}."
        )

    recipes, problems = expand_recipes(document.get("recipes", "auto"))
    try:
        job = Job.model_validate({**document, "recipes": recipes})
    except ValidationError as error:
        problems = describe(error, Job) + problems
    if problems:
        raise BadInput.listing(title, [redact(problem) for problem in problems])
    return _one_per_model(job, document["model"], title)


def _one_per_model(job: Job, pattern: str, title: str) -> list[Job]:
    import glob

    if not glob.has_magic(redact(pattern)) or Path(job.model).exists():
        return [job]
    if is_url(job.model):
        import fsspec

        try:
            system, path = fsspec.core.url_to_fs(job.model, skip_instance_cache=True)
        except (ImportError, ValueError) as error:
            raise BadInput(redact(f"{title}: model: {job.model}: {error}")) from None
        models = [system.unstrip_protocol(match) for match in system.glob(path)]
    else:
        path = locate(pattern, Path(glob.escape(str(folder_of(pattern)))))
        models = glob.glob(path, recursive=True)  # noqa: PTH207
    if not models:
        raise BadInput(redact(f"{title}: model: nothing matches {job.model}."))

    # Each name comes from its own path alone, so that it holds when other models come and go.
    fixed = next((i for i, part in enumerate(job.model.split("/")) if _varies(part, pattern)), 0)
    jobs: dict[str, Job] = {}
    for model in sorted(models):
        name = f"{job.name}-{slug('-'.join(model.split('/')[fixed:]).removesuffix('.onnx'))}"
        if name in jobs:
            raise BadInput(redact(f"{title}: {model} and {jobs[name].model} are named too alike."))
        jobs[name] = job.model_copy(update={"name": name, "model": model})
    return list(jobs.values())


def _varies(part: str, pattern: str) -> bool:
    return any(mark in part for mark in "*?[") and part in pattern
