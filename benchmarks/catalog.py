"""The benchmark's models: where each comes from, what it reads and how it is scored."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

HOME = Path(os.environ.get("QUANTMILL_BENCHMARKS", "~/.cache/quantmill-benchmarks")).expanduser()
RESIZE, CROP, MAX_TOKENS = 256, 224, 128

Task = Literal["classify", "embed", "rank", "language"]


@dataclass(frozen=True)
class Model:
    name: str
    hub: str
    export: str  # a key of export.EXPORTERS
    task: Task | None = None  # None: exported for trials by hand, and not scored
    dataset: str = ""
    convolutional: bool = False
    error_target: float = 0.25  # as a share of the best peer's
    size_target: float = 0.28
    speedup_target: float = 1.5  # for auto
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)

    @property
    def folder(self) -> Path:
        return HOME / self.name

    @property
    def path(self) -> Path:
        return self.folder / "model.onnx"

    @property
    def preset(self) -> str:
        return "static" if self.convolutional else "dynamic"

    @property
    def reads_images(self) -> bool:
        return self.dataset == "imagenet"


_HALF = (0.5, 0.5, 0.5)
_SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_MOBILENET = "timm/mobilenetv3_large_100.ra_in1k"
_GPT2 = "distilbert/distilgpt2"
_VIT = "google/vit-base-patch16-224"
_CNN = {"task": "classify", "dataset": "imagenet", "convolutional": True, "error_target": 0.5}
_SMALL_CNN = _CNN | {"error_target": 1, "size_target": 0.30, "speedup_target": 0.95}

TUNED = (
    Model("resnet50", "microsoft/resnet-50", "image-classifier", **_CNN),
    Model("mobilenetv3", _MOBILENET, "timm", **_SMALL_CNN),
    Model("vit", _VIT, "image-classifier", "classify", "imagenet", mean=_HALF, std=_HALF),
    Model("distilbert", _SST2, "text-classifier", "classify", "sst2"),
    Model("minilm", "Xenova/all-MiniLM-L6-v2", "onnx", "embed", "stsb"),
    Model("distilgpt2", _GPT2, "causal", "language", "wikitext2", size_target=0.19),
)
HELD_OUT = (
    Model("resnet18", "timm/resnet18.a1_in1k", "timm-dynamo", **_CNN),
    Model("dinov2", "facebook/dinov2-small", "image-encoder", "embed", "imagenet"),
    Model("e5-small", "intfloat/e5-small-v2", "text-encoder", "embed", "stsb"),
    Model("reranker", "cross-encoder/ms-marco-MiniLM-L6-v2", "text-classifier", "rank", "stsb"),
)
UNSCORED = (
    Model("smollm2", "HuggingFaceTB/SmolLM2-135M-Instruct", "causal-cached"),
    Model("detr", "facebook/detr-resnet-50", "detector"),
    Model("whisper-encoder", "openai/whisper-tiny", "speech-encoder"),
    Model("piper", "rhasspy/piper-voices", "piper"),
)
MODELS = {model.name: model for model in TUNED + HELD_OUT + UNSCORED}
