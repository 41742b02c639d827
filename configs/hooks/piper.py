"""A piper voice's input: phoneme ids, with a blank after each."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def phoneme_rows(sentences: str, voice: str) -> Iterator[dict[str, Any]]:
    settings = json.loads(Path(voice).read_bytes())
    ids = settings["phoneme_id_map"]
    command = ["espeak-ng", "-q", "--ipa", "-v", settings["espeak"]["voice"]]
    for line in filter(None, Path(sentences).read_text(encoding="utf-8").splitlines()):
        spoken = subprocess.check_output(command, input=line, encoding="utf-8")
        phonemes = ["^", *(phoneme for phoneme in " ".join(spoken.split()) if phoneme in ids)]
        row = [id_ for phoneme in phonemes for id_ in ids[phoneme] + ids["_"]] + ids["$"]
        yield {"input": row, "input_lengths": len(row)}
