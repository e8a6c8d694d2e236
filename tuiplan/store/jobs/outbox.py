"""What is still to be asked of the scheduler."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from tuiplan.model.requests.ordinary_jobs import Resubmission
from tuiplan.store.db.database import Store


class Message(NamedTuple):
    id: int
    job: int
    again: Resubmission | None  # submit it again, rather than cancel it


def post(store: Store, job: int, again: Resubmission | None = None) -> None:
    store.insert("outbox", job=job, changes=again and msgspec.json.encode(again).decode())


def posted(store: Store) -> list[Message]:
    return [
        Message(number, job, again and msgspec.json.decode(again, type=Resubmission))
        for number, job, again in store.rows("SELECT id, job, changes FROM outbox ORDER BY id")
    ]


def sent(store: Store, messages: Iterable[Message]) -> None:
    with store.transaction(notable=False):
        store.change_each(
            "DELETE FROM outbox WHERE id = ?", ((message.id,) for message in messages)
        )
