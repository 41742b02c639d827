"""Caches and states: outputs that are fed back into an input, and are judged by what that does."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from quantmill.config.metrics import OutputConfig
from quantmill.data.samples import Samples
from quantmill.data.tensors import Feeds
from quantmill.data.tokens import padding_mask, token_field, token_ids
from quantmill.errors import BadInput, did_you_mean
from quantmill.graph.records import Interface

States = Mapping[str, str]  # output -> input
Run = Callable[[Feeds], dict[str, Any]]
# The feeds of successive runs. One that lacks a state gets it from the run before.
Episode = Iterable[Feeds]

_STREAM_STEPS, _STREAM_PASSES = 256, 4  # at most; slow drift shows only over many steps
_GROWING_STEPS = 8  # of a cache that grows, and so makes each step slower
_DECODED_TEXTS = 16
_BEFORE_OR_AFTER = re.compile(
    r"key_?values?(?=[._]\d)|present|past|prev(ious)?|next|new|updated?|init(ial)?|final|last"
    r"|(?<![a-z])(in|out)(put)?(?![a-z])|:0$"
)
_STATE = re.compile(r"^[hc][a-z]?\d*$|state|hidden|cell|cache|mem|buffer")


def matching_inputs(
    interface: Interface, stated: Mapping[str, OutputConfig], feeds: Feeds, outputs: dict[str, Any]
) -> dict[str, str]:
    """The outputs that an input could take back: by name, or else in order, where the input is
    zero or is named like a state. Types and shapes must fit."""
    names, found = [info.name for info in interface.inputs], {}
    for info in interface.outputs:
        given, output = stated.get(info.name, OutputConfig()).input, outputs[info.name]
        if given and given not in names:
            hint = did_you_mean(given, names)
            raise BadInput(f"outputs.{info.name}.input: there is no input {given}.{hint}")
        alike = [given] if given else [name for name in names if _stems(name) & _stems(info.name)]
        if len(takers := [name for name in alike if _fits(output, feeds[name])]) == 1:
            found[info.name] = takers[0]
    for taker in reversed([name for name in names if name not in found.values()]):
        fed = feeds[taker]
        if np.size(fed) > 1 and fed.dtype.kind == "f" and (_is_named_state(taker) or not fed.any()):
            free = [name for name in outputs if name not in found and _fits(outputs[name], fed)]
            found |= {name: taker for name in free[-1:] if outputs[name].shape == fed.shape}
    # A state carries over from one value of the other inputs to the next.
    return {} if set(found.values()) == set(names) else found


def is_internal(output: str, taker: str, stated: OutputConfig, grows: bool) -> bool:
    """Does the state serve only the model? `next_price` is fed back, yet it is the result."""
    if stated.kind or stated.input:
        return stated.kind in (None, "cache")
    return bool(_stems(output) & _stems(taker)) and (grows or _is_named_state(taker))


def _is_named_state(name: str) -> bool:
    return any(map(_STATE.search, _stems(name)))


def _stems(name: str) -> set[str]:
    """`present.0.key` and `past_key_values.0.key` share one; so do `h0`, `hn` and `h_out`."""
    stem = re.sub(r"[\W_]", "", _BEFORE_OR_AFTER.sub("", name.lower()))
    return {stem, re.sub(r"(?<=[a-z])[0nt]$", "", stem)}


def _fits(output: Any, fed: Any) -> bool:
    if not (isinstance(output, np.ndarray) and isinstance(fed, np.ndarray)):
        return False
    if output.dtype != fed.dtype or output.ndim != fed.ndim:
        return False
    growth = np.subtract(output.shape, fed.shape)
    return bool((growth >= 0).all() and np.count_nonzero(growth) <= 1)


def play(run: Run, episode: Episode, states: States) -> Iterator[tuple[Feeds, dict[str, Any]]]:
    """Each run's feeds and outputs, with the model's own states fed back."""
    carried: Feeds = {}
    for given in episode:
        feeds = carried | given
        outputs = run(feeds)
        carried = {taker: outputs[name] for name, taker in states.items()}
        yield feeds, outputs


def hooked_episode(runs: Sequence[tuple[Feeds, dict[str, Any]]], states: States) -> list[Feeds]:
    """The feeds that a hook made, less the states that it took from the run before."""
    episode, before = [], dict[str, Any]()
    for feeds, outputs in runs:
        carried = {i for o, i in states.items() if before and np.array_equal(before[o], feeds[i])}
        episode.append({name: feed for name, feed in feeds.items() if name not in carried})
        before = outputs
    return episode


def episodes(samples: Samples, states: States, grows: bool) -> Iterator[Episode]:
    """Decode texts token by token; or else stream the samples, as if each followed the last."""
    takers = set(states.values())
    if grows and token_ids(next(samples.batches(1)).feeds[0]) is not None:
        texts = samples.drawn(min(_DECODED_TEXTS, max(len(samples) // 4, 2)))
        return (_decoding(batch.feeds[0], takers) for batch in texts.batches(1))
    if not grows:
        again = (batch.feeds[0] for _ in range(_STREAM_PASSES) for batch in samples.batches(1))
        return iter([_stream(islice(again, _STREAM_STEPS), takers)])
    feeds = [batch.feeds[0] for batch in samples.drawn(4 * _GROWING_STEPS).batches(1)]
    starts = range(0, len(feeds), _GROWING_STEPS)
    return (_stream(feeds[start : start + _GROWING_STEPS], takers) for start in starts)


def _stream(every: Iterable[Feeds], takers: set[str]) -> Iterator[Feeds]:
    shapes = None
    for feeds in every:
        before, shapes = shapes, [feeds[name].shape for name in takers]
        yield {n: x for n, x in feeds.items() if n not in takers or shapes != before}


def _decoding(feeds: Feeds, takers: set[str]) -> Iterator[Feeds]:
    ids, mask = token_ids(feeds), padding_mask(feeds)
    assert ids is not None
    length = ids.shape[1] if mask is None else int(mask[0].nonzero()[0].max(initial=0)) + 1
    prompt = max(length - _GROWING_STEPS, (length + 1) // 2)
    yield _tokens_between(feeds, 0, prompt)
    for end in range(prompt + 1, length + 1):
        step = _tokens_between(feeds, end - 1, end)
        yield {name: feed for name, feed in step.items() if name not in takers}


def _tokens_between(feeds: Feeds, start: int, end: int) -> Feeds:
    step = dict(feeds)
    for name, feed in feeds.items():
        if token_field(name) == "attention_mask":  # it covers the cache too
            step[name] = feed[..., :end]
        elif token_field(name) or name in ("position_ids", "cache_position"):
            step[name] = feed[..., start:end]
        elif name == "use_cache_branch":
            step[name] = np.full_like(feed, start > 0)
    return step


def is_fed_back(
    run: Run, samples: Samples, states: States, grows: bool, results: Collection[str]
) -> bool:
    """Does the model take these states back, and do its `results` then depend on them?"""
    with suppress(BadInput):
        for episode in islice(episodes(samples, states, grows), 2):
            for feeds, outputs in islice(play(run, episode, states), 1, 3):
                other = run(feeds | {name: feeds[name] + 1 for name in states.values()})
                if any(not np.array_equal(outputs[name], other[name]) for name in results):
                    return True
    return False
