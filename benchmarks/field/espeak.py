"""Speak a text with the eSpeak NG library that espeakng-loader ships."""

import ctypes

import numpy as np

_SYNCHRONOUS, _BY_CHARACTER, _UTF8 = 2, 1, 1  # constants of speak_lib.h
_CALLBACK = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.c_void_p
)


class Speaker:
    """The library's state is global, so a process should make only one."""

    def __init__(self):
        import espeakng_loader

        self.library = ctypes.CDLL(espeakng_loader.get_library_path())
        voices = espeakng_loader.get_data_path().encode()
        self.rate = self.library.espeak_Initialize(_SYNCHRONOUS, 0, voices, 0)
        # Some voices have breath noise, which the clock would seed.
        self.library.espeak_ng_SetRandSeed(ctypes.c_long(1))
        self.chunks = []
        self.callback = _CALLBACK(self._collect)  # the library does not keep it alive
        self.library.espeak_SetSynthCallback(self.callback)

    def say(self, text, voice):
        """A wave from -1 to 1, at `self.rate`."""
        self.chunks.clear()
        self.library.espeak_SetVoiceByName(voice.encode())
        encoded = text.encode() + b"\0"
        size = ctypes.c_size_t(len(encoded))
        self.library.espeak_Synth(encoded, size, 0, _BY_CHARACTER, 0, _UTF8, None, None)
        return np.concatenate(self.chunks) / 32768

    def _collect(self, wave, count, _events):
        if count > 0:
            self.chunks.append(np.ctypeslib.as_array(wave, (count,)).copy())
        return 0
