#!/usr/bin/env python3
"""Measures the figures of docs/performance.md, and prints them as Markdown tables."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import comparison
import feeds
import gateway
import growth
import network
import stories
from measuring import JETSTREAM, ROOT, Results, machine_ticks
from plot import plot
from protection import protection

ISOLATED = "REVENGE_BENCH_ISOLATED"
PARTS = {
    "comparison": comparison.compare,
    "features": comparison.features,
    "stock": comparison.stock_host,
    "disk": stories.disk,
    "link": stories.thin_link,
    "large": network.large_items,
    "accounts": gateway.accounts,
    "search": gateway.search,
    "protection": protection,
    "pipes": growth.pipes,
    "store": growth.store,
    "drop": feeds.drop_folder,
    "feeds": feeds.feeds,
    "batching": network.batching,
    "multicast": network.multicast,
    "subscriptions": network.subscriptions,
    "participants": network.participants,
}


def build() -> None:
    for package, targets in ((ROOT, "--bins"), (JETSTREAM, "--examples")):
        command = ["cargo", "build", "--release", "--locked", "--all-features", targets]
        subprocess.run(command, cwd=package, check=True)


def isolate() -> None:
    """Starts over in a network that leads nowhere, and so counts only our own traffic."""
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    command = ["unshare", *as_root, "--net", sys.executable, *sys.argv]
    os.execvpe("unshare", command, {**os.environ, ISOLATED: "1"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=5, help="runs behind each median")
    parser.add_argument("--out", type=Path, default=ROOT / "target/bench", help="for the results")
    parser.add_argument("--no-build", action="store_true", help="use the binaries as they are")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    if arguments.rounds < 1:
        parser.error("--rounds is at least 1")
    os.environ["PATH"] += ":/usr/sbin"
    for tool in ("nats-server", "ip", "unshare", "nsenter"):
        if not shutil.which(tool):
            sys.exit(f"{tool} is missing; install the newest nats-server, iproute2 and util-linux")
    if ISOLATED not in os.environ:
        if not arguments.no_build:
            build()
        isolate()
    network.ip("link set lo up")

    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.parts or PARTS:
        results = Results(arguments.rounds)
        started, (stolen_before, all_before) = time.monotonic(), machine_ticks()
        PARTS[name](results)
        stolen, ticks = machine_ticks()
        steal = (stolen - stolen_before) / (ticks - all_before)
        took = f"{time.monotonic() - started:.0f} s, with {steal:.1%} of the CPU stolen"
        print(f"## {name}: {took}\n\n{results.markdown()}\n", flush=True)
        (arguments.out / f"{name}.json").write_text(json.dumps(results.runs, indent=1))
        if name == "comparison":
            (arguments.out / "performance.svg").write_text(plot(results))


if __name__ == "__main__":
    main()
