"""What a larger store costs, and what pipes cost beside the library."""

import json
import subprocess
import time
from pathlib import Path

from measuring import (
    ENVIRONMENT,
    REVENGE,
    Results,
    await_told,
    bench,
    memory_mb,
    replica,
    revenge,
    running,
    scratch,
    wire,
)

PIPED_ITEMS = 300_000


def seconds(*arguments: str) -> float:
    started = time.monotonic()
    with running([REVENGE, *arguments]) as process:
        _, told = process.communicate(timeout=120)
        if process.returncode != 0:
            raise RuntimeError(told)
    return time.monotonic() - started


def store(results: Results) -> None:
    """A lone replica, restarted after kill -9. Ten million items of 1 KiB would pass retention."""
    results.row(
        "Items",
        "Store, MB",
        "Start-up, ms",
        "Memory, MB",
        "--last 100, ms",
        "--since, ms",
        "A rare topic, ms",
    )
    with scratch() as folder:
        held = 0
        for items in (1_000_000, 10_000_000):
            name, fill = f"{items:,}", ["throughput", "--running", "--size=100", "--sinks=0"]
            with running(replica(folder, 1, "1")) as process:
                await_told(process, "is serving")
                revenge("pub", "--id=rare", "--headline=Rare", "--topic=rare")
                bench(*fill, f"--items={items - held - 100}")
                cut = time.monotonic()
                bench(*fill, "--items=100")
            held = items
            for _ in range(results.rounds):
                started = time.monotonic()
                with running(replica(folder, 1, "1")) as process:
                    await_told(process, "is serving")
                    figures = {"start_ms": 1e3 * (time.monotonic() - started)}
                    figures["memory_mb"] = memory_mb(process.pid)
                    figures["last_ms"] = 1e3 * seconds("sub", "--last=100", "--count=100")
                    since = f"--since={1e3 * (time.monotonic() - cut):.0f}ms"
                    figures["since_ms"] = 1e3 * seconds("sub", since, "--count=100")
                    figures["rare_ms"] = 1e3 * seconds("sub", "rare", "--last=1", "--count=1")
                results.add(name, figures)
            size = sum(file.stat().st_size for file in (folder / "1").iterdir())
            results.row(name, size / 1e6, *(results.median(name, figure) for figure in figures))


def write_lines(file: Path) -> None:
    """The library's own items, as the lines that a user would write."""
    with wire(3):
        bench("throughput", "--running", "--sinks=0", f"--items={PIPED_ITEMS}")
        command = [REVENGE, "sub", "--json", f"--last={PIPED_ITEMS}", f"--count={PIPED_ITEMS}"]
        with running(command, subprocess.PIPE) as sink, file.open("w") as lines:
            for item in map(json.loads, sink.stdout or ()):
                print(
                    json.dumps({key: item[key] for key in ("headline", "body", "topics")}),
                    file=lines,
                )


def piped_rate(pipeline: str) -> float:
    """It counts from the start of the processes, discovery included."""
    started = time.monotonic()
    command = ["bash", "-o", "pipefail", "-c", pipeline, REVENGE]
    done = subprocess.run(
        command, capture_output=True, text=True, env=ENVIRONMENT, timeout=120, check=False
    )
    if done.returncode != 0 or done.stdout.split() != [str(PIPED_ITEMS)]:
        raise RuntimeError(f"{pipeline} printed {done.stdout} {done.stderr}")
    return PIPED_ITEMS / (time.monotonic() - started)


def pipes(results: Results) -> None:
    read = f'"$0" sub --json --all --count={PIPED_ITEMS} | wc -l'
    with scratch() as folder:
        write_lines(folder / "lines")
        for _ in range(results.rounds):
            results.add("library", bench("throughput", f"--items={PIPED_ITEMS}"))
            with wire(3):
                live = piped_rate(f'{read} & cat "{folder}/lines" | "$0" pub && wait $!')
                figures = {"delivered_per_second": live, "replayed_per_second": piped_rate(read)}
            results.add("pipes", figures)
    results.row("Items/s", "Library", "Pipes", "Ratio")
    for title, figure in zip(("Published and delivered", "Replayed"), figures, strict=True):
        ratio = results.median("pipes", figure) / results.median("library", figure)
        results.row(
            title, results.spread("library", figure), results.spread("pipes", figure), ratio
        )
