"""Make one sample for each model: a function of the data folder, an index and a generator."""

from functools import cache

import numpy as np

from benchmarks.field import corpus, wheels
from benchmarks.field.printing import pixels, printed_line
from benchmarks.field.sounds import SPEECH_RATE, log_mel, notes, speech
from benchmarks.scoring import open_session

VAD_HOP, VAD_WINDOW = 512, 576  # Silero's step, and the step with its context
MAGIKA_END, MAGIKA_PADDING = 1024, 256  # bytes read from each end of a file; the padding token


def ppocr_cls(data, index, rng):
    """A line of text, of which every other one is upside down."""
    return {"x": pixels(printed_line(data, index, rng).rotate(180 * (index % 2)))}


def ppocr_rec(data, index, rng):
    return {"x": pixels(printed_line(data, index, rng))}


def silero_vad(data, index, rng):
    """One step of a stream, with the state that the steps before it left."""
    wave = speech(data, index, rng, 40000, pause=24000).astype(np.float32)
    state = np.zeros((2, 1, 128), np.float32)
    for step in range(rng.integers(1, 60)):
        window = wave[None, step * VAD_HOP : step * VAD_HOP + VAD_WINDOW]
        feed = {"input": window, "state": state, "sr": np.array(SPEECH_RATE)}
        state = _silero().run(None, feed)[1]
    return feed


def whisper_vad(data, index, rng):
    """All the frames of a clip at once, from an empty state."""
    wave = speech(data, index, rng, 25000, pause=16000)
    frames = np.lib.stride_tricks.sliding_window_view(wave, VAD_WINDOW)[::VAD_HOP]
    return {"input": frames, "h": np.zeros((1, 1, 128)), "c": np.zeros((1, 1, 128))}


def magika(data, index, rng):
    """The two ends of a real file. The kinds of file take turns."""
    kinds = corpus.files_by_kind(data)
    paths = kinds[index % len(kinds)]
    content = paths[rng.integers(len(paths))].read_bytes()
    head, tail = content.lstrip()[:MAGIKA_END], content.rstrip()[-MAGIKA_END:]
    padding = [MAGIKA_PADDING] * (2 * MAGIKA_END - len(head) - len(tail))
    return {"bytes": np.array([*head, *padding, *tail], np.int32)}


def basic_pitch(data, index, rng):
    return {"serving_default_input_2:0": notes(rng, 43844)[:, None]}


def dnsmos(data, index, rng):
    """The spectrogram of nine seconds of speech."""
    wave = speech(data, index, rng, 144160, pause=8000)
    return {"input_1": log_mel(wave, size=321, hop=160, bands=120)[:900]}


def aecmos(data, index, rng):
    """A call's far end, its microphone with an echo, and what an echo canceller left of that."""
    far, near = speech(data, index, rng, 25600), speech(data, index + 1, rng, 25600)
    echo = np.roll(far, 800)
    waves = far, near + 0.5 * echo, near + echo * 10 ** rng.uniform(-3, -0.3)
    spectrograms = np.stack([log_mel(wave, size=513, hop=256, bands=160) for wave in waves])
    return {"input": spectrograms[None], "h0": np.zeros((4, 1, 64))}


def swift_f0(data, index, rng):
    wave = speech(data, index, rng, 12000, pause=3000)
    return {"audio": wave[None], "fmin": np.array(50.0), "fmax": np.array(2000.0)}


@cache
def _silero():
    return open_session(wheels.SILERO_VAD.read(), threads=1)
