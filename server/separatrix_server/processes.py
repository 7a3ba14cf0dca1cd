"""Child processes that never outlive their parent."""

import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence


def spawn(
    module: str, *arguments: str, environment: Mapping[str, str], pass_fds: Sequence[int] = ()
) -> subprocess.Popen[bytes]:
    """Run a module that calls `die_with_parent`. Forking is unsafe once gRPC has started.

    It gets a process group of its own, so that Ctrl-C reaches only the parent, which ends it.
    """
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        env=environment,
        pass_fds=pass_fds,
        process_group=0,
    )


def kill(child: subprocess.Popen[bytes]) -> None:
    with child:
        child.kill()


def die_with_parent() -> None:
    """However the parent ends, the system closes its end of this process's standard input."""

    def wait() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
