"""Small interfaces and data sets for the tests of readers."""

import json

import numpy as np

from quantmill.config.data import DataConfig
from quantmill.data.samples import open_samples
from quantmill.graph.records import Interface, TensorInfo


def interface(outputs=None, **inputs):
    """Each tensor is a shape, or a (dtype, shape) pair."""

    def infos(tensors):
        pairs = {n: t if isinstance(t, tuple) else ("float32", t) for n, t in tensors.items()}
        return tuple(TensorInfo(name=n, dtype=d, shape=s) for n, (d, s) in pairs.items())

    return Interface(inputs=infos(inputs), outputs=infos(outputs or {"logits": ["batch", 3]}))


def whole_set(path, model, **settings):
    return open_samples(DataConfig(path=path, holdout=0, **settings), model, "calibration")


def stacked(samples, name):
    return np.concatenate([batch.feeds[0][name][: batch.size] for batch in samples.batches(4)])


def labels(samples):
    return [label for batch in samples.batches(4) for label in batch.labels.tolist()]


def all_feeds(samples, run=None, size=1):
    return [feeds for batch in samples.batches(size) for feeds in batch.all_feeds(run)]


def write_tokenizer(folder):
    """[CLS] is 1, [SEP] 2, [PAD] 3, and the words a to e are 4 to 8. It asks for padding to 16."""
    words = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", *"abcde"]
    padding = {"strategy": {"Fixed": 16}, "direction": "Right", "pad_to_multiple_of": None}
    document = {
        "version": "1.0",
        "padding": padding | {"pad_id": 3, "pad_type_id": 0, "pad_token": "[PAD]"},
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 2], "cls": ["[CLS]", 1]},
        "model": {
            "type": "WordLevel",
            "unk_token": "[UNK]",
            "vocab": {word: index for index, word in enumerate(words)},
        },
    }
    path = folder / "tokenizer.json"
    path.write_text(json.dumps(document))
    return path
