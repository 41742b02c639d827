import shutil
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import fsspec
import numpy as np
import pytest
from PIL import Image

from quantmill.config.data import DataConfig
from quantmill.data.fingerprint import fingerprint
from quantmill.errors import BadInput
from tests.data.sets import interface, stacked, whole_set, write_tokenizer


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "set"
    folder.mkdir()
    for index, name in enumerate("ce"):
        Image.new("RGB", (2, 2), (index, 0, 0)).save(folder / f"{name}.png")
        (folder / f"{name}.csv").write_text(f"image,text,sound\n{name}.png,a,clip.wav\n")
    (folder / "hook.py").write_text("import neighbour\ndef predict(model, row, table): ...")
    for name in ("neighbour.py", "table.bin", "clip.wav"):
        (folder / name).write_text("")
    write_tokenizer(folder)
    return folder


def config(folder):
    table = str(folder / "table.bin")
    return DataConfig(
        calibration=folder / "c.csv",
        evaluation=folder / "e.csv",
        image={},
        text={"tokenizer": folder},
        predict={"call": f"{folder}/hook.py:predict", "args": {"table": table}, "depends": table},
    )


@pytest.mark.parametrize(
    "name", ["c.csv", "c.png", "clip.wav", "tokenizer.json", "hook.py", "neighbour.py", "table.bin"]
)
def test_it_changes_with_every_file_that_counts(folder, name):
    before = fingerprint(config(folder), "calibration")
    with (folder / name).open("ab") as file:
        file.write(b"\n")
    assert fingerprint(config(folder), "calibration") != before


def test_it_ignores_where_files_lie_and_the_evaluation_set(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "elsewhere")
    (copy / "e.png").write_bytes(b"other")
    assert fingerprint(config(copy), "calibration") == fingerprint(config(folder), "calibration")
    assert fingerprint(config(copy), "evaluation") != fingerprint(config(folder), "evaluation")


def test_the_parts_of_one_set_differ(folder):
    single = DataConfig(path=folder / "c.csv")
    found = {fingerprint(single, "calibration"), fingerprint(single, "evaluation")}
    assert len({*found, fingerprint(single.without_holdout(), "calibration")}) == 3


def test_a_missing_image_is_found_before_any_work(folder):
    (folder / "c.png").unlink()
    with pytest.raises(
        BadInput, match=r"c\.csv, line 2: .*c\.png cannot be read: there is no such"
    ):
        fingerprint(config(folder), "calibration")


@pytest.mark.parametrize("name", ["", "/c.csv"])
def test_data_at_a_url_is_read_and_hashed(folder, name):
    remote, root = fsspec.filesystem("memory"), f"memory://{folder.parent.name}"
    for file in ("c.csv", "c.png"):
        remote.pipe(f"{root}/{file}", (folder / file).read_bytes())
    settings = DataConfig(path=root + name, image={}, holdout=0)
    before = fingerprint(settings, "calibration")
    remote.pipe(f"{root}/c.png", (folder / "e.png").read_bytes())
    assert fingerprint(settings, "calibration") != before
    samples = whole_set(root + name, interface(x=[1, 3, 2, 2]), image={"scale": 1})
    assert stacked(samples, "x")[0, :, 0, 0].tolist() == [1, 0, 0]


def test_a_plain_web_server_serves_arrays(tmp_path):
    np.savez(tmp_path / "d.npz", x=np.arange(3.0))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            root = f"http://me:secret@127.0.0.1:{server.server_port}"
            url = f"{root}/d.npz?signature=secret"
            assert stacked(whole_set(url, interface(x=["n"])), "x").tolist() == [0, 1, 2]
            before = fingerprint(DataConfig(path=url), "calibration")
            np.savez(tmp_path / "d.npz", x=np.ones(3))
            assert fingerprint(DataConfig(path=url), "calibration") != before
            with pytest.raises(BadInput, match="no such file") as caught:
                whole_set(f"{root}/e.npz", interface(x=["n"]))
            assert "secret" not in str(caught.value)
        finally:
            server.shutdown()


def test_plain_data_needs_no_heavy_library(folder):
    np.savez(folder / "d.npz", x=np.ones((3, 1)))
    (folder / "d.csv").write_text("x\n1\n")
    script = """
import sys
from quantmill.config.data import DataConfig
from quantmill.data.fingerprint import fingerprint
configs = [DataConfig(path=path, holdout=0) for path in sys.argv[1:]]
assert all(fingerprint(config, "calibration") for config in configs) and "numpy" not in sys.modules
from tests.data.sets import interface, open_samples
assert all(list(open_samples(c, interface(x=["n", 1]), "calibration").batches()) for c in configs)
assert not {"pandas", "pyarrow", "PIL", "onnx", "fsspec", "tokenizers"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, folder / "d.npz", folder / "d.csv"], check=True)
