"""Serves `hf:` sources from this process, so that many comparisons share one import of torch.

The program still starts what it takes for Python and sends it the usual jobs. That is a script which passes them on.
"""

from __future__ import annotations

import json
import os
import socketserver
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import logitdiff
from logitdiff._process import _fields
from logitdiff._record.__main__ import _work

RELAY = f"""#!{sys.executable} -IS
import os, socket, sys
connection = socket.socket(socket.AF_UNIX)
connection.connect(os.path.join(os.path.dirname(__file__), "socket"))
answers = connection.makefile()
for job in sys.stdin.buffer:
    connection.sendall(job)
    print(answers.readline() or sys.exit(2), flush=True)
"""


@contextmanager
def recorder_in_this_process():
    """Yields `logitdiff.compare`, with the recorder's own message in any error."""
    refusals = []

    class Recorder(socketserver.StreamRequestHandler):
        def handle(self):
            try:
                for line in self.rfile:
                    self.wfile.write(json.dumps(_work(_fields(line))).encode() + b"\n")
            except Exception as error:
                refusals.append(error)

    def compare(*runs, **options):
        try:
            return logitdiff.compare(*runs, **options)
        except logitdiff.InputError as error:
            raise (refusals.pop() if refusals else error) from None

    with tempfile.TemporaryDirectory() as folder, socketserver.UnixStreamServer(f"{folder}/socket", Recorder) as server:
        relay = Path(folder, "python")
        relay.write_text(RELAY)
        relay.chmod(0o700)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            with mock.patch.dict(os.environ, {"LOGITDIFF_PYTHON": str(relay)}):
                yield compare
        finally:
            server.shutdown()
