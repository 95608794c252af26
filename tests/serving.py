"""Starts a real server on loopback for the length of a test."""

from __future__ import annotations

import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

WITHOUT_PROXY = build_opener(ProxyHandler({}))
JSON = {"Content-Type": "application/json"}
LLAMA_SERVER = shutil.which("llama-server", path=os.environ.get("LLAMA_CPP_BIN"))
OLLAMA = shutil.which("ollama")


def free_port() -> int:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return int(free.getsockname()[1])


@contextmanager
def running(command: Sequence[object], health: str, log: Path, env: dict[str, str] | None = None) -> Iterator[None]:
    """The server gets a process group of its own, so that the workers that it starts end with it."""
    with (
        log.open("w") as output,
        subprocess.Popen([*map(str, command)], stdout=output, stderr=output, env=env, start_new_session=True) as server,
    ):
        try:
            assert _is_ready(health, server), log.read_text()
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


@contextmanager
def llama_server(model: Path, *flags: object) -> Iterator[str]:
    port = free_port()
    command = [LLAMA_SERVER, "-m", model, "--host", "127.0.0.1", "--port", port, "--offline", "-c", 512, "-t", 1]
    url = f"http://127.0.0.1:{port}"
    with running([*command, *flags], f"{url}/health", model.with_suffix(f".{port}.log")):
        yield url


@contextmanager
def ollama_server(folder: Path, context: int) -> Iterator[tuple[str, Callable[[str], object]]]:
    """Gives its URL, and a function that makes a model of the folder's Modelfile. It reaches nothing outside that."""
    host = f"127.0.0.1:{free_port()}"
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "OLLAMA_MODELS": str(folder / "models"),
        "OLLAMA_HOST": host,
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_CONTEXT_LENGTH": str(context),
    }

    def create(name: str) -> None:
        subprocess.run([str(OLLAMA), "create", name], cwd=folder, env=env, capture_output=True, check=True)

    with running([OLLAMA, "serve"], f"http://{host}/api/version", folder / "log", env):
        yield f"http://{host}", create


@contextmanager
def gateway(
    url: str,
    routes: Sequence[str] | None = ("/v1/chat/completions",),
    change: Callable[[bytes, bytes], bytes] = lambda _, reply: reply,
) -> Iterator[str]:
    """By default it lets only the chat route through, as hosted servers do. `change` gets each request and reply."""

    class Gateway(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
            status, answer = 404, b""
            try:
                if routes is None or self.path in routes:
                    with WITHOUT_PROXY.open(Request(url + self.path, body, JSON)) as reply:
                        status, answer = 200, change(body or b"", reply.read())
            except HTTPError as error:
                status, answer = error.code, error.read()
            self.send_response(status)
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(answer)

        do_GET = do_POST

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def _is_ready(health: str, server: subprocess.Popen[bytes]) -> bool:
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), WITHOUT_PROXY.open(health, timeout=5):
            return True
        time.sleep(0.1)
    return False
