"""A run folder of version 0.1.0 still knows its data. The digests are those that it wrote."""

import pytest

from quantmill.config.data import DataConfig
from quantmill.data.fingerprint_0_1 import fingerprint_0_1
from tests.data.sets import write_tokenizer

UNSET = dict.fromkeys(["label", "classes", "group", "image", "text", "predict"]) | {"inputs": {}}
IMAGE = dict.fromkeys(["preprocessor", "resize", "max_side", "crop", "interpolation", "scale"])
IMAGE |= {"mean": None, "std": None, "layout": None, "column": "image", "channels": "rgb"}
TEXT = {"column": "text", "pair": None, "joint": None, "max_length": None, "special_tokens": True}
HOOK = {"call": "hook.py:rows", "args": {"file": "d.csv"}}
CASES = {
    "0db49e75bda7edcace8c2db3d114ed70": {"path": "d.csv", "group": "text"},
    "236148b844a8de40dc24f401a8c20a38": {"path": "d.csv", "image": IMAGE, "limit": 35},
    "b597a81b2ceec7ff0955fe511133686d": {"path": "images", "image": IMAGE},
    "2ea5db7b837e0bdd7f6c7881c5f68f75": {
        "calibration": HOOK,
        "evaluation": "d.csv",
        "predict": HOOK,
    },
    "e8011664a6968555a9fd5b080714ab22": {"path": "d.csv", "text": TEXT | {"tokenizer": "."}},
}


def write_files(folder):
    (folder / "images").mkdir()
    for index in range(80):
        (folder / f"images/{index}.png").write_bytes(bytes([index]))
    rows = "".join(f"images/{index}.png,a{index}\n" for index in range(80))
    (folder / "d.csv").write_bytes(f"image,text\n{rows}".encode())
    (folder / "hook.py").write_bytes(b"def rows(file): yield {'image': 'images/0.png'}")
    write_tokenizer(folder)


@pytest.mark.parametrize("digest", CASES)
def test_unchanged_data_has_the_recorded_digest(tmp_path, monkeypatch, digest):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path)
    recorded = UNSET | CASES[digest]
    assert fingerprint_0_1(DataConfig(**recorded), recorded, "evaluation") == digest
