"""Whether the refined presets' memory is flat in the number of samples."""

from benchmarks.findings import Check, Findings, ratio
from benchmarks.inputs import read_rows
from benchmarks.jobs import job_of, with_data
from benchmarks.tables import resized

FACTOR = 4


def run(contest, model):
    table, entries = contest.table(model, "calibration"), []
    for factor in (1, FACTOR):
        path = contest.work / model.name / f"{factor}x.csv"
        resized(table, factor * len(read_rows(table)), path)
        job = with_data(job_of(model, contest.data), calibration=str(path))
        name = f"{model.preset}-{factor}x"
        entries.append(contest.ours(model.name, name, job, recipe=model.preset, check=False))
    growth = ratio(entries[1].cost("peak_mb"), entries[0].cost("peak_mb"))
    check = Check(f"peak memory, {FACTOR}x the samples / 1x", growth, "≤", 1.1)
    return Findings([entry.row() for entry in entries], [check])
