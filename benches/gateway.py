"""A gateway: many accounts on streams, and its archive beside SQLite's FTS5."""

import http.client
import json
import random
import re
import resource
import selectors
import socket
import sqlite3
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from measuring import (
    ENVIRONMENT,
    REVENGE,
    Results,
    await_told,
    cpu_seconds,
    memory_mb,
    percentile,
    revenge,
    running,
    wire,
)
from stories import real_stories

PORT = 8080
ACCOUNTS, RATE, SECONDS = 1000, 100, 20
QUERIES = 120


@contextmanager
def gateway(folder: Path, *flags: str) -> Iterator[int]:
    with running(
        [REVENGE, "gateway", f"--http={PORT}", f"--data={folder}/gateway", *flags]
    ) as process:
        await_told(process, "the gateway is at")
        yield process.pid


def listen(token: str) -> socket.socket:
    stream = socket.create_connection(("127.0.0.1", PORT), timeout=60)
    # In HTTP/1.0 the events come without chunks around them.
    stream.sendall(f"GET /api/news HTTP/1.0\r\nAuthorization: Bearer {token}\r\n\r\n".encode())
    return stream


def accounts(results: Results) -> None:
    """Each account reads a topic of its own, and one that it shares with 99 others."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    results.row(
        "Each item is for",
        "Events",
        "p50, ms",
        "p99, ms",
        "Peak memory, MB",
        "CPU, % of a core",
        "Sinks at the replicas",
    )
    with wire(3) as (folder, _), ExitStack() as stack:
        file = str(folder / "accounts.toml")
        tokens = [
            revenge(
                "account", "add", file, f"a{n}", f"--read=own/{n}", f"--read=shared/{n % 10}"
            ).strip()
            for n in range(ACCOUNTS)
        ]
        pid = stack.enter_context(gateway(folder, f"--accounts={file}"))
        streams = selectors.DefaultSelector()
        for stream in [stack.enter_context(listen(token)) for token in tokens]:
            while b"listening" not in stream.recv(4096):
                pass
            streams.register(stream, selectors.EVENT_READ, bytearray())
        # Their own sinks' leases run out.
        time.sleep(5)
        for kind, topics in (("own", ACCOUNTS), ("shared", 10)):
            started, cpu = time.monotonic(), cpu_seconds(pid)
            delays = time_events(streams, kind, topics)
            load = 100 * (cpu_seconds(pid) - cpu) / (time.monotonic() - started)
            sinks = sum(
                replica["sinks"] for replica in json.loads(revenge("status", "--json"))["replicas"]
            )
            figures = (
                percentile(delays, 50),
                percentile(delays, 99),
                memory_mb(pid, "VmHWM"),
                load,
                sinks,
            )
            results.row(f"{ACCOUNTS // topics} of {ACCOUNTS:,} accounts", len(delays), *figures)


def time_events(streams: selectors.BaseSelector, kind: str, topics: int) -> list[float]:
    """From when each item was due until each of its events is read, in milliseconds."""
    items, sent, delays = RATE * SECONDS, 0, list[float]()
    with subprocess.Popen(
        [REVENGE, "pub"],
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=ENVIRONMENT,
        bufsize=0,
    ) as source:
        assert source.stdin
        start = time.monotonic() + 2
        while len(delays) < items * ACCOUNTS // topics:
            if time.monotonic() > start + 3 * SECONDS:
                raise RuntimeError(f"only {len(delays)} events came")
            if sent < items and time.monotonic() >= start + sent / RATE:
                item = {
                    "headline": f"n{sent}",
                    "topics": [f"{kind}/{sent % topics}"],
                    "body": "text " * 200,
                }
                source.stdin.write(json.dumps(item).encode() + b"\n")
                sent += 1
            for key, _ in streams.select(
                min(start + sent / RATE - time.monotonic(), 0.1) if sent < items else 0.1
            ):
                assert isinstance(key.fileobj, socket.socket)
                whole, _, key.data[:] = (key.data + key.fileobj.recv(1 << 16)).rpartition(b"\n\n")
                numbers = re.findall(rb'"headline":"n(\d+)"', whole)
                delays += [
                    1e3 * (time.monotonic() - start - int(number) / RATE) for number in numbers
                ]
    return delays


def sentences(rng: random.Random) -> list[str]:
    """Words of real stories at their real frequencies, and one rare name in every other sentence."""
    text = " ".join(
        re.sub("<[^>]*>", " ", story["headline"] + " " + story["body"]) for story in real_stories()
    )
    words = Counter(re.findall(r"\b[a-z]+\b", text.lower()))
    drawn = iter(rng.choices(list(words), list(words.values()), k=200_000 * 20))
    names = iter("".join(rng.choices("bcdfghklmnprstvaeiou", k=8)) for _ in range(200_000))
    return [
        " ".join([*(next(drawn) for _ in range(19)), next(names if number % 2 else drawn)])
        for number in range(200_000)
    ]


def stories(pool: list[str], count: int) -> Iterator[tuple[str, str]]:
    rng = random.Random(2)
    for _ in range(count):
        yield (
            " ".join(rng.choice(pool).split()[:9]),
            ". ".join(rng.choices(pool, k=rng.randint(5, 35))),
        )


def queries(pool: list[str]) -> list[str]:
    """Drawn from the text, so common words come as often as they do there. Both systems read this syntax."""
    rng, shapes = (
        random.Random(3),
        ["{0}", "{19}", "{0} AND {1}", "{0} OR {1}", '"{0} {1}"', "{0} NOT {1}"],
    )
    return [
        shapes[number % len(shapes)].format(*rng.choice(pool).split()) for number in range(QUERIES)
    ]


def get(connection: http.client.HTTPConnection, path: str) -> Any:
    connection.request("GET", path)
    return json.loads(connection.getresponse().read())


def search(results: Results) -> None:
    pool = sentences(random.Random(1))
    results.row(
        "Stories",
        "System",
        "Indexed/s",
        "Disk, MB",
        "Newest: p50, ms",
        "p99",
        "Best: p50, ms",
        "p99",
        "Found after, ms",
        "Own memory, MB",
        "With mapped files",
    )
    for count in (100_000, 1_000_000):
        with wire(1) as (folder, _):
            totals = search_ours(results, folder, pool, count)
            if search_fts5(results, folder, pool, count) != totals:
                raise RuntimeError("the two systems count different matches")


def search_ours(results: Results, folder: Path, pool: list[str], count: int) -> list[int]:
    with subprocess.Popen(
        [REVENGE, "pub", "--timeout=60s"], stdin=subprocess.PIPE, text=True, env=ENVIRONMENT
    ) as source:
        assert source.stdin
        source.stdin.writelines(
            f'{{"headline": "{headline}", "body": "{body}"}}\n'
            for headline, body in stories(pool, count)
        )
    started, own = time.monotonic(), 0.0
    with (
        gateway(folder) as pid,
        closing(http.client.HTTPConnection("127.0.0.1", PORT)) as connection,
    ):
        while get(connection, "/api/archive")["stories"] < count:
            if time.monotonic() - started > 1200:
                raise RuntimeError("the archive does not catch up")
            own = max(own, memory_mb(pid, "RssAnon"))
            time.sleep(0.1)
        rate, figures = count / (time.monotonic() - started), list[float]()
        for order in ("newest", "best"):
            times, totals = [], []
            for query in queries(pool):
                started = time.monotonic()
                totals.append(
                    get(connection, "/api/search?" + urlencode({"q": query, "sort": order}))[
                        "total"
                    ]
                )
                times.append(1e3 * (time.monotonic() - started))
            figures += [percentile(times, 50), percentile(times, 99)]
        found = max(time_to_find(connection, f"fresh{number}") for number in range(10))
        size = sum(file.stat().st_size for file in (folder / "gateway").rglob("*")) / 1e6
        results.row(
            count,
            "revenge",
            rate,
            size,
            *figures,
            found,
            max(own, memory_mb(pid, "RssAnon")),
            memory_mb(pid, "VmHWM"),
        )
    return totals


def time_to_find(connection: http.client.HTTPConnection, word: str) -> float:
    connection.request("POST", "/api/news", json.dumps({"headline": word}))
    connection.getresponse().read()
    acked = time.monotonic()
    while get(connection, f"/api/search?q={word}")["total"] == 0 and time.monotonic() - acked < 60:
        time.sleep(0.01)
    return 1e3 * (time.monotonic() - acked)


def search_fts5(results: Results, folder: Path, pool: list[str], count: int) -> list[int]:
    """It runs in this process, so it is spared HTTP. Like ours, it counts all matches and marks twenty."""
    with closing(sqlite3.connect(folder / "fts5.db")) as database:
        database.executescript(
            "PRAGMA cache_size = -262144; CREATE VIRTUAL TABLE news USING fts5(headline, body)"
        )
        started = time.monotonic()
        with database:
            database.executemany("INSERT INTO news VALUES(?, ?)", stories(pool, count))
        rate, figures = count / (time.monotonic() - started), list[float]()
        for order in ("rowid DESC", "rank"):
            times, totals = [], []
            page = f"SELECT headline, body, snippet(news, 1, '[', ']', '…', 40) FROM news(?) ORDER BY {order} LIMIT 20"
            for query in queries(pool):
                started = time.monotonic()
                totals.append(
                    database.execute("SELECT count(*) FROM news(?)", [query]).fetchone()[0]
                )
                database.execute(page, [query]).fetchall()
                times.append(1e3 * (time.monotonic() - started))
            figures += [percentile(times, 50), percentile(times, 99)]
    results.row(
        count,
        f"FTS5 {sqlite3.sqlite_version}",
        rate,
        (folder / "fts5.db").stat().st_size / 1e6,
        *figures,
        "",
        "",
        "",
    )
    return totals
