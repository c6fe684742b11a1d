//! `revenge search`

use std::io::IsTerminal;
use std::time::Duration;

use chrono::{DateTime, Local};
use serde::Deserialize;
use serde_json::value::RawValue;
use url::Url;

use super::failure::{Failure, Outcome};
use super::output::{print, print_json, tell};
use crate::http_client;
use crate::item::time::parse_time;
use crate::query::excerpt::Piece;
use crate::query::{Query, parse_period};
use crate::sys::terminal::printable;

const PAGE: usize = 100;
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_ANSWER_BYTES: usize = 256 << 20;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Words, "a phrase", AND, OR, NOT, and fields such as headline:storm or topic:sport. Put the whole in single quotes [default: every story]
    #[arg(value_name = "Q")]
    query: Vec<String>,
    /// The gateway. Its token is read from REVENGE_TOKEN
    #[arg(long, value_name = "URL", env = "REVENGE_GATEWAY", default_value = "http://127.0.0.1:8080", value_parser = gateway)]
    gateway: Url,
    /// Only stories published on this day or later, or from this time
    #[arg(
        long,
        value_name = "DATE",
        default_value = "",
        hide_default_value = true
    )]
    from: String,
    /// Only stories published on this day or earlier, or until this time
    #[arg(
        long,
        value_name = "DATE",
        default_value = "",
        hide_default_value = true
    )]
    until: String,
    /// At most this many stories
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    limit: u16,
    /// The best matches first, and not the newest
    #[arg(long)]
    best: bool,
    /// Print each story as a line of JSON
    #[arg(long)]
    json: bool,
}

fn gateway(text: &str) -> Result<Url, String> {
    let url = Url::parse(&format!("{}/", text.trim_end_matches('/'))).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| "write it like https://news.example.org".to_owned())
}

#[derive(Deserialize)]
struct Page {
    total: usize,
    items: Vec<Box<RawValue>>,
    next: Option<usize>,
    #[serde(default)]
    gaps: Vec<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct Found {
    id: String,
    published: Option<String>,
    embargoed: Option<String>,
    title: Vec<Piece>,
    excerpt: Vec<Piece>,
}

pub(super) async fn run(arguments: Arguments) -> Outcome {
    let Arguments {
        gateway,
        from,
        until,
        ..
    } = &arguments;
    let (text, limit) = (arguments.query.join(" "), usize::from(arguments.limit));
    text.parse::<Query>().map_err(Failure::usage)?;
    parse_period(from, until).map_err(Failure::Usage)?;
    let token = std::env::var("REVENGE_TOKEN")
        .ok()
        .filter(|token| !token.trim().is_empty());
    if token.is_some() && gateway.scheme() == "http" && !http_client::is_loopback(gateway) {
        return Err(Failure::usage(
            "REVENGE_TOKEN would travel unencrypted; give --gateway an https:// address",
        ));
    }
    let client = http_client::build_for(gateway, TIMEOUT).map_err(Failure::Failed)?;
    let (mut number, mut shown) = (1, 0);
    let last = loop {
        let mut url = gateway.join("api/search").map_err(Failure::usage)?;
        url.query_pairs_mut()
            .extend_pairs([
                ("q", &text),
                ("from", from),
                ("until", until),
                ("limit", &limit.min(PAGE).to_string()),
                ("page", &number.to_string()),
            ])
            .append_pair("sort", if arguments.best { "best" } else { "newest" });
        let request = token.iter().fold(client.get(url), |request, token| {
            request.bearer_auth(token.trim())
        });
        let failed = |cause| {
            Failure::Failed(format!(
                "the gateway at {}: {cause}",
                gateway.origin().ascii_serialization()
            ))
        };
        let page = fetch(request).await.map_err(failed)?;
        for story in page.items.iter().take(limit - shown) {
            let unreadable = |error| failed(format!("its answer is unreadable: {error}"));
            match arguments.json {
                true => print_json(
                    &story
                        .get()
                        .parse::<serde_json::Value>()
                        .map_err(unreadable)?,
                )?,
                false => print(
                    describe(&serde_json::from_str(story.get()).map_err(unreadable)?).as_bytes(),
                )?,
            }
            shown += 1;
        }
        match page
            .next
            .filter(|&next| next > number && shown < limit && !page.items.is_empty())
        {
            Some(next) => number = next,
            None => break page,
        }
    };
    tell(format_args!("{shown} of {} found", last.total));
    if !last.gaps.is_empty() {
        tell("warning: the archive has missed some of the wire's news");
    }
    Ok(())
}

async fn fetch(request: reqwest::RequestBuilder) -> Result<Page, String> {
    let unreachable = |error: reqwest::Error| {
        format!(
            "{}; start one with `revenge gateway`, or name another with --gateway",
            http_client::describe(&error.without_url())
        )
    };
    let (mut response, mut body) = (request.send().await.map_err(unreachable)?, Vec::new());
    while body.len() < MAX_ANSWER_BYTES
        && let Some(chunk) = response.chunk().await.map_err(unreachable)?
    {
        body.extend(chunk);
    }
    let cause = || {
        serde_json::from_slice::<serde_json::Value>(&body)
            .ok()
            .and_then(|answer| Some(answer["error"].as_str()?.to_owned()))
    };
    match response.status().as_u16() {
        200 => serde_json::from_slice(&body)
            .map_err(|error| format!("its answer is unreadable: {error}")),
        401 => {
            Err("it needs the token of an account that is in force; set REVENGE_TOKEN".to_owned())
        }
        404 => Err("it has no archive; name the address of a `revenge gateway`".to_owned()),
        _ => Err(cause().unwrap_or_else(|| format!("it answered {}", response.status()))),
    }
}

fn describe(story: &Found) -> String {
    let is_bold = std::io::stdout().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let marked = |pieces: &[Piece]| {
        String::from_iter(pieces.iter().map(|piece| match piece.is_match && is_bold {
            true => format!("\x1b[1m{}\x1b[0m", printable(&piece.text)),
            false => printable(&piece.text).into_owned(),
        }))
    };
    let time = |text: &Option<String>| parse_time(text.as_ref()?).ok();
    let published = time(&story.published)
        .map(|time| DateTime::<Local>::from(time).format("%F %T").to_string());
    let embargo = story
        .embargoed
        .as_ref()
        .filter(|_| time(&story.embargoed) > Some(std::time::SystemTime::now()));
    let embargo = embargo.map(|until| format!("EMBARGOED until {}: ", printable(until)));
    let mut text = format!(
        "{}  {}{}  ({})\n",
        published.unwrap_or_default(),
        embargo.unwrap_or_default(),
        marked(&story.title),
        printable(&story.id)
    );
    if !story.excerpt.is_empty() {
        text += &format!("    {}\n", marked(&story.excerpt));
    }
    text
}
