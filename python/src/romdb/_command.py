"""The `romdb` command that the wheel installs."""

import signal
import sys

from romdb import _native


def main() -> int:
    # Python's handler only sets a flag, at which the command never looks.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_command(sys.argv[0], sys.argv)
