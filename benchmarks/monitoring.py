"""What monitoring costs Predict, and how quick the reports are.

The server is pinned to one core, so that its work in the background counts, and the load to
another. The same calls are made with `unmonitored`, as they are, and with ids.
"""

import argparse
from collections.abc import Iterator
from statistics import median
from typing import Any

import httpx
import numpy as np

from benchmarks.load import Call, Post
from benchmarks.report import Table, duration, save, timed
from benchmarks.serving import DATA, PENGUINS, PREDICT, RECORD, TOKEN, pinned_server
from separatrix import Client
from separatrix.v1.prediction_pb2 import PredictRequest
from separatrix.wire.features import write_features
from separatrix.wire.frames import to_table
from separatrix_server.app.monitoring.traffic.history import WRITE_SECONDS
from tests.servers import Server
from tests.stubs import Stubs, request_for


def _request(model: str, rows: Any) -> PredictRequest:
    request = PredictRequest(model=model)
    write_features(request.features, rows)
    return request


def _cases() -> Iterator[tuple[str, PredictRequest, int, str]]:
    """A title, the request, its rows, and how it is sent."""
    row = _request("linear", DATA.x[:1])
    record = request_for("Predict", model="table", features={"records": [RECORD]})
    table = PENGUINS.drop(columns="species").sample(1000, replace=True, random_state=0)
    yield "One row", row, 1, "HTTP"
    yield "One row", row, 1, "gRPC"
    yield "One record", record, 1, "HTTP"
    yield "1,000 rows", _request("linear", DATA.x[:1000]), 1000, "gRPC"
    yield "1,000 records", _request("table", to_table(table)), 1000, "gRPC"


def _variants(request: PredictRequest, rows: int) -> dict[str, bytes]:
    plain, ids = request.SerializeToString(), PredictRequest()
    ids.packed_ids.ints = np.arange(rows, dtype="<i8").tobytes()
    # Serialised messages merge when they are joined.
    off = plain + PredictRequest(unmonitored=True).SerializeToString()
    return {"off": off, "on": plain, "ids": plain + ids.SerializeToString()}


def _rate(server: Server, body: bytes, protocol: str, seconds: float) -> float:
    if protocol == "HTTP":
        return Post(server.http_url + PREDICT, body, TOKEN, "application/proto").rate(32, seconds)
    return Call(server.address, PREDICT, body, TOKEN).rate(32, seconds)


def cost(server: Server, client: Client, variants: list[str], rounds: int) -> None:
    """A run lasts from one write to the next. It is compared with unmonitored ones around it."""
    table = Table("Call", "Over", "Unmonitored, calls/s", *(f"Cost: {each}" for each in variants))
    for title, request, rows, protocol in _cases():
        bodies, costs = _variants(request, rows), {each: list[float]() for each in variants}
        _rate(server, bodies["off"], protocol, 1)
        off = [_rate(server, bodies["off"], protocol, 2)]
        for each in variants * rounds:
            _rate(server, bodies[each], protocol, 1)  # sampling begins with every row
            rate = _rate(server, bodies[each], protocol, WRITE_SECONDS)
            client.monitor(request.model)  # so that nothing is left for the next run to write
            off.append(_rate(server, bodies["off"], protocol, 2))
            costs[each].append(1 - 2 * rate / (off[-2] + off[-1]))
        table.row(
            title, protocol, f"{median(off):,.0f}", *(f"{median(c):.1%}" for c in costs.values())
        )
        save("monitoring", f"{title}, {protocol}", costs)


def reading(server: Server, client: Client) -> None:
    names = [f"name{number}" for number in range(50)]
    for name in names:
        client.train(name, PENGUINS, "species", scale="standard")
        client.predict(name, PENGUINS)
    call, headers = Stubs(server.address, TOKEN), {"Authorization": f"Bearer {TOKEN}"}
    call("ListHealth", names=names)
    with httpx.Client(base_url=server.http_url, headers=headers, trust_env=False) as http:
        table = Table("With 50 names in use", "Time")
        table.row("Monitor, of one", duration(timed(lambda: call("Monitor", model=names[0]))))
        table.row("ListHealth, of all", duration(timed(lambda: call("ListHealth", names=names))))
        table.row("/metrics", duration(timed(lambda: http.get("/metrics").raise_for_status())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["cost", "reading"])
    parser.add_argument("--variants", nargs="+", default=["on", "ids"])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with pinned_server() as (server, client):
        if "cost" in options.parts:
            cost(server, client, options.variants, options.rounds)
        if "reading" in options.parts:
            reading(server, client)


if __name__ == "__main__":
    main()
