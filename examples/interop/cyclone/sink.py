"""sink.py DOMAIN NAME

A balanced sink: it joins, reads the partition that it is given, and pulls what it missed.
"""

import signal
import sys
import threading
import time
from typing import Any

from cyclonedds.domain import DomainParticipant
from cyclonedds.topic import Topic
from cyclonedds.util import duration
from wire import (
    Assign,
    Delivery,
    Join,
    Leave,
    Position,
    Pull,
    Pulled,
    partition_reader,
    reader,
    show,
    take,
    writer,
)

domain, name = DomainParticipant(int(sys.argv[1])), sys.argv[2]
topic = Topic(domain, "revenge/sinks/news", Delivery)
assigns = reader(domain, "revenge/sinks/assign", Assign)
answers = reader(domain, "revenge/sinks/pulled", Pulled)
joins = writer(domain, "revenge/sinks/join", Join)
pulls = writer(domain, "revenge/sinks/pull", Pull)
leaves = writer(domain, "revenge/sinks/leave", Leave)

cursor: dict[int, int] = {}  # The last index read of each journal.
replica, joined_at = 0, 0.0
live: Any = None
stop = threading.Event()
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda *_: stop.set())


def is_unread(place: Position) -> bool:
    return bool(place.index > cursor.get(place.journal, 0))


def pull() -> None:
    pulls.write(Pull(name, replica, [Position(*entry) for entry in cursor.items()]))


while not stop.wait(0.02):
    if time.monotonic() - joined_at >= 1:
        joined_at = time.monotonic()
        joins.write(Join(name, replica))

    # Anything but the next item of a journal is left to a pull.
    for delivery in take(live) if live else []:
        if delivery.place.index == cursor.get(delivery.place.journal, 0) + 1:
            cursor[delivery.place.journal] = delivery.place.index
            show(delivery.item, delivery.replica)

    for answer in (answer for answer in take(answers) if answer.sink == name):
        for delivery in answer.deliveries:
            if is_unread(delivery.place):
                show(delivery.item, delivery.replica)
        moved = {place.journal: place.index for place in answer.cursor if is_unread(place)}
        cursor.update(moved)
        if moved and answer.lost:
            print(f"gap: {answer.lost} items have passed retention", file=sys.stderr)
        if moved and answer.more:
            pull()

    for assign in (assign for assign in take(assigns) if assign.sink == name):
        if replica == 0:
            cursor = {head.journal: head.index for head in assign.heads}
        if assign.replica != replica:
            replica, live = assign.replica, partition_reader(domain, topic, assign.partition)
            print(f"assigned to {assign.partition}", file=sys.stderr)
        if any(is_unread(head) for head in assign.heads):
            pull()

leaves.write(Leave(name))
leaves.wait_for_acks(duration(seconds=1))
