"""subscribe.py DOMAIN [best-effort | partition NAME]

Prints live news. In a partition, each line ends with the replica that sent it.
"""

import sys
import time

from cyclonedds.domain import DomainParticipant
from cyclonedds.topic import Topic
from wire import Delivery, News, matched, partition_reader, reader, show, take

domain = DomainParticipant(int(sys.argv[1]))
in_partition = sys.argv[2:3] == ["partition"]
if in_partition:
    news = partition_reader(domain, Topic(domain, "revenge/sinks/news", Delivery), sys.argv[3])
else:
    news = reader(domain, "revenge/news/out", News, reliable="best-effort" not in sys.argv)

writers = None
while True:
    if matched(news) != writers:
        writers = matched(news)
        print(f"matched writers: {writers}", file=sys.stderr)
    for sample in take(news):
        if in_partition:
            show(sample.item, sample.replica)
        else:
            show(sample)
    time.sleep(0.02)
