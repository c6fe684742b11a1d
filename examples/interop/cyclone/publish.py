"""publish.py DOMAIN [best-effort]

Publishes each line of standard input, "id<TAB>headline<TAB>body", and prints its ack.
"""

import sys
import threading
import time

from cyclonedds.domain import DomainParticipant
from wire import Ack, News, reader, take, writer

domain = DomainParticipant(int(sys.argv[1]))
acks = reader(domain, "revenge/news/acks", Ack)
out = writer(domain, "revenge/news/in", News, reliable="best-effort" not in sys.argv)
sent = 0


def send() -> None:
    global sent
    for line in sys.stdin:
        story, headline, body = (line.rstrip("\r\n").split("\t", 2) + ["", ""])[:3]
        out.write(News(id=story, headline=headline, body=body, trust=50, source="cyclone"))
        sent += 1


# What is written before a replica is matched reaches no one.
while not (out.get_matched_subscriptions() and acks.get_matched_publications()):
    time.sleep(0.05)
sender = threading.Thread(target=send, daemon=True)
sender.start()

# The topic carries every writer's acks, and may repeat one.
acked: set[int] = set()
replicas = 0
while sender.is_alive() or len(acked) < sent:
    matched = min(len(out.get_matched_subscriptions()), len(acks.get_matched_publications()))
    if matched != replicas:
        replicas = matched
        print(f"matched replicas: {replicas}", file=sys.stderr)
    for ack in take(acks):
        if bytes(ack.writer) == out.guid.bytes and ack.number not in acked:
            acked.add(ack.number)
            print(ack.id, ack.version, ack.outcome.name, ack.reason, sep="\t", flush=True)
    time.sleep(0.02)
