"""Revenge beside JetStream, and the figures of features that only revenge has."""

import subprocess
from pathlib import Path
from typing import NamedTuple

from measuring import Results, bench, jetstream, show

# The scenario, its items and its sinks. Fixed rates are 1,000 items a second.
LOADS = {
    "one sink": ("throughput", 200_000, 1),
    "ten sinks": ("throughput", 50_000, 10),
    "latency": ("latency", 4000, 1),
    "failover": ("failover", 2000, 1),
    "idle": ("idle", 10_000, 0),
}


# JetStream's modes, and the loads that each is measured with.
MODES = {
    "JetStream": ("default", list(LOADS)),
    "Synced": ("synced", ["one sink", "latency"]),
    "Fast ingest": ("fast", ["one sink"]),
}
SYSTEMS = ["revenge", *MODES]


class Row(NamedTuple):
    title: str
    load: str
    figure: str
    target: str


ROWS = [
    Row(
        "Acked items/s, one sink reading",
        "one sink",
        "acked_per_second",
        "2 ×, and 1.5 × fast ingest",
    ),
    Row("Items/s delivered to ten sinks", "ten sinks", "delivered_per_second", "3 ×"),
    Row("Items/s replayed", "one sink", "replayed_per_second", "2 ×"),
    Row("Publish to delivery, p50, ms", "latency", "delivery_p50_ms", "under 1 ×"),
    Row("Publish to delivery, p99, ms", "latency", "delivery_p99_ms", "none"),
    Row("Publish to ack, p50, ms", "latency", "ack_p50_ms", "at most 2 ×, and under synced"),
    Row("Publish to ack, p99, ms", "latency", "ack_p99_ms", "none"),
    Row("Pause in acks after kill -9, ms", "failover", "ack_longest_pause_ms", "at most 0.05 ×"),
    Row("Peak memory at full load, MB", "one sink", "replica_peak_memory_mb", "under 200"),
    Row("Idle memory, MB", "idle", "replica_memory_mb", "under 30"),
    Row("Idle CPU, % of a core", "idle", "replica_cpu_percent", "under 1"),
]


def peer_version() -> str:
    return subprocess.check_output(["nats-server", "--version"], text=True).split()[-1].lstrip("v")


def compare(results: Results) -> None:
    for _ in range(results.rounds):
        for load, (scenario, items, sinks) in LOADS.items():
            flags = [f"--items={items}" if scenario == "throughput" else f"--duration={items}ms"]
            if scenario != "idle":
                flags.append(f"--sinks={sinks}")
            results.add(f"revenge, {load}", bench(scenario, *flags))
            for system, (mode, loads) in MODES.items():
                if load in loads:
                    results.add(f"{system}, {load}", jetstream(scenario, mode, items, sinks))
    results.row("", "revenge", f"JetStream {peer_version()}", *SYSTEMS[2:], "Ratio", "Target")
    for row in ROWS:
        names = [f"{system}, {row.load}" for system in SYSTEMS]
        ours, theirs = (results.median(name, row.figure) for name in names[:2])
        spreads = (
            results.spread(name, row.figure) if name in results.runs else "" for name in names
        )
        results.row(row.title, *spreads, show(ours / theirs) if theirs else "", row.target)
    pause = results.spread("revenge, failover", "delivery_longest_pause_ms")
    results.row("Pause in delivery after kill -9, ms", pause, "", "", "", "", "under 1,000")


def stock_host(results: Results) -> None:
    """The limit is the whole machine's, so it is only reported here, and not changed."""
    limit = Path("/proc/sys/net/core/rmem_max").read_text().strip()
    for _ in range(results.rounds):
        results.add("one", bench("throughput", "--items=200000"))
        results.add("ten", bench("throughput", "--items=50000", "--sinks=10"))
    results.row("rmem_max", "Acked items/s", "To ten sinks", "Replayed")
    figures = [("one", "acked"), ("ten", "delivered"), ("one", "replayed")]
    results.row(limit, *(results.spread(name, f"{figure}_per_second") for name, figure in figures))


def features(results: Results) -> None:
    for _ in range(results.rounds):
        results.add("priority", bench("priority", "--rate=200", "--duration=3s"))
        results.add("backlog", bench("backlog", "--items=100000"))
    results.add("filter", bench("filter", "--duration=3s"))
    results.row("", "Measured")
    for title, name, figure in [
        ("Gold's delivery under a flood of basic, p50, ms", "priority", "delivery_p50_ms"),
        ("Gold's delivery, p99, ms", "priority", "delivery_p99_ms"),
        ("Gold's ack, p99, ms", "priority", "ack_p99_ms"),
        ("Basic items/s meanwhile", "priority", "basic_acked_per_second"),
        ("Items before gold, stalled sink", "backlog", "stalled_sink_items_before_gold"),
        ("Items before gold, late sink", "backlog", "late_sink_items_before_gold"),
        ("Time to gold, late sink, ms", "backlog", "late_sink_gold_after_ms"),
        ("Bytes to a sink that filters", "filter", "filtered_at_sink_bytes"),
        ("Bytes with --filter-at-replica", "filter", "filtered_at_replica_bytes"),
        ("Saved, %", "filter", "saved_percent"),
    ]:
        results.row(title, results.spread(name, figure))
