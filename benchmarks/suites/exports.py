"""Real exports of other kinds, each run through its example in configs/ on a few rows."""

import json
import runpy
import shutil
import subprocess

import numpy as np
import onnxruntime as ort
import pandas as pd
from PIL import Image
from scipy.special import log_softmax
from tokenizers import Tokenizer

from benchmarks.findings import Check, Findings
from benchmarks.inputs import read_rows
from benchmarks.jobs import write_job
from benchmarks.processes import ROOT
from benchmarks.tables import write_rows

ROWS = 40  # the fewest that can be split into calibration and evaluation
DETR_SIDE = 320  # its own 800 pixels would take several times as long
PROMPT, NEW_TOKENS = "The capital of France is", 24
FIGURES = [
    "recipe",
    "status",
    "metric",
    "value",
    "drop",
    "sqnr_db",
    "speedup",
    "size_mb",
    "budget_used",
]

# Each of these writes the files that its example names, and returns a job that extends it.


def decoder(data, model, folder):
    limit = {"calibration": 16, "evaluation": 32}
    return {"extends": "decoder.yaml", "recipes": "dynamic", "data": {"limit": limit}}


def reranker(data, model, folder):
    pairs = read_rows(data / "stsb/evaluation.csv")[::5]
    rows = [{"query": p["text"], "passage": p["text_b"], "relevance": p["score"]} for p in pairs]
    write_rows(rows, folder / "pairs.tsv", "\t")
    return {"extends": "reranker.yaml", "recipes": "dynamic"}


def detector(data, model, folder):
    """The objects are model-labelled: they are the float model's own detections."""
    detect = runpy.run_path(folder / "hooks/detection.py")["detect"]
    session, lines = ort.InferenceSession(model.path), []
    for row in read_rows(data / "imagenet/evaluation.csv")[:ROWS]:
        path = data / "imagenet" / row["image"]
        image = Image.open(path).convert("RGB")
        image = image.resize((DETR_SIDE, DETR_SIDE), Image.Resampling.BILINEAR)
        pixels = (np.asarray(image) / 255 - model.mean) / model.std
        logits, boxes = session.run(None, {"pixel_values": np.float32([pixels.transpose(2, 0, 1)])})
        objects = detect({"logits": logits, "pred_boxes": boxes}.copy, row, threshold=0.7)
        lines.append(json.dumps({"image": str(path), "objects": objects}) + "\n")
    (folder / "objects.jsonl").write_text("".join(lines))
    square = {"resize": [DETR_SIDE, DETR_SIDE]}
    return {"extends": "detr.yaml", "recipes": ["dynamic", "fp16"], "data": {"image": square}}


def speech_encoder(data, model, folder):
    (folder / "clips").mkdir()
    for index, line in enumerate((folder / "sentences.txt").read_text().splitlines()[:ROWS]):
        subprocess.run(["espeak-ng", "-w", folder / f"clips/{index}.wav", line], check=True)
    return {"extends": "whisper-encoder.yaml"}


def voice(data, model, folder):
    lines = (folder / "sentences.txt").read_text().splitlines()[:ROWS]
    (folder / "sentences.txt").write_text("\n".join(" ".join(line.split()[:5]) for line in lines))
    return {"extends": "piper.yaml"}


JOBS = {
    "smollm2": decoder,
    "reranker": reranker,
    "detr": detector,
    "whisper-encoder": speech_encoder,
    "piper": voice,
}


def logits_and_cache(session, ids, cache):
    """One step of a decoder. `cache` holds the outputs of the step before, after its logits."""
    slots = [i for i in session.get_inputs() if i.name.startswith("past")]
    cache = cache or [np.zeros((1, i.shape[1], 0, i.shape[3]), np.float32) for i in slots]
    past = cache[0].shape[2]
    feeds = {
        "input_ids": np.array([ids]),
        "attention_mask": np.ones((1, past + len(ids)), np.int64),
        "position_ids": past + np.arange(len(ids))[None],
    }
    logits, *cache = session.run(
        None, feeds | dict(zip((i.name for i in slots), cache, strict=True))
    )
    return logits[0], cache


def divergence(floats, logits):
    wanted, found = log_softmax(floats, 1), log_softmax(logits, 1)
    return float((np.exp(wanted) * (wanted - found)).sum(1).mean())


def decoding(model, quantized):
    """Greedy decoding through the cache: its text, and its error over that of a single pass."""
    tokenizer = Tokenizer.from_file(str(model.folder / "tokenizer.json")).compile()
    session, ids = ort.InferenceSession(quantized), list(tokenizer.encode(PROMPT).ids)
    step, cache, steps = ids, None, []
    for _ in range(NEW_TOKENS):
        logits, cache = logits_and_cache(session, step, cache)
        steps.append(logits[-1])
        step = [int(logits[-1].argmax())]
        ids = ids + step
    floats, at_once = (
        logits_and_cache(decoder, ids[:-1], None)[0][-NEW_TOKENS:]
        for decoder in (ort.InferenceSession(model.path), session)
    )
    return tokenizer.decode(ids), divergence(floats, steps) / divergence(floats, at_once)


def run(contest, model):
    folder = contest.work / "exports" / model.name
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(ROOT / "configs", folder)
    (folder / "models").symlink_to(model.folder.parent)
    job = write_job(JOBS[model.name](contest.data, model, folder), folder / "job.yaml")
    command = ["quantmill", "run", job, "--out"]
    entry = contest.enter(f"exports/{model.name}", "quantmill", command, suffix="", always=True)

    table = pd.read_csv(entry.path / "results.csv").reindex(columns=FIGURES)
    baseline, *rows = table.astype(object).where(table.notna(), None).to_dict("records")
    baseline |= {"seconds": entry.usage.seconds, "peak MB": entry.usage.peak_mb}
    used = min((row["budget_used"] for row in rows if row["status"] != "failed"), default=None)
    checks = [Check("share of the example's budget that the best recipe used", used, "≤", 1)]
    if model.name == "smollm2" and rows[0]["status"] != "failed":
        rows[0]["decoded"], ratio = decoding(model, entry.path / "models/dynamic.onnx")
        checks.append(Check("KL divergence, decoding step by step / in one pass", ratio, "≤", 1.5))
    return Findings([baseline, *rows], checks)
