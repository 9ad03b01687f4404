"""The `ripplestream` command, for those who installed the package and not the binary."""

import signal
import sys

from . import _native
from ._plugin import load


def main() -> None:
    # Python would hold Ctrl-C back until the command returns. A store is safe against a kill.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.run(["ripplestream", *sys.argv[1:]], load))


if __name__ == "__main__":
    main()
