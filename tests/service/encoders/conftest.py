import pytest

from tests import tiny_encoders as tiny
from tests.service.encoders.common import TEXT, new_graph


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.write(tmp_path_factory.mktemp("encoder") / "tiny")


@pytest.fixture(scope="module")
def shared(client, folder):
    """The options of a fit with an encoder that stays."""
    client.add_encoder("tiny", folder)
    return TEXT | {"text": {"encoder": "tiny"}}


@pytest.fixture
def own(client, name, tmp_path):
    """An encoder that is named `name`, and is like no other."""
    return client.add_encoder(name, tiny.write(tmp_path / "own", new_graph()))
