"""Quantmill as a script calls it: `python -m benchmarks.ours ARGUMENTS.json OUTPUT`."""

import json
import sys
from pathlib import Path

import quantmill

if __name__ == "__main__":
    quantmill.quantize(output=sys.argv[2], **json.loads(Path(sys.argv[1]).read_text()))
