"""What `pub` takes in: a drop folder of 10,000 files, and a list of 1,000 feeds."""

import os
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from measuring import REVENGE, Figures, Results, running, scratch, wire

FILES = 10_000
FEEDS = 1_000
HOSTS = 50
ENTRIES = 50
POLLS = 3
TEXT = "The harbour board met on Monday, and put off its decision once more. " * 28


def await_true(test: Callable[[], bool], process: "subprocess.Popen[str]") -> None:
    deadline = time.monotonic() + 600
    while not test():
        if process.poll() is not None or time.monotonic() > deadline:
            process.kill()
            raise RuntimeError(f"{process.args!r} did not finish: {process.communicate()[1]}")
        time.sleep(0.05)


def acks(file: Path, expected: int) -> None:
    lines = file.read_text().splitlines()
    if len(lines) != expected or not all('"duplicate":false' in line for line in lines):
        raise RuntimeError(f"expected {expected} new items, and got {len(lines)} acks")


def nitf(number: int) -> str:
    return (
        f'<nitf><head><docdata><doc-id id-string="urn:example:{number}"/>'
        '<date.issue norm="20260131T090000Z"/></docdata></head>'
        f"<body><body.head><hedline><hl1>Story {number}</hl1></hedline></body.head>"
        f"<body.content>{f'<p>{TEXT}</p>' * 2}</body.content></body></nitf>"
    )


def drop_folder(results: Results) -> None:
    """From the start of `pub` until the last file is moved, the second of quiet included."""
    for _ in range(results.rounds):
        with wire(3), scratch() as folder, (folder / "acks").open("w") as printed:
            watched = folder / "in"
            watched.mkdir()
            for number in range(FILES):
                (watched / f"{number:05}.xml").write_text(nitf(number))
            last = watched / f"done/{FILES - 1:05}.xml"
            started = time.monotonic()
            with running([REVENGE, "pub", "--json", f"--watch={watched}"], printed.fileno()) as pub:
                await_true(last.exists, pub)
                seconds = time.monotonic() - started
                results.add("drop", {"rate": FILES / seconds, "peak_mb": peak_mb(pub.pid)})
                pub.terminate()
                pub.wait()
            acks(folder / "acks", FILES)
            if len(os.listdir(watched / "done")) != FILES:
                raise RuntimeError("not every file is done")
    results.row("Files", "Files/s", "Target", "Peak memory, MB")
    results.row(FILES, results.spread("drop", "rate"), 1000, results.spread("drop", "peak_mb"))


def peak_mb(pid: int) -> float:
    _, rest = Path(f"/proc/{pid}/status").read_text().split("VmHWM:")
    return int(rest.split()[0]) * 1024 / 1e6


class Sites(ThreadingHTTPServer):
    """Every feed has one new entry at each of its first polls, and is then unchanged."""

    request_queue_size = 1024

    def __init__(self, host: str) -> None:
        super().__init__((host, 0), Feed)
        self.lock = threading.Lock()
        self.polls: Counter[str] = Counter()
        self.open = self.most_open = 0


class Feed(BaseHTTPRequestHandler):
    server: Sites

    def do_GET(self) -> None:
        with self.server.lock:
            self.server.polls[self.path] += 1
            self.server.open += 1
            self.server.most_open = max(self.server.most_open, self.server.open)
            poll = min(self.server.polls[self.path], POLLS)
        time.sleep(0.05)
        with self.server.lock:
            self.server.open -= 1
        is_known = self.headers["If-None-Match"] == f'"{poll}"'
        entries = (
            f"<item><guid>urn:example:{self.path}:{number}</guid><title>Story {number}</title>"
            f"<description>{TEXT}</description></item>"
            for number in range(poll, poll + ENTRIES)
        )
        body = "" if is_known else f"<rss><channel>{''.join(entries)}</channel></rss>"
        self.send_response(304 if is_known else 200)
        self.send_header("ETag", f'"{poll}"')
        self.send_header("Content-Length", str(len(body)))
        # `pub` is killed in the midst of its polls.
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def serving() -> Iterator[list[Sites]]:
    hosts = [Sites(f"127.0.1.{number + 1}") for number in range(HOSTS)]
    for host in hosts:
        threading.Thread(target=host.serve_forever, args=(0.1,), daemon=True).start()
    try:
        yield hosts
    finally:
        for host in hosts:
            host.shutdown()
            host.server_close()


def follow(hosts: list[Sites], folder: Path) -> Figures:
    places = (place.socket.getsockname() for place in hosts for _ in range(FEEDS // HOSTS))
    urls = (f"http://{host}:{port}/{n}" for n, (host, port) in enumerate(places))
    outlines = "".join(f'<outline xmlUrl="{url}"/>' for url in urls)
    (folder / "feeds.opml").write_text(f"<opml><body>{outlines}</body></opml>")
    command = [REVENGE, "pub", "--json", "--follow=5s", f"--state={folder}", f"{folder}/feeds.opml"]

    def have_had(polls: int) -> bool:
        counts = [count for host in hosts for count in list(host.polls.values())]
        return len(counts) == FEEDS and min(counts) >= polls

    started = time.monotonic()
    with (folder / "acks").open("w") as printed, running(command, printed.fileno()) as pub:
        await_true(lambda: have_had(1), pub)
        figures = {"first_s": time.monotonic() - started}
        # A feed is polled again only when all that it had is acked.
        await_true(lambda: have_had(POLLS + 1), pub)
        figures["peak_mb"] = peak_mb(pub.pid)
    acks(folder / "acks", FEEDS * (ENTRIES + POLLS - 1))
    return figures | {"per_host": max(host.most_open for host in hosts)}


def feeds(results: Results) -> None:
    """Feeds of 100 KB on 50 hosts, each of which takes 50 ms to answer."""
    for _ in range(results.rounds):
        with wire(3), serving() as hosts, scratch() as folder:
            results.add("feeds", follow(hosts, folder))
    results.row(
        "Feeds", "All asked once, s", "Most requests to a host", "Peak memory, MB", "Target"
    )
    spreads = (results.spread("feeds", name) for name in ("first_s", "per_host", "peak_mb"))
    results.row(FEEDS, *spreads, "under 150")
