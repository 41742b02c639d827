"""A first job file for a model, with the kind of data that its inputs suggest."""

import json
import re
from collections.abc import Callable

from quantmill.data.decoders import is_derived
from quantmill.data.tensors import fixed_length, shape_text
from quantmill.data.tokens import token_field
from quantmill.graph.records import Interface, TensorInfo

_MOST_LISTED = 12
_TEMPLATE = """\
# Run this with `quantmill run`, or check it with `quantmill validate`. Paths are relative to it.
version: 1
name: {name}
model: {model}
{tensors}

data:
{data}

# metric: accuracy  # needs labels; also top5, f1, auc, mae, rmse, spearman, perplexity
# budget: {{max_drop: 0.01}}  # the default, with labels; without, drift from float is judged
objective: latency  # or size
recipes:  # also static, static-fast, dynamic, weights-int8, weights-int4, fp16
  - auto
"""


def starter_job(
    name: str,
    model: str,
    interface: Interface,
    data: str | None,
    beside: Callable[[str], str | None],
) -> str:
    """`beside` gives the location of a file that came with the model, if one did."""
    fed = [info for info in interface.inputs if not is_derived(info)]
    if any(token_field(info.name) == "input_ids" for info in fed):
        lines = _text_lines(data, beside)
    elif len(fed) == 1 and _is_image(fed[0]):
        lines = _image_lines(data, fed[0], beside)
    else:
        lines = [
            "# One array or column for each input, under its name, with samples along axis 0.",
            f"path: {_quoted(data or 'samples.npz')}",
        ]
    lines += [
        "# calibration: ...  # separate sets, instead of a path that is split",
        "# evaluation: ...",
        "# label: label  # the column of labels",
        f"# classes: {_quoted(beside('config.json') or 'config.json')}  # if labels are names",
    ]
    tensors = _listed("input", interface.inputs) + _listed("output", interface.outputs)
    return _TEMPLATE.format(
        name=_quoted(name),
        model=_quoted(model),
        tensors="\n".join(tensors),
        data="\n".join(f"  {line}" for line in lines),
    )


def _is_image(info: TensorInfo) -> bool:
    channels = {fixed_length(info, 1), fixed_length(info, 3)}
    return len(info.shape or ()) == 4 and bool(channels & {1, 3})


def _text_lines(data: str | None, beside: Callable[[str], str | None]) -> list[str]:
    return [
        f"path: {_quoted(data or 'texts.csv')}  # or .tsv, .jsonl, .parquet, .txt",
        "text:",
        "  column: text",
        "  # pair: text_b  # the second text of a pair",
        f"  tokenizer: {_quoted(beside('tokenizer.json') or 'tokenizer.json')}",
        "  max_length: 128",
    ]


def _image_lines(
    data: str | None, info: TensorInfo, beside: Callable[[str], str | None]
) -> list[str]:
    if data and data.lower().endswith((".npz", ".npy")):
        return [f"path: {_quoted(data)}  # preprocessed images, along axis 0"]
    lines = [f"path: {_quoted(data or 'images')}  # a folder, or a table of paths", "image:"]
    if preprocessor := beside("preprocessor_config.json"):
        return [*lines, f"  preprocessor: {_quoted(preprocessor)}"]
    lines.append("  # A guess. It must match how the model was trained, so check it.")
    side = fixed_length(info, 2) or 224
    if 3 not in (fixed_length(info, 1), fixed_length(info, 3)) or "float" not in info.dtype:
        return [*lines, f"  resize: {side}"]
    return [
        *lines,
        f"  resize: {side * 256 // 224}  # the short side; the centre is then cropped",
        *([] if fixed_length(info, 2) else [f"  crop: {side}"]),
        "  mean: [0.485, 0.456, 0.406]",
        "  std: [0.229, 0.224, 0.225]",
    ]


def _listed(role: str, infos: tuple[TensorInfo, ...]) -> list[str]:
    lines = [f"{role} {info.name}: {info.dtype} {shape_text(info)}" for info in infos]
    if lines[_MOST_LISTED:]:
        lines[_MOST_LISTED:] = [f"and {len(lines) - _MOST_LISTED} more {role}s"]
    # A line break in a tensor's name must not end the comment.
    return ["#   " + "".join(c if c.isprintable() else " " for c in line) for line in lines]


def _quoted(text: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z./][\w./:@-]*\w", text) and not text.isalpha()
    return text if is_plain else json.dumps(text, ensure_ascii=False)
