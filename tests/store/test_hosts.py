import subprocess
import sys

from quantmill.progress import WAITING, listening
from quantmill.store import alone, working


def start(code, *args):
    prelude = "import sys; from quantmill.store import *\n"
    command = [sys.executable, "-c", prelude + code, *args]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def holding(block):
    process = start(f"with {block}(): print(flush=True), input()")
    process.stdout.readline()
    return process


def killing_when_waited_for(process):
    return listening(lambda what, *_: what == WAITING and (process.kill(), process.wait()))


def test_timing_waits_for_work_in_another_process():
    with holding("working") as other, killing_when_waited_for(other), alone():
        assert other.poll() is not None


def test_work_waits_for_timing_in_another_process():
    with holding("alone") as other, killing_when_waited_for(other), working():
        assert other.poll() is not None


def test_work_does_not_wait_for_work():
    with holding("working") as other, killing_when_waited_for(other):
        with working():
            assert other.poll() is None
        other.kill()


def test_waiting_for_a_timing_result_does_not_block_the_timing(store):
    waiter = """
from quantmill.progress import listening
with working(), listening(lambda *_: print(flush=True)):
    print(open_store(sys.argv[1]).fetch('timing', lambda _: 'theirs').value)
"""
    others = []

    def build(_):
        others.append(start(waiter, store.root))
        others[0].stdout.readline()
        with alone(), alone():
            return "ours"

    store.fetch("timing", build)
    assert others[0].communicate(timeout=60)[0].strip() == "ours"
