"""The RPCs over HTTP, by the Connect protocol and by the Open Inference Protocol."""
