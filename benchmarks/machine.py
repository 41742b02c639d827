"""What the figures were measured on."""

import os
from functools import cache
from importlib.metadata import version
from pathlib import Path


@cache
def cpu_name():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    facts = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    flags = facts.get("flags", facts.get("Features", "")).split()
    integer = [flag for flag in ("avx2", "avx512_vnni", "avx_vnni", "asimddp") if flag in flags]
    return f"{facts.get('model name', os.uname().machine)} ({', '.join(integer)})"


def describe():
    versions = {name: version(name) for name in ("quantmill", "onnxruntime", "nncf")}
    return {"cpu": cpu_name(), "cores": len(os.sched_getaffinity(0)), **versions}
