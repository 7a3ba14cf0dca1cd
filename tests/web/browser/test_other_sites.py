"""A page of another site, in a real browser, beside a server that needs no token."""

import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.textbook import THREE_POINTS
from tests.web.rpcs import path_of

# Each way that a page has to POST. The last sends a body with no content type, and no preflight.
TRY_TO_POST = """async ([url, body]) => {
  const json = { "Content-Type": "application/json" };
  const ways = [
    { headers: json, body },
    { headers: json, body, mode: "no-cors" },
    { body: new Blob([body]), mode: "no-cors", referrerPolicy: "no-referrer" },
  ];
  const statuses = [];
  for (const way of ways) {
    statuses.push(await fetch(url, { method: "POST", ...way }).then((r) => r.status, () => 0));
  }
  return statuses;
}"""


@pytest.fixture
def other_site(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}/"
        site.shutdown()


def test_only_the_servers_own_pages_can_call_it(page, other_site, server, client, plain_http, name):
    def infer_calls():
        return [
            line for line in plain_http.get("/metrics").text.split("\n") if "ModelInfer" in line
        ]

    client.train(name, *THREE_POINTS)
    delete = [server.http_url + path_of("DeleteModel"), json.dumps({"model": name})]
    tensor = {"name": "x", "datatype": "FP64", "shape": [1, 2], "data": [1, 1]}
    infer = [f"{server.http_url}/v2/models/{name}/infer", json.dumps({"inputs": [tensor]})]
    before = infer_calls()
    page.goto(other_site)
    assert page.evaluate(TRY_TO_POST, delete) == page.evaluate(TRY_TO_POST, infer) == [0, 0, 0]
    assert client.model(name).version == 1 and infer_calls() == before
    page.goto(server.http_url)
    assert page.evaluate(TRY_TO_POST, infer)[0] == page.evaluate(TRY_TO_POST, delete)[0] == 200
