"""Join short texts into long ones, so that a model is seen at the lengths that it may be served."""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle

import numpy as np

from quantmill.data.decoders import derive, is_derived
from quantmill.data.samples import Samples
from quantmill.data.tensors import Array, Feeds, fixed_length
from quantmill.data.tokens import padding_mask, token_ids, token_matrix
from quantmill.errors import BadInput
from quantmill.graph.records import Interface

USUAL_LIMIT = 512  # tokens; attention's cost grows with their square, so longer must be asked for
_SOURCE_ROWS = 128
_LONGER = 1.25  # than the longest real text; less would show nothing new

Run = Callable[[Feeds], object]  # raises BadInput on what the model cannot take


def joined_texts(
    samples: Samples, interface: Interface, run: Run, limit: int, count: int
) -> list[Feeds]:
    """Up to `count` feeds of the longest text that the model takes, and of a half and a quarter.

    There are none if the samples are not text, or are that long already.
    """
    texts = _Texts.of(samples, interface)
    if texts is None:
        return []
    if texts.fixed_length:
        lengths = [texts.fixed_length]
    else:
        longest = _longest_taken(texts, run, limit)
        lengths = [longest, longest // 2, longest // 4]
    lengths = [length for length in lengths if length > _LONGER * texts.longest]
    turns = zip(range(count), cycle(lengths))
    return [texts.joined(turn * len(texts.rows) // count, length) for turn, length in turns]


def _longest_taken(texts: "_Texts", run: Run, limit: int) -> int:
    """Bisect for the end of the model's table of positions, which its file does not state."""
    taken, refused, length = texts.longest, limit + 1, limit
    while taken < length:
        try:
            run(texts.joined(0, length))
            taken = length
        except BadInput:
            refused = length
        length = (taken + refused) // 2
    return taken


class _Texts:
    """Unpadded rows of the inputs that have a value for each token."""

    def __init__(self, feeds: Sequence[Feeds], interface: Interface) -> None:
        self._first, ids = feeds[0], _ids(feeds[0])
        self._derived = [i for i in interface.inputs if is_derived(i) and i.name in self._first]
        by_token = [
            info
            for info in interface.inputs
            if np.shape(self._first[info.name])[:2] == ids.shape and info not in self._derived
        ]
        self.rows: list[Feeds] = []
        for feed in feeds:
            mask = padding_mask(feed)
            kept = slice(None) if mask is None else mask[0]
            self.rows.append({info.name: feed[info.name][:1, kept] for info in by_token})
        self.longest = max(_ids(row).size for row in self.rows)
        self.fixed_length = max(fixed_length(info, 1) or 0 for info in by_token)
        # Tokens such as [CLS] and [SEP] open and close every text, and a joined one only once.
        self._opens, self._closes = (
            int(len({tuple(_ids(row)[0, end]) for row in self.rows}) == 1)
            for end in (np.s_[:1], np.s_[-1:])
        )

    @classmethod
    def of(cls, samples: Samples, interface: Interface) -> "_Texts | None":
        feeds = []
        for batch in samples.drawn(_SOURCE_ROWS).batches(1):
            own = batch.first_feeds()
            if not (own and all(map(_is_plain_text, own))):
                return None
            feeds += own
        texts = cls(feeds, interface)
        return texts if texts.longest > texts._opens + texts._closes else None

    def joined(self, start: int, length: int) -> Feeds:
        """Row `start`, made up to `length` tokens with those after it."""
        first = self.rows[start]
        end = _ids(first).size - self._closes
        pieces, filled = [_tokens(first, np.s_[:end])], end
        for piece in self._continuations(start):
            if filled >= length:
                break
            pieces.append(piece)
            filled += _ids(piece).size
        feeds, batch = dict(self._first), len(_ids(self._first))
        for name in first:
            body = np.concatenate([piece[name] for piece in pieces], 1)[:, : length - self._closes]
            feeds[name] = np.concatenate([body, first[name][:, end:]], 1).repeat(batch, 0)
        given = {name: feeds[name] for name in first}
        return feeds | {info.name: derive(info, given) for info in self._derived}

    def _continuations(self, start: int) -> Iterator[Feeds]:
        """The rows after `start`, without end. Those of a pair are of its second text's type."""
        types = token_matrix(self.rows[start], "token_type_ids")
        for row in cycle(self.rows[start + 1 :] + self.rows[: start + 1]):
            piece = _tokens(row, np.s_[self._opens : _ids(row).size - self._closes])
            if types is not None and types.size:
                own = token_matrix(piece, "token_type_ids")
                piece |= {n: np.full_like(x, types[0, -1]) for n, x in piece.items() if x is own}
            yield piece


def _is_plain_text(feeds: Feeds) -> bool:
    """A mask that is longer than the text covers a cache, which joining would leave behind."""
    ids, mask = token_ids(feeds), padding_mask(feeds)
    return ids is not None and (mask is None or mask.shape == ids.shape)


def _ids(feeds: Feeds) -> Array:
    ids = token_ids(feeds)
    assert ids is not None
    return ids


def _tokens(row: Feeds, which: slice) -> Feeds:
    return {name: values[:, which] for name, values in row.items()}
