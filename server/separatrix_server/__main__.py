"""The `separatrix` command."""

import sys
from importlib.util import find_spec


def main() -> None:
    # Other packages bring one or two of these, so none alone shows that the extra is installed.
    if not all(map(find_spec, ("typer", "pyarrow", "numba", "python_calamine"))):
        sys.exit(
            'The separatrix command needs the "server" extra: '
            'run pip install ".[server]" in a checkout of the project.'
        )
    try:
        from separatrix_server.cli.app import run

        run()
    except KeyboardInterrupt:  # before a command had begun
        sys.exit(130)


if __name__ == "__main__":
    main()
