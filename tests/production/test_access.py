import stat

import grpc
import pytest
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from separatrix import Client, PermissionDenied, Tls, Unauthenticated, Unavailable
from separatrix_server.api.policy import POLICIES, policy_of
from separatrix_server.app.access import Access, Scope
from separatrix_server.errors import Unauthenticated as Refused
from separatrix_server.settings import Settings
from tests.servers import Server
from tests.stubs import METHODS, Stubs
from tests.textbook import THREE_POINTS

TOKENS = {
    Scope.PREDICT: "secret-p",
    Scope.EXPLAIN: "secret-e",
    Scope.TRAIN: "secret-t",
    Scope.ADMIN: "secret-a",
}
READS_ONLY_ANSWERS = {
    *("Predict", "PredictStream", "Evaluate", "Transform", "GetImportances"),
    *("ListModels", "GetModel", "ListVersions", "ListEncoders", "ListMoves"),
    *("Monitor", "ListHealth"),
    *("ModelReady", "ModelMetadata", "ModelInfer", "ServerMetadata"),
}
HEALTH = {"ServerLive", "ServerReady"}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    tokens = {
        "token": "secret-a",
        "train_token": "secret-t",
        "explain_token": "secret-e",
        "predict_token": "secret-old,secret-p",
    }
    with Server(
        tmp_path_factory.mktemp("guarded"), workers=1, log_level="debug", **tokens
    ) as running:
        yield running
    assert "secret" not in running.log + running.banner


def scope_of(method):
    return policy_of(METHODS[method]).scope


def code_of(call, method):
    try:
        call(method)
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def test_the_table_covers_exactly_the_declared_rpcs():
    listed = {method for methods in POLICIES.values() for method in methods}
    assert listed == {*METHODS, "ServerReflectionInfo", "Check", "Watch"}
    assert {m for m in METHODS if scope_of(m) == Scope.PUBLIC} == HEALTH
    assert {m for m in METHODS if scope_of(m) == Scope.PREDICT} == READS_ONLY_ANSWERS
    assert {m for m in METHODS if scope_of(m) == Scope.EXPLAIN} == {"Explain", "ExplainStream"}


@pytest.mark.parametrize("token", [None, "secret-", "SECRET-A"])
def test_only_health_answers_without_a_known_token(guarded, token):
    call = Stubs(guarded.address, token)
    assert {m for m in METHODS if code_of(call, m) != "UNAUTHENTICATED"} == HEALTH
    assert (
        health_pb2_grpc.HealthStub(call.channel).Check(health_pb2.HealthCheckRequest()).status == 1
    )
    mirror = reflection_pb2_grpc.ServerReflectionStub(call.channel)
    with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
        next(
            mirror.ServerReflectionInfo(
                iter([reflection_pb2.ServerReflectionRequest(list_services="")])
            )
        )


@pytest.mark.parametrize("scope", TOKENS)
def test_a_token_reaches_its_scope_and_no_further(guarded, scope):
    call = Stubs(guarded.address, TOKENS[scope])
    codes = {method: code_of(call, method) for method in METHODS}
    denied = {method for method, code in codes.items() if code == "PERMISSION_DENIED"}
    assert denied == {method for method in METHODS if scope_of(method) > scope}
    assert not {"UNAUTHENTICATED", "INTERNAL", "UNKNOWN"} & set(codes.values())


def test_a_predict_token_cannot_read_training_rows(guarded):
    with guarded.client(token="secret-t") as trainer, guarded.client(token="secret-old") as user:
        data = trainer.upload(*THREE_POINTS)
        trainer.train("rows", data, algorithm="knn", params={"k": 1})
        assert user.predict("rows", [[1, 1]]).tolist() == [-1]
        for read in (lambda: dict(user.model("rows").arrays), lambda: user.evaluate("rows", data)):
            with pytest.raises(PermissionDenied):
                read()


def test_any_address_but_loopback_gets_a_private_token(tmp_path):
    assert Access(Settings(data_dir=tmp_path)).open
    exposed = Settings(host="0.0.0.0", data_dir=tmp_path)
    with pytest.raises(Refused):
        Access(exposed).check(None, Scope.PREDICT)
    token = (tmp_path / "token").read_text().strip()
    assert len(token) > 40 and stat.S_IMODE((tmp_path / "token").stat().st_mode) == 0o600
    Access(exposed).check(f"Bearer {token}", Scope.ADMIN)  # and a restart keeps it


@pytest.mark.slow
@pytest.mark.parametrize("mutual", [False, True])
def test_tls_needs_the_token_and_any_certificate_that_is_asked_for(start_server, tmp_path, mutual):
    authority = trustme.CA()
    files = {name: tmp_path / name for name in ("ca", "server", "client", "token")}
    authority.cert_pem.write_to_path(files["ca"])
    for side in ("server", "client"):
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(files[side])
    flags = [
        "--tls-cert",
        files["server"],
        "--tls-key",
        files["server"],
        "--token-file",
        files["token"],
    ]
    server = start_server(*flags, *(["--tls-client-ca", files["ca"]] if mutual else []), workers=0)
    token = files["token"].read_text().strip()
    tls = Tls(files["ca"], files["client"], files["client"]) if mutual else files["ca"]
    with Client(server.address, token=token, tls=tls) as client:
        assert client.models() == []
    with Client(server.address, tls=tls) as client, pytest.raises(Unauthenticated):
        client.models()
    weaker = files["ca"] if mutual else None
    with (
        Client(server.address, token=token, tls=weaker, timeout=1) as client,
        pytest.raises(Unavailable),
    ):
        client.models()
    assert token not in server.log + server.banner
