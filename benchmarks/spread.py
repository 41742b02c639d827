"""Make Quantmill's files for one model, unchecked: `python -m benchmarks.spread CALLS OUTPUT`.

CALLS maps each file's name to the arguments of `quantize`. The calls share a process and a store,
so the model is calibrated once. The files go into a folder beside OUTPUT, which maps each name to
why it failed, or to an empty text.
"""

import json
import shutil
import sys
import traceback
from pathlib import Path

# From the most careful to the crudest, so that the files fall on both sides of the limits.
RECIPES = {
    "static": {"recipe": "static"},
    "dynamic": {"recipe": "dynamic"},
    "dynamic-no-data": {"recipe": "dynamic", "data": None},
    "weights-int4": {"recipe": "weights-int4"},
    "weights-int8": {"recipe": "weights-int8"},
    "static-fast": {"recipe": "static-fast"},
    "static-fast-per-tensor": {"recipe": "static-fast", "per_channel": False},
    "weights-int8-per-tensor": {"recipe": "weights-int8", "per_channel": False},
    "weights-int4-no-data": {"recipe": "weights-int4", "data": None},
}
SLOW_TO_SCORE = ("vit", "distilgpt2")
RECIPES_OF_THE_SLOW = ("dynamic", "dynamic-no-data", "weights-int4", "weights-int8")


def calls_of(model, job):
    names = RECIPES_OF_THE_SLOW if model.name in SLOW_TO_SCORE else RECIPES
    return {f"quantmill-{name}": job | RECIPES[name] for name in names}


def file_of(output, name):
    return output.with_suffix("") / f"{name}.onnx"


def main(calls, output):
    import quantmill

    shutil.rmtree(output.with_suffix(""), ignore_errors=True)
    output.with_suffix("").mkdir()
    failures = {}
    for name, arguments in json.loads(calls.read_text()).items():
        try:
            quantmill.quantize(output=file_of(output, name), check=False, **arguments)
            failures[name] = ""
        except Exception as error:  # one recipe's failure must not cost the others' files
            traceback.print_exc()
            failures[name] = f"{type(error).__name__}: {error}"[:200]
    output.write_text(json.dumps(failures, indent=1))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
