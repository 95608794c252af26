"""The `logitdiff` command, which is the same code as the native program."""

import os
import signal
import sys

from . import _native


def main() -> int:
    # Python's own handler would wait for the command to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.environ.setdefault("LOGITDIFF_PYTHON", sys.executable)
    return _native.run_command(["logitdiff", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
