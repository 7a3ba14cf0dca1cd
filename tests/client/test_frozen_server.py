import asyncio

import pytest

from separatrix import AsyncClient

pytestmark = pytest.mark.slow


def test_both_clients_notice_a_frozen_server_before_their_deadline(start_server):
    """The pings take 40 s. With gRPC's own wait of 60 s, the deadline would come first."""
    server = start_server(workers=0)

    async def wait_with_both():
        async with AsyncClient(server.address, timeout=50) as client:
            assert blocking.models() == await client.models() == []
            # A rollback is not repeated, so its error comes as soon as the connection is given up.
            calls = asyncio.to_thread(blocking.rollback, "m"), client.rollback("m")
            with server.frozen():
                return await asyncio.gather(*calls, return_exceptions=True)

    with server.client(timeout=50) as blocking:
        errors = asyncio.run(wait_with_both())
    assert [error.reason for error in errors] == ["CONNECTION_LOST"] * 2
