"""Starts a real server on loopback for the length of a test."""

from __future__ import annotations

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

WITHOUT_PROXY = build_opener(ProxyHandler({}))
LLAMA_SERVER = shutil.which("llama-server", path=os.environ.get("LLAMA_CPP_BIN"))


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


def _is_ready(health: str, server: subprocess.Popen[bytes]) -> bool:
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), WITHOUT_PROXY.open(health, timeout=5):
            return True
        time.sleep(0.1)
    return False
