import asyncio
import re
import ssl
from unittest.mock import Mock

import httpx
import pytest
import trustme
from starlette.responses import Response

from separatrix_server.api.policy import POLICIES
from separatrix_server.app.access import Scope
from separatrix_server.settings import Settings
from separatrix_server.web.guard import Guard
from separatrix_server.web.routes import ROUTES, make_application
from tests.web.rpcs import path_of

# The RPC that gives the same data.
TWINS = {
    "/api/stamp": "ListModels",
    "/api/jobs/{job}/log": "StreamIterations",
    "/api/jobs/{job}/events": "StreamIterations",
    "/api/versions/{model}/features": "GetArrays",
}
SCOPES = {
    "/health": Scope.PUBLIC,
    "/live": Scope.PUBLIC,
    "/": Scope.PUBLIC,
    "/static/{file:path}": Scope.PUBLIC,
    "/metrics": Scope.PREDICT,
    "/openapi.json": Scope.PREDICT,
    "/api/session": Scope.PREDICT,
} | {
    path: next(policies[rpc].scope for policies in POLICIES.values() if rpc in policies)
    for path, rpc in TWINS.items()
}


def statuses(http, **headers):
    """Every route's answer, by its path."""
    return {
        path: http.get(re.sub("{.*}", "main.js", path), headers=headers).status_code
        for path in ROUTES
    }


def test_every_served_route_has_the_scope_of_its_rpc():
    service = Mock(settings=Settings())
    assert {route.path for route in make_application(service, 0).routes} == set(SCOPES)
    assert {path: endpoint.scope for path, endpoint in ROUTES.items()} == SCOPES


@pytest.mark.parametrize("token", [None, "unknown"])
def test_only_health_and_the_shell_answer_without_a_known_token(guarded, http_of, token):
    expected = {path: 401 if scope else 200 for path, scope in SCOPES.items()}
    assert statuses(http_of(guarded, token)) == expected


@pytest.mark.parametrize("held", [Scope.PREDICT, Scope.TRAIN, Scope.ADMIN])
def test_a_token_reaches_its_scope_and_no_further(guarded, http_of, held):
    answers = statuses(http_of(guarded, f"secret-{held.name.lower()}"))
    refused = {path for path, status in answers.items() if status == 403}
    assert refused == {path for path, scope in SCOPES.items() if scope > held}
    assert set(answers.values()) <= {200, 400, 403, 404}


def test_a_token_in_the_address_does_not_count(guarded, http_of):
    assert http_of(guarded).get("/api/stamp?token=secret-admin").status_code == 401


@pytest.mark.parametrize("host", ["elsewhere.test", "127.0.0.1.test", "localhost.test:80", ""])
def test_no_route_answers_to_another_name(http, host):
    assert set(statuses(http, Host=host).values()) == {403}


@pytest.mark.parametrize("host", ["localhost:1", "[::1]:8080", "ML.test:443", "other.test"])
def test_loopback_and_listed_names_are_answered(guarded, http_of, host):
    assert http_of(guarded).get("/health", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize(("listed", "status"), [("", 200), ("ml.test", 403)])
def test_off_loopback_any_name_is_answered_unless_some_are_listed(listed, status):
    guard = Guard(Response(), Settings(host="0.0.0.0", allowed_hosts=listed))
    http = httpx.AsyncClient(transport=httpx.ASGITransport(guard))
    assert asyncio.run(http.get("http://separatrix:8080/")).status_code == status


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Origin": ""},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_another_origin_can_change_nothing(http, headers):
    assert http.post(path_of("Promote"), json={}, headers=headers).status_code == 403


@pytest.mark.parametrize("path", ["/", "/api/stamp", "/nothing"])
def test_no_reply_can_be_framed_or_read_from_another_site(http, path):
    headers = http.get(path, headers={"Origin": "http://127.0.0.1:1"}).headers
    assert "frame-ancestors 'none'" in headers["content-security-policy"]
    assert "unsafe" not in headers["content-security-policy"]
    assert headers["cross-origin-resource-policy"] == "same-origin"
    assert "access-control-allow-origin" not in headers


def test_only_the_pages_own_files_are_served(http):
    tag = http.get("/static/main.js").headers["etag"]
    assert http.get("/static/main.js", headers={"If-None-Match": tag}).status_code == 304
    assert http.get("/static/..%2Froutes.py").status_code == 404


@pytest.mark.slow
def test_mutual_tls_covers_http_too(start_server, http_of, tmp_path):
    authority = trustme.CA()
    pair, root = tmp_path / "pair.pem", tmp_path / "root.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pair)
    authority.cert_pem.write_to_path(root)
    server = start_server(workers=0, tls_cert=pair, tls_key=pair, tls_client_ca=root)
    context = ssl.create_default_context(cafile=root)
    with pytest.raises(httpx.TransportError):
        http_of(server, verify=context).get("/health")
    authority.issue_cert("caller.test").configure_cert(context)
    with http_of(server, verify=context) as http:
        assert http.get("/api/session").json()["tls"]
        assert server.stop() == 0
    assert '"error"' not in server.log
