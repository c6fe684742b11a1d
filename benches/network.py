"""How traffic and discovery grow with the number of sinks."""

import base64
import random
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from measuring import REVENGE, Results, await_told, bench, replica, running, scratch

ON_LAN = "--interface=eth0"


def ip(commands: str, host: Sequence[str] = ()) -> None:
    subprocess.run([*host, "ip", "-batch", "-"], input=commands, text=True, check=True)


def received(device: str) -> int:
    _, counters = Path("/proc/net/dev").read_text().split(f"{device}:")
    return int(counters.split()[0])


def hardware_address(host: int) -> str:
    return f"02:00:00:00:00:{host:02x}"


@contextmanager
def lan(size: int) -> Iterator[list[list[str]]]:
    """Network namespaces on one bridge. Each is given as the start of a command that runs there.

    What host N sends is what the bridge's `portN` receives.
    """
    with ExitStack() as stack:
        ip("link add bridge type bridge mcast_snooping 0\nlink set bridge up")
        stack.callback(ip, "link delete bridge")
        hosts = []
        for number in range(size):
            script = "echo ready >&2; exec sleep 3600"
            holder = stack.enter_context(running(["unshare", "--net", "sh", "-c", script]))
            await_told(holder, "ready")
            hosts.append(["nsenter", f"--net=/proc/{holder.pid}/ns/net"])
            ip(f"""link add port{number} type veth peer name eth0 netns {holder.pid}
                link set port{number} master bridge up""")
            stack.callback(ip, f"link delete port{number}")
            ip(
                f"""link set lo up
                address add 10.78.0.{number + 1}/24 dev eth0
                link set eth0 address {hardware_address(number)} up
                route add 224.0.0.0/4 dev eth0""",
                hosts[-1],
            )
            # Linux learns at most 1,024 neighbours in all namespaces together, too few for 33 hosts.
            neighbours = (
                f"neighbour add 10.78.0.{other + 1} lladdr {hardware_address(other)} dev eth0"
                for other in range(size)
            )
            ip("\n".join(neighbours), hosts[-1])
        yield hosts


def multicast(results: Results) -> None:
    items, rate = 5000, 500
    results.row("Sinks", "Bytes from the replicas for each item", "From the sinks", "Seconds")
    for count in (1, 10, 30):
        with lan(4 + count) as hosts, scratch() as folder, ExitStack() as stack:
            commands = [[*hosts[n - 1], *replica(folder, n, "1,2,3"), ON_LAN] for n in (1, 2, 3)]
            for process in [stack.enter_context(running(command)) for command in commands]:
                await_told(process, "is the coordinator")
            sinks = []
            # The source begins with one item more.
            for host in hosts[4:]:
                command = [
                    *host,
                    REVENGE,
                    "sub",
                    ON_LAN,
                    "--word=Benchmark",
                    f"--count={items + 1}",
                ]
                sinks.append(stack.enter_context(running(command)))
                await_told(sinks[-1], "listening")
            # Sinks pull until the live stream has reached them, and the coordinator moves some.
            time.sleep(3)
            before, started = [received(f"port{n}") for n in range(len(hosts))], time.monotonic()
            load = ["--sinks=0", f"--rate={rate}", f"--duration={items // rate}s"]
            try:
                bench("latency", "--running", ON_LAN, *load, host=hosts[3])
            except subprocess.CalledProcessError:
                results.row(count, "failed", "", "")
                return
            for sink in sinks:
                if sink.wait(timeout=60) != 0:
                    raise RuntimeError("a sink failed")
            sent = [(received(f"port{n}") - start) / items for n, start in enumerate(before)]
            figures = {
                "replicas": sum(sent[:3]),
                "sinks": sum(sent[4:]),
                "seconds": time.monotonic() - started,
            }
        results.add(f"{count} sinks", figures)
        results.row(count, *figures.values())


def batching(results: Results) -> None:
    """Loopback's counter has every header, ack, copy and beacon."""
    results.row("100-byte items", "Acked/s", "Bytes each, from the source", "In all")
    for name, items, flags in (("Batched", 500_000, []), ("Alone", 50_000, ["--no-batching"])):
        before = received("lo")
        figures = bench("throughput", "--size=100", "--sinks=0", f"--items={items}", *flags)
        figures["all_bytes_per_item"] = (received("lo") - before) / items
        results.add(name, figures)
        columns = ("acked_per_second", "source_bytes_per_item", "all_bytes_per_item")
        results.row(name, *(figures[column] for column in columns))


def subscriptions(results: Results) -> None:
    results.row(
        "Subscriptions",
        "Joined in, ms",
        "p99 at 100 items/s, ms",
        "Memory, MB",
        "Delivered/s at most",
    )
    for count in (10, 100, 1000):
        flags = [f"--sinks={count}", "--one-participant"]
        paced = bench("latency", *flags, "--rate=100", "--duration=3s")
        flooded = bench("throughput", *flags, f"--items={5_000_000 // max(count, 50)}")
        results.add(f"{count} paced", paced)
        results.add(f"{count} flooded", flooded)
        columns = ("sinks_joined_ms", "delivery_p99_ms", "client_peak_memory_mb")
        results.row(count, *(paced[column] for column in columns), flooded["delivered_per_second"])


def participants(results: Results) -> None:
    """On a LAN every participant discovers every other, which on loopback they do not."""
    results.row("Sinks", "Joined in, ms", "p50, ms", "p99, ms", "Clients' CPU, % of a core")
    for count in (10, 20, 40, 60, 80, 100):
        with lan(1) as (host,):
            try:
                figures = bench(
                    "latency", ON_LAN, f"--sinks={count}", "--rate=100", "--duration=3s", host=host
                )
            except subprocess.CalledProcessError:
                results.row(count, "failed", "", "", "")
                return
        results.add(f"{count} sinks", figures)
        columns = ("sinks_joined_ms", "delivery_p50_ms", "delivery_p99_ms", "client_cpu_percent")
        results.row(count, *(figures[column] for column in columns))
        if figures["delivery_p99_ms"] > 1000:
            return


def large_items(results: Results) -> None:
    """Each source is a process on a host of its own."""
    items, size = 150, 1_040_000
    results.row("Sources of 1 MiB items", "Acked, MB/s")
    for count in (1, 4):
        for _ in range(results.rounds):
            with lan(3 + count) as hosts, scratch() as folder, ExitStack() as stack:
                commands = [
                    [*hosts[n - 1], *replica(folder, n, "1,2,3"), ON_LAN] for n in (1, 2, 3)
                ]
                for process in [stack.enter_context(running(command)) for command in commands]:
                    await_told(process, "is the coordinator")
                body = base64.b64encode(random.Random(1).randbytes(size * 3 // 4)).decode()
                (folder / "items").write_text(
                    f'{{"headline": "Large", "body": "{body}"}}\n' * items
                )
                started = time.monotonic()
                sources = [
                    stack.enter_context(
                        running(
                            [
                                *host,
                                "sh",
                                "-c",
                                f'exec "$0" pub {ON_LAN} --timeout=60s <"$1"',
                                REVENGE,
                                str(folder / "items"),
                            ]
                        )
                    )
                    for host in hosts[3:]
                ]
                if any(source.wait(timeout=300) for source in sources):
                    raise RuntimeError("a source failed")
                results.add(
                    str(count), {"rate": count * items * size / 1e6 / (time.monotonic() - started)}
                )
        results.row(count, results.spread(str(count), "rate"))
