"""The `sardonyx` command, which is also `python -m sardonyx`."""

import signal
import sys

from ._native import run_as_main


def main() -> int:
    # Python would put off Ctrl-C until the command had returned.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_as_main(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
