"""Runs the binaries, and keeps what they report."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
JETSTREAM = ROOT / "benches/jetstream"
REVENGE = str(ROOT / "target/release/revenge")
# The caller's own settings would change what is measured, and where.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("REVENGE_")}

Figures = dict[str, float]


@dataclass
class Results:
    """Every run of one part, by name, and the table made of them."""

    rounds: int
    runs: dict[str, list[Figures]] = field(default_factory=dict)
    rows: list[list[str]] = field(default_factory=list)

    def add(self, name: str, figures: Figures) -> None:
        print(f"{name}: {figures}", file=sys.stderr)
        self.runs.setdefault(name, []).append(figures)

    def values(self, name: str, figure: str) -> list[float]:
        return [run[figure] for run in self.runs[name]]

    def median(self, name: str, figure: str) -> float:
        return statistics.median(self.values(name, figure))

    def spread(self, name: str, figure: str) -> str:
        """The median, with the lowest and the highest."""
        values = self.values(name, figure)
        extremes = f" ({show(min(values))} to {show(max(values))})" if len(values) > 1 else ""
        return show(self.median(name, figure)) + extremes

    def row(self, *cells: str | float) -> None:
        self.rows.append([cell if isinstance(cell, str) else show(cell) for cell in cells])

    def markdown(self) -> str:
        head, *body = self.rows
        return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *body])


def show(value: float) -> str:
    """Three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def machine_ticks() -> tuple[int, int]:
    """The CPU time that the host took from this machine, and all of it."""
    states = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
    return states[7], sum(states)


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder on the project's disk: /tmp may be memory, where a sync costs nothing."""
    with tempfile.TemporaryDirectory(prefix="bench-", dir=ROOT / "target") as folder:
        yield Path(folder)
    # What one run left unwritten must not slow the next.
    os.sync()


def report(command: Sequence[str], scenario: str) -> Figures:
    done = subprocess.run(command, stdout=subprocess.PIPE, env=ENVIRONMENT, check=True)
    figures: Figures = json.loads(done.stdout)[scenario]
    return figures


def bench(scenario: str, *flags: str, host: Sequence[str] = ()) -> Figures:
    with scratch() as folder:
        data = [] if "--running" in flags else [f"--data={folder}"]
        return report([*host, REVENGE, "bench", scenario, "--json", *data, *flags], scenario)


def jetstream(scenario: str, mode: str, items: int, sinks: int) -> Figures:
    driver = JETSTREAM / "target/release/examples/jetstream-bench"
    with scratch() as folder:
        return report([str(driver), scenario, mode, str(folder), str(items), str(sinks)], scenario)


@contextmanager
def running(
    command: Sequence[str], output: int = subprocess.DEVNULL
) -> Iterator["subprocess.Popen[str]"]:
    """A process for the length of the block."""
    with subprocess.Popen(
        command, stdout=output, stderr=subprocess.PIPE, text=True, env=ENVIRONMENT
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def await_told(process: "subprocess.Popen[str]", text: str) -> None:
    told = ""
    for line in process.stderr or ():
        if text in line:
            return
        told += line
    sys.exit(f"{process.args!r} ended before it said {text!r}:\n{told}")


def replica(folder: Path, number: int, members: str) -> list[str]:
    return [
        REVENGE,
        "replica",
        f"--id={number}",
        f"--members={members}",
        f"--data={folder}/{number}",
    ]


@contextmanager
def wire(size: int) -> Iterator[tuple[Path, list["subprocess.Popen[str]"]]]:
    """A fresh folder, and replicas in it that have a coordinator."""
    members = ",".join(str(number + 1) for number in range(size))
    with scratch() as folder, ExitStack() as stack:
        commands = [replica(folder, number + 1, members) for number in range(size)]
        processes = [stack.enter_context(running(command)) for command in commands]
        for process in processes:
            await_told(process, "is the coordinator")
        yield folder, processes


def revenge(*arguments: str, text: str | None = None) -> str:
    """Runs a command to its end, and returns its output."""
    command = [REVENGE, *arguments]
    done = subprocess.run(
        command,
        input=text,
        capture_output=True,
        text=True,
        env=ENVIRONMENT,
        timeout=1800,
        check=False,
    )
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return done.stdout


def memory_mb(pid: int, kind: str = "VmRSS") -> float:
    _, rest = Path(f"/proc/{pid}/status").read_text().split(f"{kind}:")
    return int(rest.split()[0]) * 1024 / 1e6


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def percentile(values: Sequence[float], percent: int) -> float:
    return sorted(values)[(len(values) - 1) * percent // 100]
