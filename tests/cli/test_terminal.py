import io
import json
import sys

from quantmill.cli import terminal
from quantmill.progress import track


class Screen(io.StringIO):
    def isatty(self):
        return True


def test_a_terminal_shows_a_bar_while_a_loop_runs(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen := Screen())
    with terminal.showing_progress():
        shown = [screen.getvalue() for _ in track(range(3), "Calibrating", 3)]
    assert "Calibrating" in shown[-1]


def test_a_log_gets_a_line_only_now_and_then_and_json_stays_clean(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(terminal.time, "monotonic", lambda: now)
    with terminal.showing_progress():
        for _ in track(range(30), "Calibrating", 30):
            now += 1
        terminal.print_json({"sqnr_db": float("inf")})
    output = capsys.readouterr()
    assert output.err.splitlines() == ["Calibrating: 11 of 30", "Calibrating: 22 of 30"]
    assert json.loads(output.out) == {"sqnr_db": None}
