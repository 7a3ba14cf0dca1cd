import random
from functools import partial

import pytest
from safetensors.numpy import load_file, save_file

from separatrix import FailedPrecondition, InvalidArgument
from separatrix_server.api.descriptors import is_unary
from tests.production.fuzzing import fuzzing
from tests.stubs import ALL_METHODS, METHODS
from tests.textbook import THREE_POINTS


def try_seeds(case, count):
    """The same cases in every run. Those of hypothesis vary with the modules that are imported."""
    for seed in range(count):
        try:
            case(random.Random(seed))
        except Exception as fault:
            fault.add_note(f"with seed {seed}")
            raise


@pytest.fixture(scope="module")
def fuzzer(tmp_path_factory):
    with fuzzing(tmp_path_factory.mktemp("fuzzed")) as running:
        yield running


@pytest.mark.parametrize("rpc", ALL_METHODS)
def test_the_requests_that_are_mutated_would_otherwise_succeed(fuzzer, rpc):
    def send_unchanged(rng):
        assert fuzzer.send(rpc, fuzzer.valid.of(rpc, rng)) == "OK"
        if rpc in METHODS and is_unary(METHODS[rpc]):
            assert fuzzer.send_over_http(rpc, fuzzer.valid.of(rpc, rng), rng, mutate=False) == 200

    try_seeds(send_unchanged, 3)


@pytest.mark.parametrize("rpc", ALL_METHODS)
def test_every_rpc_answers_or_cleanly_refuses_a_mutated_request(fuzzer, rpc):
    try_seeds(partial(fuzzer.grpc_request, rpc=rpc), 4)
    if rpc in METHODS:
        try_seeds(partial(fuzzer.http_request, rpc=rpc), 3)


def test_a_mix_of_mutated_requests_is_answered_or_cleanly_refused(fuzzer):
    try_seeds(fuzzer.grpc_request, 300)
    try_seeds(fuzzer.http_request, 150)


def test_a_forged_model_file_is_refused_or_safe_to_use(fuzzer):
    try_seeds(fuzzer.model_file, 200)


def test_an_import_names_what_is_wrong_with_the_file(client, name, tmp_path):
    client.train(name, *THREE_POINTS)
    path = client.export_model(name, tmp_path / "model")
    whole, arrays = path.read_bytes(), load_file(path)
    for contents, words in [
        (whole[:-1] + b"?", "checksum"),
        (whole[:200], "cut short"),
        (b"", "not a"),
    ]:
        path.write_bytes(contents)
        with pytest.raises(InvalidArgument, match=words):
            client.import_model(path)
    save_file(arrays, path, {"separatrix": "999"})
    with pytest.raises(FailedPrecondition, match="newer release"):
        client.import_model(path)
    assert len(client.versions(name)) == 1
