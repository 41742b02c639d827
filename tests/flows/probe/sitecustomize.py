"""Loaded by every process that a test starts: logs what it stores, unpickles and contacts."""

import os
import sys

LOG = os.open(os.environ["PROBE_LOG"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
LOCAL = ("127.0.0.1", "::1", "localhost")


def note(kind, detail):
    os.write(LOG, f"{kind} {detail}\n".encode())


def audit(event, args):
    if event == "os.rename" and str(args[1]).endswith("/entry.json"):
        note("stored", str(args[1]).split("/")[-2])
    elif event == "pickle.find_class":
        note("unpickled", ".".join(args))
    elif event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        contact(args[1][0])
    elif event in ("socket.getaddrinfo", "socket.gethostbyname") and args[0]:
        contact(args[0].decode() if isinstance(args[0], bytes) else args[0])


def contact(host):
    note("contacted", host)
    if host not in LOCAL:
        raise PermissionError(f"tests stay on loopback, and {host} is not")


note("started", os.getpid())
sys.addaudithook(audit)
