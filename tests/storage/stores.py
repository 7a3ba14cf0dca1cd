"""Ways to look into the store of a running server."""

from contextlib import closing, contextmanager, suppress

from separatrix_server.storage.store import open_store


@contextmanager
def store_of(server):
    store = open_store(server.data_dir, server.settings.get("database"))
    with closing(store.database):
        yield store


def files_with(folder, part):
    """The names of the files that hold this text or these bytes."""
    wanted, found = part.encode() if isinstance(part, str) else part, []
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            if path.is_file() and wanted in path.read_bytes():
                found.append(path.name)
    return found
