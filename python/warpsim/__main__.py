"""The `warpsim` command."""

import os
import signal
import sys

from . import _native


def main() -> None:
    # Python's own handler would only set a flag that nothing reads.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A Triton script runs in the Python that warpsim was installed for.
    os.environ.setdefault("WARPSIM_PYTHON", sys.executable)
    sys.exit(_native.main(["warpsim", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
