"""gRPC adapters: decode, make one call, encode."""
