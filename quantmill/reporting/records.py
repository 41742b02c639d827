"""What goes into a report, and what comes out. Importing this is cheap."""

from pathlib import Path
from typing import TYPE_CHECKING

from quantmill.config.base import Record
from quantmill.config.recipe import Recipe
from quantmill.evaluation.records import Evaluation
from quantmill.graph.records import Candidate

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, str | int | float | None]
RUN_FORMAT = 1
MAIN_COLUMNS = (
    "recipe", "status", "metric", "value", "drop", "kl", "cosine", "sqnr_db",
    "latency_p50_ms", "speedup", "size_mb", "reason",
)  # fmt: skip


class Outcome(Record):
    """How far one recipe got. With neither an evaluation nor an error, it is unchecked."""

    recipe: Recipe
    candidate: Candidate | None = None
    evaluation: Evaluation | None = None
    error: str = ""
    bad_input: bool = False
    refused: tuple["Outcome", ...] = ()  # auto's earlier choices


class RunResult(Record):
    name: str
    verdict: str
    exit_code: int
    rows: list[Row]  # as in results.csv
    folder: Path | None = None
    winner: str | None = None  # a recipe's name
    model: Path | None = None
    remarks: tuple[str, ...] = ()  # what a reader of the verdict should also know

    @property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.rows)
