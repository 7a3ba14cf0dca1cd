"""Every method of the clients, written once as a coroutine. All I/O is left to the transport."""
