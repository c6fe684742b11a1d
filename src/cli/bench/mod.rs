//! `revenge bench`

mod harness;
mod rig;
mod scenarios;
#[cfg(test)]
mod tests;

use std::fmt::Write;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ValueEnum, value_parser};

use self::harness::text::NUMBER_BYTES;
use self::harness::{Figures, to_json};
use self::rig::Rig;
pub(super) use self::scenarios::Scenario;
use super::common::{Common, period};
use super::failure::{Failure, Outcome};
use super::output::{print, print_json};
use super::stop::Stop;

/// A host has the UDP ports for 120 participants of one domain.
const MAX_PARTICIPANTS: u32 = 100;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// What to measure
    #[arg(value_enum, ignore_case = true, default_values = ["throughput", "latency"])]
    scenarios: Vec<Scenario>,
    /// Load the replicas that run in --domain, whose sinks will get the items. Without this,
    /// each scenario starts replicas of its own, by default in domain 29
    #[arg(long, conflicts_with_all = ["replicas", "data"])]
    running: bool,
    /// How many replicas to start
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..=9))]
    replicas: u32,
    /// Put their stores in this folder for the run; it decides which disk is measured
    /// [default: the temporary folder]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// How many items to publish at full speed
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = value_parser!(u64).range(1..=1_000_000_000))]
    items: u64,
    /// The size of each body
    #[arg(long, value_name = "BYTES", default_value_t = 1024, value_parser = value_parser!(u32).range(NUMBER_BYTES as i64..=1_000_000))]
    size: u32,
    /// Items a second, where the rate is fixed
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..=10_000_000))]
    rate: u32,
    /// How long that rate is kept up
    #[arg(long, value_name = "D", default_value = "5s", value_parser = period)]
    duration: Duration,
    /// How many reliable sinks read, each as a DDS participant of its own
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(..=10_000))]
    sinks: u32,
    /// Put all the sinks on one participant
    #[arg(long)]
    one_participant: bool,
    /// Send each item alone
    #[arg(long)]
    no_batching: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    common: Common,
}

impl Arguments {
    fn check(&self) -> Outcome {
        let asks = |scenario| self.scenarios.contains(&scenario);
        let is_repeated = |one| self.scenarios.iter().filter(|&other| other == one).count() > 1;
        let wrong = if self.sinks > MAX_PARTICIPANTS && !self.one_participant {
            &format!("more than {MAX_PARTICIPANTS} sinks need --one-participant")
        } else if self.running && (asks(Scenario::Failover) || asks(Scenario::Idle)) {
            "failover and idle need replicas of their own; leave out --running"
        } else if asks(Scenario::Failover) && self.replicas < 3 {
            "failover needs --replicas 3 or more, so that a majority is left"
        } else if self.json && self.scenarios.iter().any(is_repeated) {
            "--json has room for each scenario once"
        } else {
            return Ok(());
        };
        Err(Failure::usage(wrong))
    }
}

pub(super) async fn run(arguments: Arguments, stop: Stop) -> Outcome {
    arguments.check()?;
    // Other commands have one network thread. This one stands for many clients, and gets every core.
    let measuring = tokio::task::spawn_blocking(move || {
        tokio::runtime::Runtime::new()?.block_on(measure_all(&arguments, &stop))
    });
    measuring.await?
}

async fn measure_all(arguments: &Arguments, stop: &Stop) -> Outcome {
    let mut report = serde_json::Map::new();
    for &scenario in &arguments.scenarios {
        let name = scenario.to_possible_value().unwrap_or_default();
        let name = name.get_name();
        let mut rig = Rig::new(arguments, name)?;
        let figures = tokio::select! {
            biased;
            () = stop.asked() => Err(Failure::Failed("interrupted".to_owned())),
            figures = scenario.measure(&mut rig) => figures,
        };
        rig.close().await;
        let figures = figures?;
        if !arguments.json {
            print(table(name, &figures).as_bytes())?;
        }
        report.insert(name.to_owned(), to_json(&figures));
    }
    if arguments.json {
        print_json(&report)?;
    }
    Ok(())
}

fn table(title: &str, figures: &Figures) -> String {
    let mut table = format!("{title}\n");
    for (name, value) in figures {
        writeln!(table, "  {:36}{value:>12}", name.replace('_', " ")).ok();
    }
    table
}
