"""Paged lists. A token is the key of the last item, so a page costs the same at any depth."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any, Generic, NamedTuple, TypeVar

from google.protobuf.message import Message
from sqlalchemy import Column, Connection, Select, Text

from separatrix.v1.model_pb2 import ModelVersion, Selection
from separatrix_server.errors import InvalidInput, quoted
from separatrix_server.storage.references import check_name

M = TypeVar("M", bound=Message)

_PAGE_BYTES = 3 * 2**20  # under the 4 MiB that a stock client accepts
_LARGE_IN_AN_EVALUATION = (
    *("classes", "per_class", "confusion", "roc", "precision_recall", "reliability", "notes"),
)


class PageRequest(NamedTuple):
    requested: int = 0
    token: str = ""
    selection: Selection | None = None

    @property
    def size(self) -> int:
        if self.requested < 0:
            raise InvalidInput(f"page_size may not be negative, and is {self.requested}")
        return min(self.requested or 100, 1000)


class Page(NamedTuple, Generic[M]):
    items: list[M]
    next_token: str
    total: int = 0  # of a selection


def abridged(message: M) -> M:
    """The same message, less what is large in the version that it is or holds."""
    if isinstance(message, ModelVersion):
        for name in ("classes", "columns", "notes"):
            message.ClearField(name)
        del message.leaderboard[1:]
        if message.HasField("validation"):
            for name in _LARGE_IN_AN_EVALUATION:
                message.validation.ClearField(name)
    else:
        for _, value in message.ListFields():
            if isinstance(value, ModelVersion):
                abridged(value)
    return message


def fitting(items: list[M]) -> list[M]:
    """As many of the first as one reply can hold."""
    sizes = accumulate(item.ByteSize() for item in items)
    return items[: max(1, sum(size <= _PAGE_BYTES for size in sizes))]


def _drop_largest_field(message: Message) -> None:
    def size(field: Any, value: Any) -> int:
        return type(message)(**{field.name: value}).ByteSize()

    field, value = max(message.ListFields(), key=lambda pair: size(*pair))
    if isinstance(value, Message):
        _drop_largest_field(value)
    else:
        message.ClearField(field.name)


def _key_in(token: str, column: Column[Any]) -> str | int:
    if isinstance(column.type, Text):
        return check_name(token, "page_token")
    if not (token.isascii() and token.isdigit() and len(token) <= 18):
        raise InvalidInput(f"page_token {quoted(token)} is not from this list")
    return int(token)


def page_by_key(
    sql: Connection,
    query: Select[*tuple[Any, ...]],
    key: Column[Any],
    build: Callable[[Any], M],
    page: PageRequest,
    descending: bool = False,
) -> Page[M]:
    """The messages of the rows that follow the token, in the order of a name or a number."""
    if page.token:
        last = _key_in(page.token, key)
        query = query.where(key < last if descending else key > last)
    # One more row shows whether there is a next page.
    rows = sql.execute(query.order_by(key.desc() if descending else key).limit(page.size + 1)).all()
    items: list[M] = []
    total, token = 0, ""
    for row in rows:
        item = build(row)
        while item.ByteSize() > _PAGE_BYTES:  # one entry must not keep everyone from the list
            _drop_largest_field(item)
        total += item.ByteSize()
        if items and (len(items) == page.size or total > _PAGE_BYTES):
            return Page(items, token)
        items.append(item)
        token = str(getattr(row, key.name))
    return Page(items, "")
