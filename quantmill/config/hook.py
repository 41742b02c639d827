"""The one way in which a user's code enters a job."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from quantmill.config.base import Settings, as_list
from quantmill.config.locations import Location, folder_of, is_url, locate


class Hook(Settings):
    call: str = Field(description="file.py:function")
    args: dict[str, Any] = Field({}, description="Keyword arguments for the function")
    depends: Annotated[tuple[Location, ...], BeforeValidator(as_list)] = Field(
        (), description="Files and folders that the function reads"
    )

    @model_validator(mode="before")
    @classmethod
    def _locate_files(cls, given: Any) -> Any:
        if isinstance(given, str):
            given = {"call": given}
        if not isinstance(given, dict) or not isinstance(call := given.get("call"), str):
            return given
        file, _, function = call.strip().rpartition(":")
        if not file.endswith(".py") or not function.isidentifier() or is_url(file):
            raise ValueError(
                f"{call} must name a local file and a function, as in file.py:function"
            )
        given = {**given, "call": f"{locate(file, folder_of(call))}:{function}"}
        if isinstance(args := given.get("args"), dict):
            # An argument that names a dependency is a path, and must not hang on where we run.
            files = as_list(given.get("depends", ()))
            given["args"] = {key: locate(v) if v in files else v for key, v in args.items()}
        return given

    @property
    def file(self) -> Path:
        return Path(self.call.rpartition(":")[0])

    @property
    def function(self) -> str:
        return self.call.rpartition(":")[2]
