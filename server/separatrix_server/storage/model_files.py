"""The files of stored versions, which share the arrays that an update leaves as they were.

Each version has one file, in the format of an export. If an array starts with all of the parent's,
the file holds only the rest of it, which may be nothing. Its metadata then names a `base`, the file
of an ancestor, and the arrays that it `extends`. Reading follows this chain and joins each array
along its first axis. The checksum is that of the joined arrays.

A sentence encoder is not in the file, which names it by its digest. See `encoder_files`.

A file's arrays never change. When its version is deleted it loses those that no other uses.
"""

import json
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, NamedTuple

import numpy as np

from separatrix.v1.model_pb2 import ModelVersion
from separatrix_server.errors import Damaged, InvalidInput
from separatrix_server.features.sentences.encoder import FindEncoder
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.threads import blocks
from separatrix_server.predictor.files import (
    Arrays,
    Metadata,
    carrying,
    pack,
    read_arrays,
    reading,
    unpack,
    write_arrays,
)
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.storage.directory import DataDirectory, is_id, new_id, sync
from separatrix_server.storage.encoder_files import StoredEncoders

_SUFFIX = ".safetensors"
_LEAST_SHARED_BYTES = 4096  # a disk block: less saves no room, and ties one file to another
# A chain of small files would grow with every update. So a new file copies the latest ones once
# together they are this many times the oldest of them, as a counter in this base carries a digit.
# After n equal updates a row has been written about log16(n) times, and a chain has at most 15
# files for each of those. A round figure: a lower one trades room for quicker loads.
_MERGE_RATIO = 16
_NEVER_COPIED_BYTES = 2**16  # reading this much takes about as long as opening its file


class ModelFile(NamedTuple):
    """A version's own file, as the database knows it."""

    name: str
    checksum: str
    size: int
    base: str | None
    inherited: dict[str, int]  # how many bytes of each array come from the base's chain

    @property
    def whole_size(self) -> int:
        return self.size + sum(self.inherited.values())


class StoredVersion(NamedTuple):
    record: ModelVersion
    file: ModelFile


class Link(NamedTuple):
    """One file of a chain, and how many bytes it gave to each array."""

    name: str
    sizes: dict[str, int]


class StoredModel(NamedTuple):
    predictor: Predictor
    arrays: Arrays  # joined
    metadata: Metadata  # as an export has it
    chain: list[Link]  # the oldest first


def _starts_with(array: Array, start: Array | None) -> bool:
    """Whether it begins with these rows, bit for bit. The first block that differs ends it."""
    if start is None or not (start.ndim and array.ndim and len(start) <= len(array)):
        return False
    if (array.dtype, array.shape[1:]) != (start.dtype, start.shape[1:]):
        return False
    new, old = array.reshape(-1).view(np.uint8), start.reshape(-1).view(np.uint8)
    return all(np.array_equal(new[block], old[block]) for block in blocks(len(old), 2**18))


def _links_to_share(sizes: Sequence[int], added: int) -> int:
    """How many of a chain's files to build on, given what each would share. The rest are copied."""
    count = len(sizes)
    totals = accumulate(reversed(sizes))  # of a file and all that are newer
    for index, total in zip(reversed(range(len(sizes))), totals, strict=True):
        if sizes[index] >= _NEVER_COPIED_BYTES:
            break
        if sizes[index] * _MERGE_RATIO <= total + added:
            count = index
    return count if sum(sizes[:count]) >= _LEAST_SHARED_BYTES else 0


def _inheritance(arrays: Arrays, parent: StoredModel) -> tuple[str | None, dict[str, int]]:
    """The base for a new file, and how many bytes of each array it will supply."""
    shared = [name for name in arrays if _starts_with(arrays[name], parent.arrays.get(name))]
    added = sum(arrays[name].nbytes - parent.arrays[name].nbytes for name in shared)
    sizes = [sum(link.sizes.get(name, 0) for name in shared) for link in parent.chain]
    kept = parent.chain[: _links_to_share(sizes, added)]
    inherited = {name: sum(link.sizes.get(name, 0) for link in kept) for name in shared}
    return kept[-1].name if kept else None, {name: n for name, n in inherited.items() if n}


def save_model(
    folder: Path, predictor: Predictor, record: ModelVersion, parent: StoredModel | None = None
) -> ModelFile:
    """Write a new file and flush it to disk. It is whole only while its parent is stored."""
    arrays, metadata = pack(predictor, record)
    base, inherited = _inheritance(arrays, parent) if parent else (None, {})
    if base:
        metadata |= {"base": base.removesuffix(_SUFFIX), "extends": json.dumps([*inherited])}
    for name, size in inherited.items():
        whole = arrays.pop(name)
        if size < whole.nbytes:
            arrays[name] = whole[size // whole[:1].nbytes :]
    path = folder / (new_id() + _SUFFIX)
    try:
        write_arrays(path, arrays, metadata)
        sync(path, folder)
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    return ModelFile(path.name, metadata["sha256"], path.stat().st_size, base, inherited)


def _read_chain(folder: Path, name: str) -> tuple[Arrays, Metadata, list[Link]]:
    own, metadata = read_arrays(folder / name)
    exported = {key: metadata[key] for key in ("separatrix", "sha256")}
    files, wanted = {name: own}, set(json.loads(metadata.get("extends", "[]")))
    while wanted:
        name = metadata["base"] + _SUFFIX
        if name in files or not is_id(metadata["base"]):
            raise InvalidInput("its base is not an earlier file")
        files[name], metadata = read_arrays(folder / name, wanted)
        wanted &= set(json.loads(metadata.get("extends", "[]")))
    chain, parts = [], dict[str, list[Array]]()
    for name, own in reversed(files.items()):
        chain.append(Link(name, {key: array.nbytes for key, array in own.items()}))
        for key, array in own.items():
            parts.setdefault(key, []).append(array)
    joined = {key: np.concatenate(each) if each[1:] else each[0] for key, each in parts.items()}
    return joined, exported, chain


@contextmanager
def _as_damage(record: ModelVersion) -> Iterator[None]:
    try:
        with reading():
            yield
    except (InvalidInput, OSError) as error:
        raise Damaged(
            f"the file of {record.name}:{record.version} is missing or damaged. "
            "Restore it from a backup, or use another version",
            "MODEL_DAMAGED",
        ) from error


def load_model(
    folder: Path, version: StoredVersion, find: FindEncoder | None = None
) -> StoredModel:
    """Read and check a stored version. By default its encoders are those of the same store."""
    find = find or StoredEncoders(DataDirectory(folder.parent).encoders)
    with _as_damage(version.record):
        arrays, metadata, chain = _read_chain(folder, version.file.name)
        if metadata["sha256"] != version.file.checksum:
            raise InvalidInput("it is another version's")
        return StoredModel(unpack(arrays, metadata, find)[0], arrays, metadata, chain)


def open_export(directory: DataDirectory, version: StoredVersion) -> BinaryIO:
    """A version as one file that needs no other. It is checked, so that damage shows now."""
    record, file = version
    if file.base or record.encoders:
        stored = load_model(directory.models, version)
        with TemporaryDirectory(dir=directory.scratch) as folder:
            contents = carrying(stored.predictor, stored.arrays, stored.metadata)
            write_arrays(path := Path(folder, file.name), *contents)
            return path.open("rb")
    # Its own file will do, even on a full disk. It is opened before the check, since a deletion
    # may trim it at any moment.
    with _as_damage(record), (directory.models / file.name).open("rb") as opened:
        load_model(directory.models, version)
        return os.fdopen(os.dup(opened.fileno()), "rb")


def write_trimmed(source: Path, keep: Collection[str], target: Path) -> None:
    """Copy only some of a file's arrays, and flush the copy to disk."""
    with reading():
        arrays, metadata = read_arrays(source, keep)
    metadata.pop("sha256", None)
    write_arrays(target, arrays, metadata)
    sync(target)
