//! `sub --exec` and `sub --to`

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::FutureExt;
use futures::future::OptionFuture;
use tokio::time::{Instant, sleep, sleep_until};
use url::Url;

use super::Arguments;
use super::idle::Idle;
use crate::accounts::Account;
use crate::cli::common::period;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::output::tell;
use crate::cli::stop::Stop;
use crate::client::Client;
use crate::client::sink::Sink;
use crate::delivery::folder::Folder;
use crate::delivery::script::Script;
use crate::delivery::webhook::Webhook;
use crate::delivery::wire::Wire;
use crate::delivery::{Delivery, Target};
use crate::formats::output::Format;
use crate::item::filter::Topics;
use crate::keys::credential::{Credential, Role};
use crate::keys::source_key::SourceKey;
use crate::protocol::address::MAX_DOMAIN;
use crate::protocol::sink::event::Event;
use crate::qos::policy::{SinkQos, SourceQos};
use crate::runtime::site::{Place, Site};
use crate::sys::terminal::counted;
use crate::transport::dds::DdsTransport;
use crate::transport::quic::Link;

/// After a signal, for the attempt that is under way.
const LAST_CALL: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
#[command(next_help_heading = "Deliveries")]
pub(super) struct Flags {
    /// Run this through the shell for each item, which is on its standard input. It is run again until it succeeds
    #[arg(long, value_name = "CMD", conflicts_with = "to", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    exec: Option<String>,
    /// Deliver to a folder, an http(s):// webhook, dds://DOMAIN or quic://HOST:PORT. A webhook is signed with REVENGE_WEBHOOK_SECRET
    #[arg(long, value_name = "TARGET", value_parser = destination)]
    to: Option<Destination>,
    /// The credential for --to quic://
    #[arg(long, value_name = "FILE")]
    to_credential: Option<PathBuf>,
    /// Sign what goes to another wire with this key, from `revenge keys source`
    #[arg(long, value_name = "FILE")]
    to_key: Option<PathBuf>,
    /// Let --to have the editors' notes
    #[arg(long)]
    notes: bool,
    /// Where items are kept that the target refuses for good [default: the --durable file with .refused added, or revenge-data/refused.jsonl]
    #[arg(long, value_name = "FILE")]
    refused: Option<PathBuf>,
    /// How long one call of a command or a webhook may take
    #[arg(long, value_name = "D", default_value = "30s", value_parser = period)]
    timeout: Duration,
}

#[derive(Clone)]
pub(in crate::cli) enum Destination {
    Folder(PathBuf),
    Webhook(Url),
    Wire(Place),
}

fn destination(text: &str) -> Result<Destination, String> {
    let Some((scheme, rest)) = text.split_once("://") else {
        return (!text.is_empty())
            .then(|| Destination::Folder(text.into()))
            .ok_or_else(|| "it is empty".to_owned());
    };
    match (scheme.to_lowercase().as_str(), rest.trim_end_matches('/')) {
        ("http" | "https", _) => text
            .parse()
            .map(Destination::Webhook)
            .map_err(|error| error.to_string()),
        ("dds", domain) => (domain.parse().ok().filter(|&domain| domain <= MAX_DOMAIN))
            .map(|domain| Destination::Wire(Place::Domain(domain)))
            .ok_or_else(|| format!("a domain is a number from 0 to {MAX_DOMAIN}")),
        ("quic", address) => address
            .parse()
            .map(|target| Destination::Wire(Place::Link(target))),
        _ => Err(
            "a target is a folder, or begins with http://, https://, dds:// or quic://".to_owned(),
        ),
    }
}

/// `None` if the news is to be printed.
pub(super) async fn open(arguments: &Arguments, qos: &SinkQos) -> Outcome<Option<Delivery>> {
    let flags = &arguments.delivery;
    let target = match (&flags.exec, &flags.to) {
        (None, None) => return Ok(None),
        (Some(command), _) => Target::Script(Script {
            command: command.clone(),
            timeout: flags.timeout,
        }),
        (_, Some(Destination::Folder(path))) => {
            let unusable = |error| {
                Failure::Failed(format!(
                    "cannot write to the folder {}: {error}",
                    path.display()
                ))
            };
            Target::Folder(Folder::open(path).map_err(unusable)?)
        }
        (_, Some(Destination::Webhook(url))) => {
            let secrets = std::env::var("REVENGE_WEBHOOK_SECRET").unwrap_or_default();
            Target::Webhook(
                Webhook::new(url.clone(), &secrets, flags.timeout).map_err(Failure::Usage)?,
            )
        }
        (_, Some(Destination::Wire(place))) => {
            Target::Wire(open_wire(arguments, qos, place).await?)
        }
    };
    let beside_cursor = arguments
        .durable
        .as_ref()
        .map(|file| file.with_added_extension("refused"));
    let refused = flags
        .refused
        .clone()
        .or(beside_cursor)
        .unwrap_or_else(|| Path::new("revenge-data/refused.jsonl").into());
    if qos.min_separation.is_some() && !qos.paced {
        return Err(Failure::usage(
            "a delivery drops no item, so --min-separation needs --paced",
        ));
    }
    let rights = Account {
        read: topics(qos),
        editor: flags.notes || flags.exec.is_some(),
        ..Account::operator()
    };
    let format = arguments.format.chosen().unwrap_or(Format::Json);
    Ok(Some(Delivery::new(target, format, rights, refused)))
}

fn topics(qos: &SinkQos) -> Topics {
    if qos.filter.topics.is_empty() {
        Topics::all()
    } else {
        Topics::new(&qos.filter.topics)
    }
}

async fn open_wire(arguments: &Arguments, qos: &SinkQos, place: &Place) -> Outcome<Wire> {
    let Arguments {
        common,
        delivery: flags,
        ..
    } = arguments;
    let site = match place {
        Place::Domain(domain)
            if common.domains.contains(domain)
                || (*domain == 0 && common.places.all.is_empty()) =>
        {
            return Err(Failure::usage(format_args!(
                "--to names domain {domain}, from which the news comes; name another"
            )));
        }
        Place::Domain(domain) => Site::Domain(
            DdsTransport::open(*domain, &common.networks()?, common.security()?).await?,
        ),
        Place::Link(target) => {
            let file = flags.to_credential.as_ref().ok_or_else(|| {
                Failure::usage("--to quic:// needs --to-credential FILE, from the other site")
            })?;
            let link = Site::Link(Link::open(
                target.clone(),
                &Credential::load(file)?,
                Some(Role::Publish),
                common.links.compress,
            )?);
            crate::cli::links::check_welcome(std::slice::from_ref(&link)).await?;
            link
        }
    };
    let client = Client::on(vec![site], Duration::MAX);
    let source = match &flags.to_key {
        Some(file) => client.signed_source(SourceQos::default(), &SourceKey::load(file)?)?,
        None => client.source(SourceQos::default())?,
    };
    // A feed with a cursor file stays the same one when its filter changes.
    let identity = match &arguments.durable {
        Some(file) => std::path::absolute(file)?.display().to_string(),
        None => serde_json::json!([qos.filter, arguments.query]).to_string(),
    };
    Ok(Wire {
        client,
        source,
        topics: topics(qos),
        mark: format!("feed:{}", &blake3::hash(identity.as_bytes()).to_hex()[..16]),
    })
}

/// The cursor passes an item only once the target has it. The outer failure leaves one undelivered.
pub(super) async fn run(
    arguments: &Arguments,
    delivery: &mut Delivery,
    sink: &mut Sink,
    stop: &Stop,
) -> Outcome<Outcome> {
    let mut left = arguments.count.unwrap_or(u64::MAX);
    let mut idle = arguments.idle.map(Idle::new);
    while left > 0 {
        let idle_due = OptionFuture::from(idle.as_ref().map(|idle| sleep_until(idle.due)));
        let mut next = tokio::select! {
            biased;
            () = stop.asked() => break,
            event = sink.recv() => Some(event),
            Some(()) = idle_due => None,
        };
        let left_before = left;
        while let Some(event) = next.take() {
            match &event {
                Event::Item(_) => left -= 1,
                Event::Notice(notice) => tell(notice),
            }
            if let Some(origin) = sink.take_origin() {
                delivery.push(event, origin);
            }
            if left > 0 && delivery.has_room() {
                next = sink.recv().now_or_never();
            }
        }
        if !deliver(delivery, stop).await? {
            return Err(Failure::Waiting(
                "stopped before an item was delivered; the cursor stays before it".to_owned(),
            ));
        }
        match left < left_before {
            true => sink.checkpoint_now(),
            false => sink.checkpoint(),
        }
        if let Some(idle) = &mut idle {
            if left < left_before {
                idle.restart();
            } else if idle.due <= Instant::now() && idle.is_over(sink)? {
                break;
            }
        }
    }
    Ok(match delivery.refused {
        0 => Ok(()),
        count => Err(Failure::Failed(format!(
            "the target refused {}; see {}",
            counted(count, "item"),
            delivery.refused_file.display()
        ))),
    })
}

/// Returns false if a signal came first.
async fn deliver(delivery: &mut Delivery, stop: &Stop) -> Outcome<bool> {
    loop {
        let pause = tokio::select! {
            outcome = delivery.attempt() => outcome.map_err(Failure::Failed)?,
            () = stop.asked().then(|()| sleep(LAST_CALL)) => return Ok(false),
        };
        let Some(pause) = pause else { return Ok(true) };
        tokio::select! {
            () = sleep(pause) => {}
            () = stop.asked() => return Ok(false),
        }
    }
}
