"""The rules of the service, which know nothing of gRPC or HTTP."""
