import shutil
import subprocess
import sys
from pathlib import Path

import quantmill


def test_a_change_to_any_engine_file_changes_every_key(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__", "flows", "tasks")
    shutil.copytree(Path(quantmill.__file__).parent, tmp_path / "quantmill", ignore=ignored)

    def key():
        code = "from quantmill.store import Store; print(Store(None).key('load', model='m'))"
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)

    before = key()
    assert key() == before
    with (tmp_path / "quantmill/numerics/linear.py").open("a") as source:
        source.write("ROUNDING = 'down'\n")
    assert key() != before
