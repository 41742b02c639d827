"""Whisper's input: the log-mel spectrogram of 30 seconds of sound (Radford et al., 2022)."""

import wave
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.signal import resample_poly

RATE, WINDOW, HOP, SECONDS = 16_000, 400, 160, 30


def log_mel_rows(folder: str, bands: int = 80) -> Iterator[dict[str, Any]]:
    filters = _mel_filters(bands)
    for path in sorted(Path(folder).glob("*.wav")):
        sound = _read(path)[: RATE * SECONDS]
        sound = np.pad(np.pad(sound, (0, RATE * SECONDS - len(sound))), WINDOW // 2, "reflect")
        frames = np.lib.stride_tricks.sliding_window_view(sound, WINDOW)[::HOP][:-1]
        power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1])) ** 2
        levels = np.log10(np.maximum(filters @ power.T, 1e-10))
        yield {"input_features": (np.maximum(levels, levels.max() - 8) + 4) / 4}


def _read(path: Path) -> Any:
    with wave.open(str(path)) as file:
        if file.getsampwidth() != 2:
            raise ValueError(f"{path} is not 16-bit")
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768
        mono = samples.reshape(-1, file.getnchannels()).mean(1)
        return resample_poly(mono, RATE, file.getframerate())


def _mel_filters(bands: int) -> Any:
    """Triangles of equal area on Slaney's scale: linear to 1 kHz (mel 15), then logarithmic."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    return np.array([np.interp(hertz, c, [0, 2 / (c[2] - c[0]), 0]) for c in corners])
