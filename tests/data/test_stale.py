"""Whatever a hook or a URL leads to is hashed afresh."""

import json
import os
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import fsspec
import numpy as np
import pytest
from PIL import Image

from quantmill.config.data import DataConfig
from quantmill.config.hook import Hook
from quantmill.data import access
from quantmill.data.fingerprint import fingerprint, hook_digest
from quantmill.errors import BadInput
from tests.data.sets import interface, stacked, whole_set


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The hook lies in one folder, and runs in another."""
    for name in ("project/clips/deep/a.wav", "project/table.bin", "elsewhere/here.bin"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(b"1")
    (tmp_path / "project/hook.py").write_text("def rows(**args): ...")
    monkeypatch.chdir(tmp_path / "elsewhere")
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path / "project"


@pytest.mark.parametrize(
    ("argument", "changed"),
    [
        ("table.bin", "table.bin"),
        ("here.bin", "../elsewhere/here.bin"),
        ("~/project/table.bin", "table.bin"),
        (Path("../project/table.bin"), "table.bin"),
        ({"sets": [{"file": "table.bin"}]}, "table.bin"),
        ({"table.bin": 0.5}, "table.bin"),
        ("clips", "clips/deep/a.wav"),
        ("clips", "clips/new.wav"),
        ("clips/**/*.wav", "clips/deep/b.wav"),
        (".", "table.bin"),
    ],
)
def test_a_file_that_an_argument_names_is_hashed(project, argument, changed):
    hook = Hook(call=f"{project}/hook.py:rows", args={"given": argument})
    before = hook_digest(hook)
    (project / changed).write_bytes(b"2")
    assert hook_digest(hook) != before


def test_a_url_that_an_argument_names_is_hashed(project):
    url = f"memory://{project.parent.name}/table.bin"
    hook, digests = Hook(call=f"{project}/hook.py:rows", args={"url": url}), set()
    for content in (b"1", b"2"):
        fsspec.filesystem("memory").pipe(url, content)
        digests.add(hook_digest(hook))
    assert len(digests) == 2


def test_other_text_and_our_own_output_are_not(project):
    texts = [".", "/", "*", "", "a\0b", "x" * 5000, "nowhere://db/table"]
    hook = Hook(call=f"{project}/hook.py:rows", args={"texts": texts})
    before = hook_digest(hook)
    for name in ("cache/index.lock", "reports/job/latest.json"):
        (project / name).parent.mkdir(parents=True)
        (project / name).touch()
    assert hook_digest(hook) == before


@pytest.mark.parametrize("path", ["'{}'", "Path(__file__).with_name('{}')", "'../project/{}'"])
@pytest.mark.parametrize("name", ["a.png", "a.npy"])
def test_a_file_that_a_hook_yields_is_hashed(project, name, path):
    column, settings = ("image", {"image": {"scale": 1}}) if name == "a.png" else ("x", {})
    code = f"from pathlib import Path\ndef rows(): yield {{'{column}': {path.format(name)}}}"
    (project / "hook.py").write_text(code)
    call, digests = f"{project}/hook.py:rows", set()
    for value in (1, 2):
        Image.new("L", (1, 1), value).save(project / "a.png")
        np.save(project / "a.npy", np.full((1, 1, 1), value, "f"))
        digests.add(fingerprint(DataConfig(path=call, **settings), "calibration"))
        assert stacked(whole_set(call, interface(x=["n", 1, 1, 1]), **settings), "x") == value
    assert len(digests) == 2


def test_a_list_of_files_for_a_predict_hook_is_hashed(project):
    code = "def rows(): yield {'clips': ['table.bin', 'clips/deep/a.wav']}\ndef predict(m, r): ..."
    (project / "hook.py").write_text(code)
    config = DataConfig(path=f"{project}/hook.py:rows", predict=f"{project}/hook.py:predict")
    before = fingerprint(config, "calibration")
    (project / "clips/deep/a.wav").write_bytes(b"2")
    assert fingerprint(config, "calibration") != before


def test_a_hook_that_yields_no_paths_is_not_run_again_to_be_hashed(project, capsys):
    (project / "hook.py").write_text(f"print('{project}')\ndef rows(): yield {{'x': 1}}")
    config = DataConfig(path=f"{project}/hook.py:rows")
    before = fingerprint(config, "evaluation")
    assert capsys.readouterr().out
    assert fingerprint(config, "evaluation") == before
    assert not capsys.readouterr().out


def test_a_file_that_would_escape_hashing_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", [2.0])
    (tmp_path / "t.csv").write_text(f"x\n[1]\n{tmp_path}/a.npy\n")
    with pytest.raises(BadInput, match="line 3: x names the file"):
        stacked(whole_set(tmp_path / "t.csv", interface(x=["n", 1])), "x")


def test_a_file_that_keeps_its_size_and_date_is_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(access, "_SETTLED_NS", 0)
    digests = set()
    for content in (b"1", b"2"):
        time.sleep(0.02)
        (tmp_path / "file").write_bytes(content)
        os.utime(tmp_path / "file", (1, 1))
        digests.add(access.digest_of_file(str(tmp_path / "file")))
    assert len(digests) == 2


class Hub(BaseHTTPRequestHandler):
    """A data set with one file."""

    content = b""

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        file = {"type": "file", "path": "d.csv", "size": len(self.content), "oid": "0"}
        if "/resolve/" in self.path:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            body = self.content[first : last + 1]
        else:
            is_listing = "/tree/" in self.path or "/paths-info/" in self.path
            body = json.dumps([file] if is_listing else {"id": "acme/set"}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


def test_a_file_that_grows_on_the_hub_is_seen_whole(monkeypatch):
    url, digests = "hf://datasets/acme/set/d.csv", set()
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        options = {"endpoint": f"http://127.0.0.1:{server.server_port}", "token": False}
        monkeypatch.setitem(fsspec.config.conf, "hf", options)
        try:
            for count in (1, 2):
                monkeypatch.setattr(Hub, "content", b"x\n" + b"1\n" * count)
                digests.add(fingerprint(DataConfig(path=url), "calibration"))
                assert len(whole_set(url, interface(x=["n"]))) == count
        finally:
            server.shutdown()
    assert len(digests) == 2
