"""Loads a gRPC server on loopback with h2load, each on a core of its own."""

import os
import subprocess
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import grpc

SERVER_CORE, LOAD_CORE = (str(core) for core in sorted(os.sched_getaffinity(0))[:2])
PINNED = ("taskset", "-c", SERVER_CORE)


class Call(NamedTuple):
    address: str
    method: str
    request: bytes
    token: str = ""

    def once(self, timeout: float = 60) -> bytes:
        """h2load cannot see a gRPC status, so every call is first checked here."""
        with grpc.insecure_channel(self.address) as channel:
            metadata = [("authorization", f"Bearer {self.token}")]
            send = channel.unary_unary(self.method)
            return send(self.request, metadata=metadata, timeout=timeout, wait_for_ready=True)

    def h2load(self, *options: str, messages: int = 1) -> list[float]:
        """The seconds that each call took."""
        with NamedTemporaryFile() as body, NamedTemporaryFile() as log:
            frame = b"\0" + len(self.request).to_bytes(4, "big") + self.request
            Path(body.name).write_bytes(frame * messages)
            headers = [
                "content-type: application/grpc",
                "te: trailers",
                f"authorization: Bearer {self.token}",
            ]
            command = ["taskset", "-c", LOAD_CORE, "h2load", f"http://{self.address}{self.method}"]
            command += [
                f"--data={body.name}",
                f"--log-file={log.name}",
                *(f"-H{h}" for h in headers),
            ]
            output = subprocess.check_output([*command, *options], text=True)
            if " 0 failed, 0 errored" not in output:
                raise RuntimeError(output)
            return [int(line.split()[2]) / 1e6 for line in Path(log.name).read_text().splitlines()]

    def latencies(self, in_flight: int, seconds: float) -> list[float]:
        self.once()
        return self.h2load(
            f"--duration={int(seconds * 1000)}ms", "--warm-up-time=200ms", f"-m{in_flight}"
        )

    def rate(self, in_flight: int = 32, seconds: float = 1.0) -> float:
        return len(self.latencies(in_flight, seconds)) / seconds
