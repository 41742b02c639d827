"""Import the flows for a command whose terminal shows results, not logs."""

import gc
import os
from importlib import import_module

from quantmill.startup import without_collector


def load_flows() -> None:
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")  # the UI has them
    with without_collector():
        import_module("quantmill.flows")
    gc.freeze()
