"""Run Quantmill beside onnxruntime.quantization and NNCF, and set the ratios beside targets."""

import argparse
import importlib
import json
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks import machine, tally
from benchmarks.catalog import HELD_OUT, HOME, MODELS, TUNED, UNSCORED
from benchmarks.contest import Contest
from benchmarks.field.catalog import FIELD_MODELS
from benchmarks.findings import Findings, markdown
from benchmarks.jobs import job_of, write_job
from benchmarks.processes import ROOT
from benchmarks.suites.search import HARD_LIMITS, LIMITS
from benchmarks.tables import shortened

QUICK_ROWS = 40
NO_MODEL = "result"
SIX = tuple(model.name for model in TUNED)
OTHERS = tuple(model.name for model in HELD_OUT)
TRANSFORMERS = tuple(model.name for model in TUNED + HELD_OUT if not model.convolutional)
EXPORTS = ("reranker", *(model.name for model in UNSCORED))
SUBJECTS = MODELS | FIELD_MODELS


@dataclass(frozen=True)
class Suite:
    title: str
    function: str  # module:name under benchmarks.suites
    models: tuple[str, ...] = (NO_MODEL,)
    summarize: Callable | None = None  # for checks over all models: gives their findings and page

    def run(self, contest, subject):
        module, _, name = self.function.partition(":")
        function = getattr(importlib.import_module(f"benchmarks.suites.{module}"), name or "run")
        return function(contest, SUBJECTS.get(subject))


SUITES = {
    "calibration": Suite("The cost of static-fast", "calibration", ("resnet50",)),
    "accuracy": Suite("Error, latency and cost beside the peers", "accuracy", SIX),
    "held-out": Suite("Further models", "accuracy", OTHERS),
    "int4": Suite("4-bit weights", "int4", ("distilgpt2",)),
    "memory": Suite("Memory of static and dynamic", "memory", ("mobilenetv3", "minilm")),
    "auto": Suite("auto with no settings", "auto", SIX),
    "limit": Suite("auto under a limit on the error", "search:run_alone", tuple(LIMITS)),
    "search": Suite("auto beside NNCF's accuracy control", "search", tuple(HARD_LIMITS)),
    "gate": Suite("The gate's verdicts", "gate", (*SIX, *OTHERS, *FIELD_MODELS), tally.summarize),
    "shift": Suite("Inputs unlike the calibration data", "shift", (*SIX, *OTHERS)),
    "no-data": Suite("dynamic without data", "no_data", TRANSFORMERS),
    "busy": Suite("Verdicts on a busy host", "busy", ("ppocr_cls",)),
    "graphs": Suite("Large graphs", "graphs"),
    "large": Suite("A model over 2 GB", "large"),
    "formats": Suite("Ten times the samples", "formats"),
    "exports": Suite("Other kinds of model, through their examples", "exports", EXPORTS),
    "operations": Suite("Cached runs, batches and Dask", "orchestration"),
}


def parse_arguments():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="a folder with imagenet/, sst2/, stsb/ and wikitext2/")
    add("--suites", nargs="*", choices=SUITES, default=list(SUITES), help="none: only print")
    add("--models", nargs="+", choices=SUBJECTS, help="leave out the suites' other models")
    add(
        "--rerun",
        nargs="*",
        default=["*"],
        metavar="GLOB",
        help="run only these contenders, such as 'quantmill*', and any that have never run",
    )
    add("--quick", action="store_true", help="tiny inputs: tests the harness, measures nothing")
    add("--export-python", default=sys.executable, help="an interpreter that has torch")
    return parser.parse_args()


def prepare(model, data, python):
    if model.name in FIELD_MODELS:
        if not model.path.exists():
            command = [sys.executable, "-m", "benchmarks.field.build", data, model.name]
            subprocess.run(command, cwd=ROOT, check=True)
        return
    if not model.path.exists():
        subprocess.run([python, "-m", "benchmarks.export", model.name], cwd=ROOT, check=True)
    if model.task:
        write_job(job_of(model, data), model.folder / "job.yaml")


def report(folder):
    """Every result saved so far, by this run or an earlier one."""
    pages, results = [], {}
    for name, suite in SUITES.items():
        files = {subject: folder / name / f"{subject}.json" for subject in suite.models}
        if found := {key: Findings.read(file) for key, file in files.items() if file.exists()}:
            if suite.summarize:
                found["total"], page = suite.summarize(suite.title, found)
            else:
                page = markdown(suite.title, found)
            pages.append(page)
            results[name] = {subject: asdict(findings) for subject, findings in found.items()}
    host = machine.describe()
    text = "\n".join([", ".join(f"{key}: {value}" for key, value in host.items()) + "\n", *pages])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.md").write_text(text, encoding="utf-8")
    (folder / "results.json").write_text(json.dumps({"machine": host, "suites": results}, indent=1))
    return text


def main():
    arguments = parse_arguments()
    data, work = arguments.data.resolve(), HOME / ("quick" if arguments.quick else "work")
    plan = [
        (name, subject)
        for name in arguments.suites
        for subject in SUITES[name].models
        if subject == NO_MODEL or subject in (arguments.models or SUBJECTS)
    ]
    for subject in dict.fromkeys(subject for _, subject in plan if subject != NO_MODEL):
        prepare(SUBJECTS[subject], data, arguments.export_python)
    if arguments.quick:
        data = shortened(data, QUICK_ROWS, work / "data")
    contest = Contest(data, work, tuple(arguments.rerun), arguments.quick)
    for name, subject in plan:
        start = time.perf_counter()
        SUITES[name].run(contest, subject).save(work / "results" / name / f"{subject}.json")
        print(f"== {name}, {subject}: {time.perf_counter() - start:.0f} s", file=sys.stderr)
    print(report(work / "results"))
    print(f"Saved in {work / 'results'}.", file=sys.stderr)


if __name__ == "__main__":
    main()
