"""What real stories take on disk and on a link."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from measuring import REVENGE, Results, await_told, revenge, running, wire
from network import ip, lan

Story = dict[str, Any]
COPIES = 20


def real_stories() -> list[Story]:
    """Those of the feeds in REVENGE_SAMPLES, as the wire reads them."""
    feeds = sorted(Path(os.environ.get("REVENGE_SAMPLES", "")).glob("feeds/*"))
    if not feeds:
        sys.exit("this part needs REVENGE_SAMPLES, with real feeds in its folder `feeds`")
    with wire(1):
        revenge("pub", *map(str, feeds))
        return [
            json.loads(line)
            for line in revenge("sub", "--json", "--all", "--idle=200ms").splitlines()
        ]


def text_bytes(value: object) -> int:
    if isinstance(value, dict):
        return text_bytes(list(value.values()))
    if isinstance(value, list):
        return sum(map(text_bytes, value))
    return len(value.encode()) if isinstance(value, str) else 0


def copies() -> tuple[str, int]:
    """Lines to publish, and the size of their text. A copy is further from the next than compression looks."""
    left_out = ("version", "status", "priority", "published", "updated", "content_type")
    stories = [
        {name: value for name, value in story.items() if name not in left_out}
        for story in real_stories()
    ]
    stories = [
        {**story, "id": f"{story['id']}#{copy}"} for copy in range(COPIES) for story in stories
    ]
    return "".join(json.dumps(story) + "\n" for story in stories), text_bytes(stories)


def disk(results: Results) -> None:
    lines, size = copies()
    results.row("Real stories", "Text, bytes each", "Store, times their text")
    for name, flags in (("In batches", []), ("Each alone", ["--batch-size=0"])):
        with wire(1) as (folder, [process]):
            revenge("pub", *flags, text=lines)
            process.send_signal(signal.SIGTERM)
            process.wait(timeout=60)
            results.row(
                name, size / lines.count("\n"), (folder / "1/store.db").stat().st_size / size
            )


def thin_link(results: Results) -> None:
    """The sink is in a namespace of its own, so its device counts every byte of the link."""
    lines, size = copies()
    count = lines.count("\n")
    results.row("Real stories on a link", "Plain, times their text", "With --compress", "Ratio")
    for name, pace, number in (
        ("Catching up", [], count),
        ("One at a time", ["--rate=100"], count // COPIES),
    ):
        part = "".join(lines.splitlines(keepends=True)[:number])
        sizes = [
            link_bytes(part, pace, flags) / (size * number / count)
            for flags in ([], ["--compress"])
        ]
        results.row(name, *sizes, sizes[1] / sizes[0])


def link_bytes(lines: str, pace: list[str], flags: list[str]) -> int:
    with wire(1) as (folder, _), lan(1) as [host]:
        ip("address add 10.78.0.200/24 dev bridge")
        revenge("keys", "init", str(folder))
        own = revenge(
            "keys", "link", str(folder), "relay", "--role=relay", "--host=10.78.0.200"
        ).strip()
        reader = revenge("keys", "link", str(folder), "reader", "--role=subscribe").strip()
        with running(
            [REVENGE, "relay", "--listen=10.78.0.200:4433", f"--credential={own}"]
        ) as relay:
            await_told(relay, "listening for links")
            if not pace:
                revenge("pub", text=lines)
            link = ["--connect=10.78.0.200:4433", f"--credential={reader}", *flags]
            with running(
                [*host, REVENGE, "sub", "--all", f"--count={len(lines.splitlines())}", *link]
            ) as sink:
                if pace:
                    await_told(sink, "listening")
                    revenge("pub", *pace, text=lines)
                if sink.wait(timeout=120) != 0:
                    raise RuntimeError("the sink failed")
        counters = subprocess.check_output([*host, "cat", "/proc/self/net/dev"], text=True)
        return int(counters.split("eth0:")[1].split()[0])
