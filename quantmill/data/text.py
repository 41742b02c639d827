"""Text to tokens."""

from typing import Any

import numpy as np
from tokenizers import Tokenizer, Truncation

from quantmill.config.data import TextConfig
from quantmill.data.access import blaming, open_text, settings_file
from quantmill.data.rows import Row, cell
from quantmill.data.tensors import Feeds, fixed_length
from quantmill.errors import BadInput
from quantmill.graph.records import Interface

_DEFAULT_MAX_LENGTH = 512
_MOST_CLASSES = 16  # a narrower output is a pair's score; a wider one is a text's embedding


class TextReader:
    def __init__(self, config: TextConfig, interface: Interface, length: int | None) -> None:
        """`length` is the number of tokens that the model insists on, if it does."""
        self.config = config
        self.joint = _scores_pairs(interface) if config.joint is None else config.joint
        location = settings_file(config.tokenizer, "tokenizer.json")
        with open_text(location) as file, blaming(location, "It must be a tokenizer.json."):
            tokenizer = Tokenizer.from_str(file.read())
            own_limit = tokenizer.truncation and tokenizer.truncation.max_length
            limit = config.max_length or length or own_limit or _DEFAULT_MAX_LENGTH
            padding, tokenizer.padding = tokenizer.padding, None
            tokenizer.truncation = Truncation(min(limit, length or limit))
            self.tokenizer = tokenizer.compile()
        pads = (self.tokenizer.token_to_id(token) for token in ("[PAD]", "<pad>", "<|pad|>"))
        self.pad_id = padding.pad_id if padding else next((i for i in pads if i is not None), 0)

    @property
    def paired(self) -> bool:
        return self.config.pair is not None and not self.joint

    def __call__(self, row: Row, place: str) -> list[Feeds]:
        """Unpadded: one encoding, or two for a pair whose texts the model takes in turn."""
        columns = filter(None, [self.config.column, self.config.pair])
        texts = [_text(cell(row, column, place), column, place) for column in columns]
        if not any(map(str.strip, texts)):  # special tokens alone would pass for a sample
            raise BadInput(f"{place}: {self.config.column} is empty. Fill it, or remove the row.")
        inputs = [texts] if len(texts) == 2 and self.joint else texts
        return [self._encode(text, place) for text in inputs]

    def _encode(self, text: str | list[str], place: str) -> Feeds:
        with blaming(place, "Check the text and data.text.max_length."):
            encoding = self.tokenizer.encode(text, add_special_tokens=self.config.special_tokens)
        if not len(encoding):
            raise BadInput(f"{place} has no tokens. Give it text, or remove the row.")
        return {
            "input_ids": np.array(encoding.ids, np.int64),
            "attention_mask": np.ones(len(encoding), np.int64),
            "token_type_ids": np.array(encoding.type_ids, np.int64),
        }


def _text(value: Any, column: str, place: str) -> str:
    if not isinstance(value, str | int | float):
        raise BadInput(f"{place}: {column} is not text. Give it text, or remove the row.")
    return str(value)


def _scores_pairs(interface: Interface) -> bool:
    first = interface.outputs[0]
    rank = len(first.shape or ())
    width = fixed_length(first, 1) if rank == 2 else None
    return "logits" in first.name or rank == 1 or (width is not None and width <= _MOST_CLASSES)
