"""Score and time ONNX files beside the peers' models that an earlier run left."""

import argparse
import time
from pathlib import Path

from benchmarks import measures
from benchmarks.catalog import HOME, MODELS
from benchmarks.findings import table
from benchmarks.inputs import table_of
from benchmarks.latency import latencies
from benchmarks.peers import peers_of
from benchmarks.scoring import predictions, run_model


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.trial", description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=128, help="samples to score on (default 128)")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument(
        "--peers", default="*bit", help="a glob of the peers to show (default *bit)"
    )
    arguments = parser.parse_intermixed_args()

    model = MODELS[arguments.model]
    evaluation = table_of(model, arguments.data, "evaluation")
    made = sorted((HOME / "work" / model.name).glob(f"{arguments.peers}.onnx"))
    stored = {"float": model.path} | {p.stem: p for p in made if p.stem in peers_of(model)}
    paths = stored | {str(path): path for path in arguments.files}

    predicted = {name: predictions(model, path, evaluation) for name, path in stored.items()}
    for path in arguments.files:
        predicted[str(path)] = run_model(model, path, evaluation, arguments.rows)
    shared = min(map(len, predicted.values()))
    # One thread's own CPU time is little disturbed by other programs.
    clock = time.thread_time if arguments.threads == 1 else time.perf_counter
    times = latencies(model, paths, evaluation, arguments.batch, arguments.threads, clock)
    reference, error_name = predicted["float"][:shared], measures.ERROR_NAMES[model.task]
    rows = [
        {
            "file": name,
            error_name: measures.error(model.task, reference, predicted[name][:shared]),
            "ms": times[name],
            "speed-up": times["float"] / times[name],
            "size": path.stat().st_size / model.path.stat().st_size,
        }
        for name, path in paths.items()
    ]
    print(table(rows))


if __name__ == "__main__":
    main()
