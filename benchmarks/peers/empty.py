"""The limit: a threaded grpcio server whose handlers do nothing."""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc

server = grpc.server(ThreadPoolExecutor(32))
handlers = {
    "Call": grpc.unary_unary_rpc_method_handler(lambda request, context: b""),
    "CallStream": grpc.stream_stream_rpc_method_handler(lambda all_, context: (b"" for _ in all_)),
}
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Empty", handlers)])
server.add_insecure_port(f"127.0.0.1:{sys.argv[1]}")
server.start()
server.wait_for_termination()
