"""A Prefect server inside this process, for users who have configured none.

Prefect's own fallback is a subprocess, which imports everything a second time and outlives a
`kill -9`. This one uses the same database, so its runs show in `prefect server start` later.
"""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache

from filelock import FileLock
from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from quantmill.errors import BadInput, StepFailed, explain
from quantmill.startup import without_collector

_starting = threading.Lock()


@contextmanager
def prefect_api(ui_port: int | None = None) -> Iterator[str]:
    """Yield the URL of the configured server, or else start one that lasts as long as the process.

    With `ui_port`, a server that is started also has the scheduler and the UI, on that port.
    """
    if url := get_current_settings().api.url:
        _check_server(url)
        yield url
        return
    with _starting:
        url = _start_server(ui_port)
    with temporary_settings({PREFECT_API_URL: url}):
        yield url


@cache
def _check_server(url: str) -> None:
    with get_client(sync_client=True) as client:
        error = client.api_healthcheck()
    if error:
        cure = "Start it, or unset PREFECT_API_URL for Quantmill to run a server of its own."
        raise StepFailed(f"No Prefect server answers at {url} ({explain(error)}). {cure}")


@cache
def _start_server(ui_port: int | None) -> str:
    try:
        listener = socket.create_server(("127.0.0.1", ui_port or 0))
    except OSError as error:
        cure = "Choose another with --port, or set PREFECT_API_URL to the server that is there."
        raise BadInput(f"Cannot listen on port {ui_port}: {error.strerror}. {cure}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
    home = get_current_settings().home
    with temporary_settings({PREFECT_API_URL: url}), without_collector():
        import uvicorn
        from prefect.server.api.server import create_app

        app = create_app(ephemeral=ui_port is None, final=True)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=2))
        thread = threading.Thread(
            target=copy_context().run, args=(server.run, [listener]), daemon=True
        )
        with FileLock(home / "quantmill-start.lock"):  # two first runs would both migrate
            thread.start()
            while not server.started:
                if not thread.is_alive():
                    raise StepFailed(f"Prefect's server did not start. Check its files in {home}.")
                time.sleep(0.01)

    def stop() -> None:
        EventsWorker.drain_all(timeout=5)
        APILogWorker.drain_all(timeout=5)
        server.should_exit = True
        thread.join(timeout=10)

    # Plain atexit is too late: by then Python refuses the threads that a clean stop needs.
    threading._register_atexit(stop)  # type: ignore[attr-defined]
    return url
