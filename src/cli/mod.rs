//! The `revenge` command. One file a subcommand.

mod account;
mod archive;
mod bench;
mod common;
mod demo;
mod edit;
mod failure;
mod fetch;
mod gateway;
mod get;
mod http;
mod item_flags;
mod keys;
mod links;
mod members;
mod output;
mod parent;
mod progress;
mod publish;
mod qos;
mod relay;
mod reload;
mod replica;
mod search;
mod status;
mod stdout;
mod stop;
mod store;
mod subscribe;
mod trust;
mod unused;
mod values;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use log::{Level, LevelFilter};

use self::failure::{Failure, Outcome};
use self::stop::Stop;
use crate::sys::terminal::printable;

/// A fault-tolerant news wire on DDS/RTPS.
///
/// Start with `revenge demo`. All traffic stays on loopback unless --interface or --peer says otherwise.
#[derive(Parser)]
#[command(name = "revenge", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a whole wire on loopback, kill its coordinator, and count what arrives
    Demo(demo::Arguments),
    #[command(hide = true)]
    DemoMobile(demo::mobile::Arguments),
    /// Store the news of a domain and serve it
    Replica(replica::Arguments),
    /// Publish a headline, or feeds and items from files, URLs or standard input
    Pub(Box<publish::Arguments>),
    /// Print news as it comes, or deliver it
    Sub(Box<subscribe::Arguments>),
    /// Print the latest version of a story
    Get(get::Arguments),
    /// Change a part of a story, and publish that as its next version
    Edit(Box<edit::Arguments>),
    /// Get items that a rate-limited sink dropped
    Fetch(fetch::Arguments),
    /// Copy news between two sites, or listen for links
    Relay(relay::Arguments),
    /// Serve customers over HTTP, with an archive and a desk for editors
    Gateway(gateway::Arguments),
    /// Search a gateway's archive
    Search(search::Arguments),
    /// Add, revoke and list customers' accounts
    #[command(subcommand)]
    Account(account::Command),
    /// Back up a gateway's archive, or rebuild its index
    #[command(subcommand)]
    Archive(archive::Command),
    /// Show the replicas and relays of a domain
    Status(status::Arguments),
    /// List, add and remove the replicas of a domain, while news flows
    Members(members::Arguments),
    /// Work with QoS profiles
    #[command(subcommand)]
    Qos(qos::Command),
    /// Check or back up a replica's store, also while it runs
    #[command(subcommand)]
    Store(store::Command),
    /// Make a site's authority, and issue credentials
    #[command(subcommand)]
    Keys(keys::Command),
    /// Measure throughput and latency, and check that every item arrives once
    Bench(bench::Arguments),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// The whole of the binary. It is no part of the library's interface.
pub fn main() -> ExitCode {
    let mut flags = unused::hide(Arguments::command());
    let matches = flags.get_matches_mut();
    if let Err(failure) = unused::refuse(&flags, &matches) {
        return failure.report();
    }
    let Arguments { command } =
        Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    drop((flags, matches));
    start_logging();
    parent::end_with_parent();
    let workers = match command {
        // It stands for many programs.
        Command::Bench(_) => std::thread::available_parallelism().map_or(1, usize::from),
        _ => 1,
    };
    // The command runs on this thread, where it may block on a pipe. The network runs on the others.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        .enable_all()
        .build();
    let outcome = runtime.map_err(Failure::from).and_then(|runtime| {
        let outcome = runtime.block_on(run(command));
        runtime.shutdown_background();
        outcome
    });
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

async fn run(command: Command) -> Outcome {
    match command {
        Command::Demo(arguments) => demo::run(arguments, Stop::on_signal()?).await,
        Command::DemoMobile(arguments) => demo::mobile::run(arguments).await,
        Command::Replica(arguments) => replica::run(arguments, Stop::of_service()?).await,
        Command::Pub(arguments) => publish::run(*arguments, Stop::of_service()?).await,
        Command::Sub(arguments) => subscribe::run(*arguments, Stop::of_service()?).await,
        Command::Get(arguments) => {
            Stop::at_once("no story was printed")?;
            get::run(arguments).await
        }
        Command::Edit(arguments) => {
            edit::run(*arguments, Stop::at_once("nothing was changed")?).await
        }
        Command::Fetch(arguments) => {
            Stop::at_once("only what was printed has been fetched")?;
            fetch::run(arguments).await
        }
        Command::Relay(arguments) => relay::run(arguments, Stop::of_service()?).await,
        Command::Status(arguments) => status::run(arguments, Stop::on_signal()?).await,
        Command::Members(arguments) => members::run(arguments, Stop::on_signal()?).await,
        Command::Gateway(arguments) => gateway::run(arguments, Stop::of_service()?).await,
        Command::Search(arguments) => {
            Stop::at_once("only what was printed has been found")?;
            search::run(arguments).await
        }
        Command::Account(command) => account::run(command),
        Command::Archive(command) => archive::run(command),
        Command::Qos(command) => qos::run(command),
        Command::Store(command) => store::run(command),
        Command::Keys(command) => keys::run(command),
        Command::Bench(arguments) => bench::run(arguments, Stop::on_signal()?).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "revenge", &mut script);
            output::print(&script)
        }
    }
}

/// Only our own log is on by default: rustdds reports errors in the normal course of things.
fn start_logging() {
    env_logger::Builder::new()
        .filter_module("revenge", LevelFilter::Info)
        .parse_env("REVENGE_LOG")
        .format(|out, record| {
            progress::erase();
            let time = humantime::format_rfc3339_millis(std::time::SystemTime::now());
            let level = match record.level() {
                Level::Error => "error: ",
                Level::Warn => "warning: ",
                _ => "",
            };
            writeln!(
                out,
                "{time} {level}{}",
                printable(&record.args().to_string())
            )
        })
        .init();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        Arguments::command().debug_assert();
    }
}
