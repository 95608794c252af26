from __future__ import annotations

import os
import signal
import sys
import threading
from contextlib import redirect_stdout

from .._errors import InputError
from .job import Job

BAD_INPUT = 2
INTERRUPTED = 130


def main() -> int:
    # As an exception, a request to end removes the unfinished file on its way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        job = Job.parse(sys.stdin.buffer.readline())
        if "--end-with-input" in sys.argv:
            threading.Thread(target=_end_with_input, daemon=True).start()
        # Standard output belongs to the command's report, whatever a model's own code prints.
        with redirect_stdout(sys.stderr):
            from .recorder import run

            run(job)
    except ModuleNotFoundError as error:
        return _fail(
            f"an hf: source needs transformers and torch, and {sys.executable} cannot import {error.name}.\n"
            f"Install them with: {sys.executable} -m pip install 'logitdiff[transformers]'"
        )
    except InputError as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0


def _end_with_input() -> None:
    """Standard input closes when the program that started this one is cancelled or has ended."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


def _fail(message: str) -> int:
    print(f"error: {message}", file=sys.stderr)
    return BAD_INPUT


if __name__ == "__main__":
    sys.exit(main())
