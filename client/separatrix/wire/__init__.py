"""Arrays, tables and labels to and from messages. Imports no gRPC."""
