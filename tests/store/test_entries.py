import json
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from quantmill.errors import BadInput
from quantmill.store import Miss, Store, open_store
from quantmill.store.entries import MANIFEST
from quantmill.store.pruning import prune, survey


def writing(content):
    def build(folder):
        (folder / "data").write_text(content)
        return {"figure": 1.5}

    return build


def python(code, store):
    prelude = "import sys, pathlib, quantmill; store = quantmill.open_store(sys.argv[1])\n"
    command = [sys.executable, "-c", prelude + code, store.root]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-2]),
    "altered": lambda path: path.write_bytes(path.read_bytes().replace(b"1.5", b"2.5")),
    "garbled": lambda path: path.write_bytes(b"\xff\xfe\n\x00"),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["data", MANIFEST])
def test_a_damaged_entry_is_computed_again(store, name, damage):
    store.fetch("step-a", writing("it is 1.5"))
    [path] = store.root.rglob(name)
    DAMAGE[damage](path)
    assert store.get("step-a") is None
    entry = store.fetch("step-a", writing("it is 1.5"))
    assert (entry.value, (entry.folder / "data").read_text()) == ({"figure": 1.5}, "it is 1.5")
    assert store.get("step-a") == entry


def test_an_entry_under_the_wrong_key_is_no_hit(store):
    store.fetch("step-a", writing("a"))
    (store.root / "entries/step-a").rename(store.root / "entries/step-b")
    assert store.get("step-b") is None


def test_hits_only_computes_nothing(store):
    with pytest.raises(Miss):
        replace(store, hits_only=True).fetch("step-a", writing("a"))
    assert survey(store) == []


def test_refresh_computes_once_and_leaves_a_reader_its_bytes(store):
    old = store.fetch("step-a", writing("old"))
    fresh = open_store(store.root, refresh=True)
    new = fresh.fetch("step-a", writing("new"))
    assert fresh.fetch("step-a", writing("newer")) == new == store.get("step-a")
    assert [(entry.folder / "data").read_text() for entry in (old, new)] == ["old", "new"]


def test_a_failed_build_leaves_nothing(store):
    def build(folder):
        (folder / "data").write_text("half")
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        store.fetch("step-a", build)
    assert not list(store.root.rglob("data"))


def test_a_killed_builder_frees_its_key_and_its_scratch_folder_is_swept(store):
    code = "store.fetch('step-a', lambda f: [(f / 'half').touch(), print(flush=True), input()])"
    with python(code, store) as builder:
        builder.stdout.readline()
        store.sweep()
        assert list(store.root.rglob("half"))
        builder.kill()
    with store.in_use():
        assert not list(store.root.rglob("half"))
        assert store.fetch("step-a", writing("whole")).files.keys() == {"data"}


def test_simultaneous_processes_compute_once(store):
    code = (
        "import os, time; print(flush=True); input()\n"
        "print(store.fetch('step-a', lambda _: time.sleep(0.2) or os.getpid()).value)"
    )
    processes = [python(code, store) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert len({json.loads(process.communicate()[0]) for process in processes}) == 1


def test_pruning_by_size_drops_the_least_recently_used(store):
    for key in "abc":
        store.fetch(f"step-{key}", writing("x" * 10_000))
        time.sleep(0.02)  # file times are coarse
    store.get("step-a")
    assert [usage.key for usage in prune(store, max_bytes=25_000)] == ["step-b"]
    assert prune(store, max_age_s=3600) == []
    assert len(prune(store, max_age_s=0)) == 2


def test_pruning_spares_what_a_live_run_has_used(store):
    for key in ("step-idle", "step-read"):
        store.fetch(key, writing("a"))
    code = (
        "with store.in_use():\n"
        "    store.get('step-read'), store.fetch('step-made', str), print(flush=True), input()"
    )
    with python(code, store) as run:
        run.stdout.readline()
        assert [usage.key for usage in prune(store, max_bytes=0)] == ["step-idle"]
        run.kill()
    assert len(prune(store, max_bytes=0)) == 2


def test_a_cache_that_is_a_file_is_bad_input(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(BadInput, match="not a folder"):
        open_store(tmp_path / "file")
    assert open_store(tmp_path / "new") == Store(tmp_path / "new")
