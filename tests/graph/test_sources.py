import os
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import numpy as np
import onnx
import onnx_ir as ir
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from quantmill.errors import BadInput, TransientFault
from quantmill.graph.files import write_model
from quantmill.graph.values import add_constant
from quantmill.steps.load import load_model
from quantmill.store import Miss
from tests.graphs import CASES, judge

CASE = CASES["plain_mlp"]


def save(folder, location=None, gain=1):
    model = CASE().model
    weight = onnx.numpy_helper.to_array(model.graph.initializer[0]) * gain
    model.graph.initializer[0].raw_data = weight.tobytes()
    data = folder / (location or "none")
    data.parent.mkdir(parents=True, exist_ok=True)
    data.unlink(missing_ok=True)
    onnx.save(model, folder / "net.onnx", save_as_external_data=bool(location), location=location)
    return folder / "net.onnx"


def assert_whole(loaded):
    for file in (loaded.original, loaded.prepared):
        judge(CASE(), file.path, 120, False)


def test_the_key_is_the_content_with_external_data_and_not_the_path(store, tmp_path):
    first = load_model(store, str(save(tmp_path / "a", "net.data")))
    assert_whole(first)
    assert first.original.companions == ("net.data",)
    assert first.original.size_bytes == sum(f.stat().st_size for f in (tmp_path / "a").iterdir())
    cached = replace(store, hits_only=True)
    moved = load_model(cached, str(save(tmp_path / "b", "net.data")))
    assert (moved.prepared, moved.original.path.parent.name) == (first.prepared, "b")
    with pytest.raises(Miss):
        load_model(cached, str(save(tmp_path / "b", "net.data", gain=2)))


def run_python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


LOAD = """
import sys
from quantmill.steps.load import load_model
from quantmill.store import open_store
loaded = load_model(open_store(sys.argv[1]), sys.argv[2])
"""


def test_a_cached_load_imports_nothing_heavy(store, tmp_path):
    path = save(tmp_path, "net.data")
    code = f"{LOAD}\nprint(*sys.modules)"
    first, second = (set(run_python(code, store.root, path).split()) for _ in range(2))
    assert "onnx_ir" in first
    assert not first & {"onnxscript", "onnx.reference", "onnxruntime.quantization", "sympy"}
    assert not second & {"onnx", "onnx_ir", "onnxruntime"}


def test_a_caller_can_still_compute_with_named_dimensions_after_a_load(store, tmp_path):
    code = f"{LOAD}\nimport onnx_ir\nprint((onnx_ir.SymbolicDim('n') + 1).evaluate(dict(n=2)))"
    assert run_python(code, store.root, save(tmp_path)).split() == ["3"]


def test_external_data_loads_straight_from_the_hugging_face_cache(store, tmp_path):
    repository, commit = tmp_path / "hub" / "models--acme--net", "0123456789" * 4
    snapshot = repository / "snapshots" / commit / "onnx"
    save(snapshot, "net.onnx_data")
    (repository / "blobs").mkdir()
    for index, file in enumerate(list(snapshot.iterdir())):
        file.rename(repository / "blobs" / str(index))
        file.symlink_to(f"../../../blobs/{index}")
    by_path = load_model(store, str(snapshot / "net.onnx"))
    assert_whole(by_path)
    url = f"hf://acme/net@{commit}/onnx/net.onnx"
    hub = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    printed = run_python(f"{LOAD}\nprint(loaded.model_dump_json())", store.root, url, **hub)
    assert printed.strip() == by_path.model_dump_json()


def test_a_hub_name_needs_a_file(store):
    with pytest.raises(BadInput, match="hf://owner/repo/path"):
        load_model(store, "hf://acme/net")


@pytest.mark.parametrize("location", [None, "net.data", "weights/net.data"])
def test_a_url_is_downloaded_once_and_again_when_it_changes(store, tmp_path, location):
    url = save(tmp_path / "remote", location).as_uri()
    first = load_model(store, url)
    assert_whole(first)
    assert load_model(replace(store, hits_only=True), url) == first
    save(tmp_path / "remote", location, gain=2)
    assert load_model(store, url).prepared.digest != first.prepared.digest


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def test_a_web_server_needs_no_version_and_credentials_go_nowhere(store, tmp_path):
    pytest.importorskip("aiohttp")
    save(tmp_path / "site")
    (tmp_path / "site" / "page.onnx").write_text("<!doctype html>")
    handler = partial(Quiet, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://me:hunter2@127.0.0.1:{server.server_port}/{{}}.onnx?token=hunter2"
        try:
            first = load_model(store, url.format("net"))
            assert_whole(first)
            save(tmp_path / "site", gain=2)
            assert load_model(store, url.format("net")).original.digest != first.original.digest
            for name, message in [("absent", "absent.onnx is missing"), ("page", "web page")]:
                with pytest.raises(BadInput, match=message) as caught:
                    load_model(store, url.format(name))
                assert "hunter2" not in str(caught.value)
        finally:
            server.shutdown()
    with pytest.raises(TransientFault):
        load_model(store, url.format("net"))
    stored = b"".join(file.read_bytes() for file in store.root.rglob("*") if file.is_file())
    assert b"hunter2" not in stored + first.model_dump_json().encode()


def test_an_unknown_protocol_is_bad_input(store):
    with pytest.raises(BadInput, match=r"nowhere://bucket/net\.onnx cannot be opened"):
        load_model(store, "nowhere://me:hunter2@bucket/net.onnx")


UNDER_A_CAP = """
import resource, psutil, quantmill.graph.prepare
cap = psutil.Process().memory_info().data + 300 * 2**20  # counts no read-only file mapping
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps anonymous memory")
@pytest.mark.parametrize(("layers", "dtype"), [(56, "float32"), (66, "float32"), (16, "float16")])
def test_gigabytes_load_in_300_mb_inline_or_external(store, tmp_path, layers, dtype):
    width = 2900
    values = np.random.default_rng(0).normal(size=width * width + layers).astype(dtype)
    x = ir.val("x", ir.DataType.from_numpy(values.dtype), [1, width])
    graph = ir.Graph([x], [], nodes=[], opset_imports={"": 17}, name="large")
    for index in range(layers):
        weight = values[index : index + width * width].reshape(width, width)
        turned = ir.node("Transpose", [add_constant(graph, f"w{index}", weight)])
        graph.extend([turned, ir.node("MatMul", [x, turned.outputs[0]])])
        x = graph[-1].outputs[0]
    x.type = graph.inputs[0].type
    graph.outputs.append(x)
    try:
        companions = write_model(ir.Model(graph, ir_version=8), tmp_path)
        assert bool(companions) == (layers == 66)  # 1.9 GB fits one file, and 2.2 GB does not
        code = f"{UNDER_A_CAP}{LOAD}\nprint(loaded.prepared.size_bytes)"
        size = int(run_python(code, store.root, tmp_path / "model.onnx"))
        assert size == pytest.approx(layers * width * width * 4, rel=0.001)
    finally:
        shutil.rmtree(tmp_path)


class Bucket(MemoryFileSystem):
    """Answers from what it has seen, as object stores' file systems do."""

    protocol = "bucket"

    def info(self, path, **options):
        seen = vars(self).setdefault("seen", {})
        return seen.setdefault(path, super().info(path, **options))


def test_a_model_that_another_process_replaces_is_seen(store, tmp_path):
    fsspec.register_implementation("bucket", Bucket, clobber=True)
    url, digests = f"bucket://{tmp_path.name}/net.onnx", set()
    for gain in (1, 2):
        Bucket(skip_instance_cache=True).pipe_file(url, save(tmp_path, gain=gain).read_bytes())
        digests.add(load_model(store, url).original.digest)
    assert len(digests) == 2
