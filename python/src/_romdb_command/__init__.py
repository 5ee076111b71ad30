"""The `romdb` command that the wheel installs.

It stands outside the package, whose import would take most of a short command's time. A hook runs one at every step.
"""

import signal
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec


def main() -> int:
    package = find_spec("romdb")
    spec = package and PathFinder.find_spec("romdb._native", package.submodule_search_locations)
    if spec is None or spec.loader is None:
        sys.exit("error: romdb's compiled module is missing; install the package again")
    native = module_from_spec(spec)
    spec.loader.exec_module(native)
    # Python's handler only sets a flag, at which the command never looks.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    code: int = native.run_command(sys.argv[0], sys.argv)
    return code
