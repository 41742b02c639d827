"""Score and time the contenders' models for one float model, and set them side by side."""

from dataclasses import replace

from benchmarks.findings import ratio
from benchmarks.latency import latencies
from benchmarks.measures import ERROR_NAMES
from benchmarks.scoring import score


class Comparison:
    """Figures by contender name. One that failed, or whose model cannot run, has None for each."""

    def __init__(self, contest, model, entries):
        self.model, self.table = model, contest.table(model, "evaluation")
        self.entries, self.scores = {entry.name: entry for entry in entries}, {}
        self.baseline = score(model, model.path, self.table)
        for entry in filter(lambda entry: entry.ok, entries):
            try:
                self.scores[entry.name] = score(model, entry.path, self.table)
            except Exception as error:  # onnxruntime's errors share no narrower base
                usage = replace(entry.usage, failure=f"its model does not run: {error}"[:200])
                self.entries[entry.name] = replace(entry, usage=usage)
        self.milliseconds = {}

    def figure(self, name, field):
        return getattr(self.scores[name], field) if name in self.scores else None

    def cost(self, name, field):
        return self.entries[name].cost(field) if name else None

    def most_accurate(self, names):
        scored = [name for name in names if name in self.scores and self.scores[name].error >= 0]
        return min(scored, key=lambda name: self.scores[name].error, default=None)

    def error_ratio(self, name, peer):
        return ratio(self.figure(name, "error"), self.figure(peer, "error"))

    def latencies(self, names, batch=1, threads=1):
        paths = {name: self.entries[name].path for name in names if name in self.scores}
        if (batch, threads) != (1, 1):
            return latencies(self.model, paths, self.table, batch, threads) if paths else {}
        self.milliseconds = latencies(self.model, {"float": self.model.path} | paths, self.table)
        return self.milliseconds

    def speedup(self, name):
        return ratio(self.milliseconds["float"], self.milliseconds.get(name))

    def rows(self):
        baseline, error_name = self.baseline, ERROR_NAMES[self.model.task]
        measures = ", ".join(filter(None, [error_name, baseline.metric]))
        first = {"contender": "float", "error": None, "metric": baseline.value, "drop %": None}
        first |= {"ms": self.milliseconds.get("float"), "speed-up": None, "size": None}
        rows = [first | {"seconds": None, "peak MB": None, "note": measures}]
        for name, entry in self.entries.items():
            figures = {
                "error": self.figure(name, "error"),
                "metric": self.figure(name, "value"),
                "drop %": self.drop_percent(name),
                "ms": self.milliseconds.get(name),
                "speed-up": self.speedup(name) if self.milliseconds else None,
                "size": self.figure(name, "size"),
            }
            rows.append(entry.row() | figures)
        return rows

    def drop_percent(self, name):
        return ratio(self.figure(name, "drop"), 0.01)
