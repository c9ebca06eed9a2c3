"""A watcher for the tests: it sends back the script's global `result`."""

import sys


def result(settings, send):
    send("started")
    return lambda: send(getattr(sys.modules["__main__"], "result", None))
