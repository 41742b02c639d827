"""Quantmill's job for each model, with the preprocessing that benchmarks/inputs.py applies."""

import json

from benchmarks.catalog import CROP, MAX_TOKENS, RESIZE
from benchmarks.inputs import read_rows, table_of


def data_settings(model, data):
    calibration, evaluation = (table_of(model, data, x) for x in ("calibration", "evaluation"))
    settings = {"calibration": str(calibration), "evaluation": str(evaluation)}
    columns = read_rows(calibration)[0]
    if model.reads_images:
        shape = {"resize": RESIZE, "crop": CROP}
        settings["image"] = {"column": "image", **shape, "mean": model.mean, "std": model.std}
    else:
        tokenizer = str(model.folder / "tokenizer.json")
        settings["text"] = {"column": "text", "tokenizer": tokenizer, "max_length": MAX_TOKENS}
    if "text_b" in columns:
        settings["text"]["pair"] = "text_b"
        settings["label"] = "score"
    elif model.task == "classify":
        settings["label"] = "label"
    return settings


def job_of(model, data):
    job = {"name": model.name, "model": str(model.path), "data": data_settings(model, data)}
    if model.task == "language":
        job["metric"] = "perplexity"
    elif "label" in job["data"]:
        job["metric"] = "accuracy" if model.task == "classify" else "spearman"
    return job


def with_data(job, **settings):
    return job | {"data": job["data"] | settings}


def without_labels(job):
    return with_data({key: job[key] for key in job if key != "metric"}, label=False)


def write_job(job, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(job, indent=2, default=str) + "\n")  # JSON is YAML
    return path
