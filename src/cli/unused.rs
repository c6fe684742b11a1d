//! Refuses a flag or a variable that a command reads and would not act on.
//!
//! Clap's `requires` will not do: it is waived when the required flag conflicts with a given one.

use clap::parser::ValueSource;
use clap::{ArgMatches, Command, FromArgMatches};

use super::bench::Scenario;
use super::failure::{Failure, Outcome};
use super::links::Places;
use super::subscribe::delivering::Destination;
use crate::runtime::site::Place;

/// They are neither source nor sink, or keep the policies of a story.
const WITHOUT_PROFILES: [&str; 8] = [
    "replica", "gateway", "members", "relay", "status", "fetch", "get", "edit",
];
/// The flags of an item that a withdrawal does not carry, and that each entry of an input has itself.
const STORY_TEXT: [&str; 8] = [
    "body",
    "body_file",
    "content_type",
    "authors",
    "summary",
    "slug",
    "place",
    "attachments",
];
/// The flags of one item that a withdrawal takes too.
const ONE_ITEM: [&str; 4] = ["link", "note", "updated", "revision"];
const LABELS: [&str; 10] = [
    "topics",
    "subjects",
    "partitions",
    "extras",
    "language",
    "expires",
    "embargo",
    "source",
    "priority",
    "trust",
];
const WITHOUT_LINKS: [&str; 4] = ["replica", "gateway", "members", "bench"];

/// Keeps out of `--help` what a command always refuses.
pub(super) fn hide(mut root: Command) -> Command {
    for (names, ids) in [
        (&WITHOUT_PROFILES[..], &["qos", "profile"][..]),
        (&WITHOUT_LINKS, &["connect", "credential", "compress"]),
    ] {
        for name in names {
            root = root.mut_subcommand(name, |command| hide_flags(command, ids));
        }
    }
    root
}

fn hide_flags(command: Command, ids: &[&str]) -> Command {
    let hide = |flag: clap::Arg| match ids.contains(&flag.get_id().as_str()) {
        true => flag.hide(true),
        false => flag,
    };
    command
        .mut_args(hide)
        .mut_subcommands(|inner| hide_flags(inner, ids))
}

pub(super) fn refuse(root: &Command, matches: &ArgMatches) -> Outcome {
    let Some((name, matches)) = matches.subcommand() else {
        return Ok(());
    };
    let Some(command) = root.find_subcommand(name) else {
        return Ok(());
    };
    let (command, matches) = match matches.subcommand() {
        Some((verb, inner)) if name == "members" => {
            (command.find_subcommand(verb).unwrap_or(command), inner)
        }
        _ => (command, matches),
    };
    let given = Given { command, matches };
    if WITHOUT_PROFILES.contains(&name) {
        let cause = format!("`revenge {name}` has no policies, which are for pub, sub and bench");
        given.refuse(&["qos", "profile"], &cause)?;
    }
    if given.takes("connect") {
        check_sites(name, &given)?;
    }
    if given.takes("http_token") && !given.has("http") && !given.is_blank("http_token") {
        given.refuse(&["http_token"], "nothing is served without --http ADDR")?;
    }
    if name == "sub" && !given.has("json") {
        given.refuse(&["cursors"], "only the lines of --json carry one")?;
    }
    if name == "sub" {
        check_delivery(&given)?;
    }
    if name == "relay" && !given.has("listen") {
        given.refuse(&["accounts"], "it is for those who connect to --listen")?;
    }
    match name {
        "pub" => check_pub(&given),
        "edit" => check_edit(&given),
        "sub" if given.has("best_effort") => given.refuse(
            &["latest", "filter_at_replica"],
            "it shapes what a sink fetches, and with --best-effort it fetches nothing",
        ),
        "status" if given.has("watch") => {
            given.refuse(&["timeout"], "--watch goes on when no replica is heard")
        }
        "bench" => check_bench(&given),
        _ => Ok(()),
    }
}

fn check_sites(name: &str, given: &Given) -> Outcome {
    if WITHOUT_LINKS.contains(&name) {
        let cause =
            "this command takes no --connect; `revenge relay` joins its domain to another site";
        given.refuse_typed(&["compress"], cause)?;
        return given.refuse(&["connect", "credential"], cause);
    }
    let places = Places::from_arg_matches(given.matches).map_err(Failure::usage)?;
    let used = match name {
        "pub" | "edit" | "status" => places.foremost(),
        _ => &places.all,
    };
    if !used.iter().any(Place::is_link) && !given.has("listen") {
        let cause = match name {
            "relay" => "it is for a link, made by --connect or --listen",
            _ => "it is for a link, made by --connect, and only --security protects a domain",
        };
        given.refuse(&["credential"], cause)?;
        if !matches!(given.destination(), Some(Destination::Wire(Place::Link(_)))) {
            given.refuse_typed(&["compress"], "it is for a link, made by --connect")?;
        }
    }
    if !used.is_empty()
        && used.iter().all(Place::is_link)
        && !matches!(
            given.destination(),
            Some(Destination::Wire(Place::Domain(_)))
        )
    {
        let cause = "it is for a --domain, and this command uses only links";
        given.refuse(&["interfaces", "peers", "security"], cause)?;
    }
    Ok(())
}

fn check_delivery(given: &Given) -> Outcome {
    let (to, runs) = (given.destination(), given.has("exec"));
    if to.is_some() || runs {
        given.refuse(
            &["cursors"],
            "a delivery keeps its place with --durable FILE",
        )?;
    } else {
        given.refuse(&["refused"], "it is for --exec and --to")?;
    }
    if to.is_none() {
        given.refuse(&["notes"], "only --to leaves the notes out")?;
    }
    if !runs && !matches!(to, Some(Destination::Webhook(_))) {
        given.refuse(&["timeout"], "it is for one call of --exec or of a webhook")?;
    }
    if !matches!(to, Some(Destination::Wire(Place::Link(_)))) {
        given.refuse(&["to_credential"], "it is for --to quic://HOST:PORT")?;
    }
    match to {
        Some(Destination::Wire(_)) => given.refuse(
            &["json", "ninjs", "newsml"],
            "another wire takes items as they are",
        ),
        _ => given.refuse(&["to_key"], "it signs what goes --to another wire"),
    }
}

fn check_pub(given: &Given) -> Outcome {
    let withdraws = given.has("withhold") || given.has("cancel");
    if withdraws || given.has("headline") {
        let cause = "it is for inputs, and the other flags describe one item";
        given.refuse(&["rate", "follow", "watch", "zone"], cause)?;
    } else {
        let cause = "it is for the item of --headline; an input gives its own in each entry";
        given.refuse(&[&STORY_TEXT[..], &ONE_ITEM].concat(), cause)?;
    }
    if withdraws {
        let cause = "a withdrawal goes out at once and for good, with only its reason in --headline and --note";
        given.refuse(
            &[&STORY_TEXT[..], &["extras", "expires", "embargo"]].concat(),
            cause,
        )?;
    } else if given.has("headline") && !given.has("correct") {
        given.refuse(
            &["force"],
            "it is for --correct, --withhold, --cancel and inputs",
        )?;
    }
    if !given.has("outbox") {
        given.refuse(&["outbox_size"], "it is for --outbox DIR")?;
    }
    if given.has("watch") {
        given.refuse(
            &["outbox"],
            "the files of --watch wait in their own folder until they are acked",
        )?;
    } else {
        given.refuse(&["done", "failed"], "it is for the files of --watch DIR")?;
        if !given.has("follow") {
            given.refuse(
                &["health"],
                "it tells how the inputs of --follow and --watch fare",
            )?;
        }
    }
    if !given.has("health") && given.source("health_token") == Some(ValueSource::CommandLine) {
        given.refuse(&["health_token"], "nothing is served without --http ADDR")?;
    }
    if !given.has("follow") {
        given.refuse(&["state"], "only --follow remembers what it has published")?;
    }
    let mut inputs = given
        .matches
        .get_many::<String>("inputs")
        .into_iter()
        .flatten();
    if inputs.all(|name| name == "-") {
        let cause = "it reads a file or URL again, and standard input is read as it comes";
        given.refuse(&["follow"], cause)?;
    }
    Ok(())
}

fn check_edit(given: &Given) -> Outcome {
    let changes = [&["headline"][..], &STORY_TEXT, &ONE_ITEM, &LABELS].concat();
    match changes.iter().any(|id| given.has(id)) {
        true => Ok(()),
        false => Err(Failure::usage(
            "name what is to change, such as --headline TEXT",
        )),
    }
}

fn check_bench(given: &Given) -> Outcome {
    use Scenario::{Backlog, Failover, Filter, Idle, Latency, Priority, Throughput};
    let asked = given.matches.get_many::<Scenario>("scenarios");
    let asked: Vec<_> = asked.into_iter().flatten().collect();
    let publishing = [Throughput, Latency, Failover, Priority, Backlog, Filter];
    let uses: [(&[&str], &[Scenario]); 5] = [
        (&["items"], &[Throughput, Backlog]),
        (&["rate"], &[Latency, Failover, Priority, Filter]),
        (&["duration"], &[Latency, Failover, Priority, Filter, Idle]),
        (
            &["sinks", "one_participant"],
            &[Throughput, Latency, Failover, Priority],
        ),
        (&["size", "no_batching", "qos", "profile"], &publishing),
    ];
    for (ids, scenarios) in uses {
        if !asked.iter().any(|scenario| scenarios.contains(scenario)) {
            let names = format!("{scenarios:?}").to_lowercase();
            given.refuse(ids, &format!("it is for the scenarios {names}"))?;
        }
    }
    Ok(())
}

struct Given<'a> {
    command: &'a Command,
    matches: &'a ArgMatches,
}

impl Given<'_> {
    fn flag(&self, id: &str) -> Option<&clap::Arg> {
        self.command
            .get_arguments()
            .find(|flag| flag.get_id() == id)
    }

    fn takes(&self, id: &str) -> bool {
        self.flag(id).is_some()
    }

    fn source(&self, id: &str) -> Option<ValueSource> {
        let source = self.flag(id).and_then(|_| self.matches.value_source(id));
        source.filter(|&source| source != ValueSource::DefaultValue)
    }

    fn has(&self, id: &str) -> bool {
        self.source(id).is_some()
    }

    /// That is how Compose passes on a variable that is not set.
    fn is_blank(&self, id: &str) -> bool {
        let mut values = self.matches.get_raw(id).into_iter().flatten();
        self.source(id) == Some(ValueSource::EnvVariable) && values.all(|value| value.is_empty())
    }

    fn destination(&self) -> Option<&Destination> {
        self.flag("to").and_then(|_| self.matches.get_one("to"))
    }

    /// For a preference, whose variable may stand for every command.
    fn refuse_typed(&self, ids: &[&str], cause: &str) -> Outcome {
        let typed = ids
            .iter()
            .copied()
            .filter(|id| self.source(id) == Some(ValueSource::CommandLine));
        self.refuse(&Vec::from_iter(typed), cause)
    }

    /// Fails if any of these is given, and names it as the user gave it.
    fn refuse(&self, ids: &[&str], cause: &str) -> Outcome {
        let given = |id: &&str| self.flag(id).zip(self.source(id));
        let Some((flag, source)) = ids.iter().find_map(given) else {
            return Ok(());
        };
        Err(Failure::Usage(match (source, flag.get_env()) {
            (ValueSource::EnvVariable, Some(variable)) => format!(
                "{} cannot apply: {cause}. Unset it for this command",
                variable.display()
            ),
            _ => format!(
                "--{} cannot apply: {cause}. Leave it out",
                flag.get_long().unwrap_or_default()
            ),
        }))
    }
}
