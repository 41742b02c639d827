"""Download models and export them to ONNX: `python -m benchmarks.export NAME...`.

This is the only module that needs torch, so it can run in an environment of its own.
"""

import shutil
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import MagicMock

import torch
import transformers
from huggingface_hub import hf_hub_download

from benchmarks.catalog import CROP, MODELS

BATCH, TOKENS = {0: "batch"}, {0: "batch", 1: "tokens"}


class Positional(torch.nn.Module):
    """The tracer wants tensors in and tensors out; `call` maps them to and from the module."""

    def __init__(self, module, call):
        super().__init__()
        self.module, self.call = module, call

    def forward(self, *tensors):
        return self.call(*tensors)


def trace(module, inputs, outputs, folder, call=None):
    """`inputs` maps names to an example and its dynamic axes; `outputs` maps names to theirs."""

    def by_name(*tensors):
        result = module(**dict(zip(inputs, tensors, strict=True)))
        return tuple(result[name] for name in outputs)

    torch.onnx.export(
        Positional(module, call or by_name).eval(),
        tuple(example for example, _ in inputs.values()),
        folder / "model.onnx",
        input_names=list(inputs),
        output_names=list(outputs),
        dynamic_axes={name: axes for name, (_, axes) in inputs.items()} | outputs,
        opset_version=17,
        dynamo=False,
    )


def pretrained(kind, hub, folder, **settings):
    shutil.copyfile(hf_hub_download(hub, "config.json"), folder / "config.json")
    return kind.from_pretrained(hub, attn_implementation="eager", dtype=torch.float32, **settings)


def pixels(hub, folder, axes=BATCH):
    name = "preprocessor_config.json"
    shutil.copyfile(hf_hub_download(hub, name), folder / name)
    return {"pixel_values": (torch.rand(2, 3, CROP, CROP), axes)}


def tokens(hub, folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(hub)
    tokenizer.save_pretrained(folder)
    encoded = tokenizer(["An example for the tracer."] * 2, return_tensors="pt")
    return {name: (tensor, TOKENS) for name, tensor in encoded.items()}


def import_timm():
    """timm imports torchvision, which none of these models call, so it need not be installed."""
    parts = ("", ".models", ".models.feature_extraction", ".ops", ".ops.misc", ".datasets")
    if "torchvision" not in sys.modules and not find_spec("torchvision"):
        for part in (*parts, ".transforms", ".transforms.functional"):
            sys.modules[f"torchvision{part}"] = MagicMock()
    import timm

    return timm


def image_classifier(hub, folder):
    module = pretrained(transformers.AutoModelForImageClassification, hub, folder)
    trace(module, pixels(hub, folder), {"logits": BATCH}, folder)


def image_encoder(hub, folder):
    module = pretrained(transformers.AutoModel, hub, folder)
    trace(module, pixels(hub, folder), {"last_hidden_state": BATCH}, folder)


def timm_traced(hub, folder):
    module = import_timm().create_model(f"hf-hub:{hub}", pretrained=True)
    inputs = {"pixel_values": (torch.rand(2, 3, CROP, CROP), BATCH)}
    trace(module, inputs, {"logits": BATCH}, folder, call=module)


def timm_dynamo(hub, folder):
    torch.onnx.export(
        import_timm().create_model(f"hf-hub:{hub}", pretrained=True).eval(),
        (torch.rand(2, 3, CROP, CROP),),
        folder / "model.onnx",
        input_names=["pixel_values"],
        output_names=["logits"],
        dynamic_shapes=({0: torch.export.Dim("batch")},),
        external_data=False,
        dynamo=True,
    )


def text_classifier(hub, folder):
    module = pretrained(transformers.AutoModelForSequenceClassification, hub, folder)
    trace(module, tokens(hub, folder), {"logits": BATCH}, folder)


def text_encoder(hub, folder):
    module = pretrained(transformers.AutoModel, hub, folder)
    trace(module, tokens(hub, folder), {"last_hidden_state": TOKENS}, folder)


def causal(hub, folder):
    module = pretrained(transformers.AutoModelForCausalLM, hub, folder, use_cache=False)
    trace(module, tokens(hub, folder), {"logits": TOKENS}, folder)


def causal_cached(hub, folder):
    """A decoder with a KV cache, its inputs and outputs named as Optimum names them."""
    module = pretrained(transformers.AutoModelForCausalLM, hub, folder)
    config, past_length = module.config, 3
    ids = tokens(hub, folder)["input_ids"][0]
    rows, length = ids.shape
    slots = [f"{i}.{part}" for i in range(config.num_hidden_layers) for part in ("key", "value")]
    past_shape = (rows, config.num_key_value_heads, past_length, config.head_dim)
    mask = torch.ones(rows, past_length + length, dtype=torch.int64)
    inputs = {
        "input_ids": (ids, TOKENS),
        "attention_mask": (mask, {0: "batch", 1: "total"}),
        "position_ids": (torch.arange(length).repeat(rows, 1) + past_length, TOKENS),
    }
    for slot in slots:
        inputs[f"past_key_values.{slot}"] = (torch.rand(past_shape), {0: "batch", 2: "past"})
    outputs = {"logits": TOKENS} | {f"present.{slot}": {0: "batch", 2: "total"} for slot in slots}

    def step(ids, mask, positions, *past):
        cache = transformers.DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
        logits = module(ids, mask, positions, past_key_values=cache, use_cache=True).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    trace(module, inputs, outputs, folder, call=step)


def detector(hub, folder):
    from transformers.models.timm_backbone import modeling_timm_backbone as backbone

    kind = transformers.DetrForObjectDetection
    # transformers takes timm for absent when torchvision is.
    backbone.timm, backbone.requires_backends = import_timm(), MagicMock()
    inputs = pixels(hub, folder, {0: "batch", 2: "height", 3: "width"})
    trace(pretrained(kind, hub, folder), inputs, {"logits": BATCH, "pred_boxes": BATCH}, folder)


def speech_encoder(hub, folder):
    module = pretrained(transformers.WhisperModel, hub, folder).encoder
    frames = torch.rand(1, module.config.num_mel_bins, 2 * module.config.max_source_positions)
    trace(module, {"input_features": (frames, BATCH)}, {"last_hidden_state": BATCH}, folder)


def already_onnx(hub, folder):
    for name in ("onnx/model.onnx", "tokenizer.json"):
        shutil.copyfile(hf_hub_download(hub, name), folder / Path(name).name)


def piper(hub, folder):
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium"
    for suffix in (".onnx", ".onnx.json"):
        shutil.copyfile(hf_hub_download(hub, voice + suffix), folder / f"model{suffix}")


EXPORTERS = {
    "image-classifier": image_classifier,
    "image-encoder": image_encoder,
    "timm": timm_traced,
    "timm-dynamo": timm_dynamo,
    "text-classifier": text_classifier,
    "text-encoder": text_encoder,
    "causal": causal,
    "causal-cached": causal_cached,
    "detector": detector,
    "speech-encoder": speech_encoder,
    "onnx": already_onnx,
    "piper": piper,
}


def export(model):
    model.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=model.folder) as scratch, torch.no_grad():
        EXPORTERS[model.export](model.hub, Path(scratch))
        # model.onnx marks a finished export, so it arrives last.
        for file in sorted(Path(scratch).iterdir(), key=lambda file: file.name == "model.onnx"):
            file.replace(model.folder / file.name)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        export(MODELS[name])
