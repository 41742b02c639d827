"""Make speech in noise, plucked notes and spectrograms, for the audio models."""

from functools import cache

import numpy as np
from scipy import signal

from benchmarks.field import corpus
from benchmarks.field.espeak import Speaker

SPEECH_RATE, MUSIC_RATE = 16000, 22050
VOICES = ("en-us", "en-us+f3", "en+m3", "en+f2")


def speech(data, index, rng, length, pause=0):
    """Speech at a random level in coloured noise, after up to `pause` samples of noise alone."""
    wave = np.concatenate([np.zeros(rng.integers(pause + 1)), _spoken(data, index)])
    noise = signal.lfilter([0.4], [1, -0.9], rng.normal(size=length))
    return np.resize(wave, length) * rng.uniform(0.2, 1) + noise * 10 ** rng.uniform(-3.3, -1.7)


def notes(rng, length):
    """Three to eight decaying notes with seven harmonics each, over faint noise."""
    seconds = np.arange(length) / MUSIC_RATE
    wave = rng.normal(0, 0.002, length)
    for _ in range(rng.integers(3, 9)):
        age = np.maximum(seconds - rng.uniform(0, 1.6), 0)
        hertz = 440 * 2 ** (rng.integers(-28, 16) / 12)
        tone = sum(np.sin(2 * np.pi * hertz * k * age) / k**1.5 for k in range(1, 8))
        wave += tone * np.exp(-age * rng.uniform(1, 5)) * rng.uniform(0.05, 0.2)
    return wave


def log_mel(wave, size, hop, bands):
    """[frames, bands], with the loudest 80 dB mapped to -1 to 1."""
    _, _, spectrum = signal.stft(wave, nperseg=size, noverlap=size - hop)
    highest = SPEECH_RATE / 2
    edges = 700 * ((1 + highest / 700) ** np.linspace(0, 1, bands + 2) - 1)
    hertz = np.linspace(0, highest, size // 2 + 1)
    bank = np.stack([np.interp(hertz, edges[b : b + 3], [0, 1, 0]) for b in range(bands)])
    decibels = 10 * np.log10(bank @ np.abs(spectrum) ** 2 + 1e-14)
    return (np.maximum(decibels - decibels.max(), -80).T + 40) / 40


@cache
def _speaker():
    return Speaker()


@cache
def _spoken(data, index):
    wave = _speaker().say(corpus.sentences(data)[index], VOICES[index % len(VOICES)])
    return signal.resample_poly(wave, SPEECH_RATE, _speaker().rate)
