//! What processes cost, as Linux reports it. Elsewhere these figures are left out.

use std::fs::read_to_string;
use std::time::Instant;

use super::{Figures, figure};

/// The unit of CPU time in `/proc`, on every Linux.
const TICKS_PER_SECOND: f64 = 100.0;

/// Measures the servers, this process and the machine from its start on.
pub(crate) struct Meter {
    servers: Vec<u32>,
    started: Instant,
    before: Option<Ticks>,
}

struct Ticks {
    servers: Vec<f64>,
    client: f64,
    /// What the host of a virtual machine gave to others.
    stolen: f64,
    machine: f64,
}

impl Meter {
    pub(crate) fn start(servers: Vec<u32>) -> Self {
        Self {
            before: Ticks::read(&servers),
            started: Instant::now(),
            servers,
        }
    }

    /// The figures of a server are those of the one that uses most.
    pub(crate) fn read(&self) -> Figures {
        let (Some(before), Some(after)) = (&self.before, Ticks::read(&self.servers)) else {
            return Figures::new();
        };
        let percent =
            |ticks: f64| 100.0 * ticks / TICKS_PER_SECOND / self.started.elapsed().as_secs_f64();
        let used = after
            .servers
            .iter()
            .zip(&before.servers)
            .map(|(a, b)| a - b);
        let memory = |field| {
            let sizes = self.servers.iter().filter_map(|&pid| megabytes(pid, field));
            sizes.reduce(f64::max)
        };
        let stolen = (after.stolen - before.stolen) / (after.machine - before.machine).max(1.0);
        [
            ("replica_cpu_percent", used.reduce(f64::max).map(percent)),
            ("replica_memory_mb", memory("VmRSS:")),
            ("replica_peak_memory_mb", memory("VmHWM:")),
            (
                "client_cpu_percent",
                Some(percent(after.client - before.client)),
            ),
            (
                "client_peak_memory_mb",
                megabytes(std::process::id(), "VmHWM:"),
            ),
            ("steal_percent", Some(100.0 * stolen)),
        ]
        .into_iter()
        .filter_map(|(name, value)| Some(figure(name, value?)))
        .collect()
    }
}

impl Ticks {
    fn read(servers: &[u32]) -> Option<Self> {
        let stat = read_to_string("/proc/stat").ok()?;
        let states = numbers(stat.lines().next()?, 1, 8)?;
        Some(Self {
            servers: servers
                .iter()
                .map(|&pid| cpu_ticks(pid))
                .collect::<Option<_>>()?,
            client: cpu_ticks(std::process::id())?,
            stolen: *states.get(7)?,
            machine: states.iter().sum(),
        })
    }
}

fn cpu_ticks(pid: u32) -> Option<f64> {
    let stat = read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let (_, after_name) = stat.rsplit_once(')')?;
    let user_and_system = numbers(after_name, 11, 2)?;
    Some(user_and_system.iter().sum())
}

fn megabytes(pid: u32, field: &str) -> Option<f64> {
    let status = read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find(|line| line.starts_with(field))?;
    Some(numbers(line, 1, 1)?.first()? * 1024.0 / 1e6)
}

fn numbers(line: &str, skip: usize, count: usize) -> Option<Vec<f64>> {
    let words = line.split_whitespace().skip(skip).take(count);
    words.map(|word| word.parse().ok()).collect()
}
