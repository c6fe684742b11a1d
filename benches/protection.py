"""What signing and DDS Security cost."""

import json
import random
import resource
import subprocess
import time
from pathlib import Path

from measuring import ENVIRONMENT, REVENGE, Results, await_told, replica, running, scratch

LOADS = {"100,000, batched": (100_000, []), "5,000, each alone": (5_000, ["--batch-size=0"])}


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def quietly(*arguments: str) -> None:
    subprocess.run([REVENGE, *arguments], capture_output=True, env=ENVIRONMENT, check=True)


def write_items(file: Path, count: int) -> None:
    text = random.Random(1)
    with file.open("w") as lines:
        for _ in range(count):
            print(json.dumps({"headline": "News", "body": text.randbytes(512).hex()}), file=lines)


def protection(results: Results) -> None:
    """`pub FILE` to a lone replica, from its start to its end."""
    with scratch() as folder:
        keys, items = folder / "keys", folder / "items"
        quietly("keys", "init", str(keys))
        quietly("keys", "source", str(keys), "desk")
        quietly("keys", "participant", str(keys), "host", "--domain=0")
        secure = [f"--security={keys}/host.participant"]
        modes: dict[str, tuple[list[str], list[str]]] = {
            "Plain": ([], []),
            "Signed": ([f"--sources={keys}/sources.ini"], [f"--key={keys}/desk.source-key"]),
            "DDS Security": (secure, secure),
        }
        results.row("Items of 1 KiB", "Mode", "Items/s", "CPU for each item, µs")
        for load, (count, flags) in LOADS.items():
            write_items(items, count)
            for mode, (of_replica, of_source) in modes.items():
                name = f"{load}, {mode}"
                for _ in range(results.rounds):
                    before = children_seconds()
                    with scratch() as data, running(replica(data, 1, "1") + of_replica) as process:
                        await_told(process, "is serving")
                        started = time.monotonic()
                        quietly("pub", str(items), *flags, *of_source)
                        rate = count / (time.monotonic() - started)
                    cost = 1e6 * (children_seconds() - before) / count
                    results.add(name, {"rate": rate, "cost": cost})
                results.row(load, mode, results.median(name, "rate"), results.median(name, "cost"))
