"""RPCs over HTTP, as a program with no client of ours makes them."""

import json
import socket

from separatrix_server.api import descriptors
from tests.stubs import METHODS

JSON = {"Content-Type": "application/json"}
UNARY = {rpc.name: rpc for rpc in descriptors.RPCS if descriptors.is_unary(rpc)}


def path_of(name):
    return descriptors.path_of(METHODS[name])


PREDICT = path_of("Predict")


def raw_connection(server):
    return socket.create_connection(("127.0.0.1", server.settings["http_port"]), timeout=60)


def raw_request(path, document, *headers):
    body = json.dumps(document).encode()
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", "Content-Type: application/json", *headers]
    return "\r\n".join([*lines, f"Content-Length: {len(body)}", "", ""]).encode() + body


def all_that_comes(connection):
    with connection, connection.makefile("rb") as stream:
        return stream.read()
