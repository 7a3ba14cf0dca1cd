"""Callers that are ordinary but inconsiderate, and a gauge of what they cost a server."""

import asyncio
import json
import threading
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress

import grpc
import numpy as np
import psutil

from separatrix.v1.prediction_pb2 import PredictRequest
from separatrix.wire.chunks import to_rows
from separatrix.wire.features import write_features
from tests.web.rpcs import PREDICT, path_of

UPLOAD = path_of("UploadDataset")
OWN_CONNECTION = ("grpc.use_local_subchannel_pool", 1)
_WATCHES_HEALTH = json.dumps(
    {"loadBalancingConfig": [{"round_robin": {}}], "healthCheckConfig": {"serviceName": ""}}
)


def predict_request(model, x, **fields):
    request = PredictRequest(model=model, **fields)
    write_features(request.features, to_rows(x))
    return request.SerializeToString()


def call_with_health_checking(address, request, timeout=20):
    """Connect as a stock client that watches health, make one call, and leave."""
    options = [OWN_CONNECTION, ("grpc.service_config", _WATCHES_HEALTH)]
    with grpc.insecure_channel(address, options) as channel:
        channel.unary_unary(PREDICT)(request, timeout=timeout)


def keep_giving_up(address, request, patience, over):
    """Repeat a call with a short deadline until `over` is set. Returns its failures' codes."""
    codes = set()
    with grpc.insecure_channel(address, [OWN_CONNECTION]) as channel:
        while not over.is_set():
            try:
                channel.unary_unary(PREDICT)(request, timeout=patience)
            except grpc.RpcError as error:
                codes.add(error.code().name)
                time.sleep(0.05)
    return codes


def stay_silent(address, method, count, seconds, first=None, meanwhile=lambda: None):
    """Open calls that send nothing, or only `first`. Returns the codes of those that were ended."""

    async def run():
        async with grpc.aio.insecure_channel(address, [OWN_CONNECTION]) as channel:
            calls = [channel.stream_unary(method)() for _ in range(count)]
            await asyncio.sleep(0.1)
            for call in calls if first else ():
                with suppress(grpc.RpcError, asyncio.InvalidStateError):
                    await call.write(first)
            await asyncio.to_thread(meanwhile)
            codes = [asyncio.ensure_future(call.code()) for call in calls]
            ended, _ = await asyncio.wait(codes, timeout=seconds)
            return [code.result().name for code in ended]

    return asyncio.run(run())


def http_status(url):
    try:
        with urllib.request.urlopen(url, timeout=10) as reply:
            return reply.status
    except urllib.error.HTTPError as error:
        return error.code


@contextmanager
def peak_memory(*pids):
    """Gives a list, whose one entry becomes the most that these processes held together."""
    processes, peak, over = [psutil.Process(pid) for pid in pids], [0], threading.Event()

    def watch():
        while not over.wait(0.01):
            with suppress(psutil.Error):
                peak[0] = max(peak[0], sum(process.memory_info().rss for process in processes))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peak
    finally:
        over.set()


class Nuisances:
    """Each method is one round of a kind of caller, which takes no notice of a server that dies."""

    def __init__(self, server, client):
        random = np.random.default_rng(0)
        x = random.normal(size=(20_000, 100))
        client.train("costly", x, x[:, 0] > 0, "knn")
        self._address = server.address
        self._cheap = predict_request("costly", x[:1])
        self._costly = predict_request("costly", random.normal(size=(3_000, 100)))
        self.kinds = self.watch_health, self.give_up, self.say_nothing

    def watch_health(self):
        with suppress(grpc.RpcError):
            call_with_health_checking(self._address, self._cheap, timeout=2)

    def give_up(self):
        with (
            suppress(grpc.RpcError),
            grpc.insecure_channel(self._address, [OWN_CONNECTION]) as channel,
        ):
            channel.unary_unary(PREDICT)(self._costly, timeout=0.03)

    def say_nothing(self):
        for method in (PREDICT, UPLOAD):
            stay_silent(self._address, method, 20, seconds=5)
