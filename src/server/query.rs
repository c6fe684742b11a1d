//! The query of `GET /api/news`. Its parameters are the flags of `revenge sub`.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use super::reply::Refusal;
use crate::client::options::SinkOptions;
use crate::qos::policy::{Reliability, Start};
use crate::query::Query;

const KNOWN: &str = "q, topic, source, word, partition, min-trust, min-priority, all, since, last, latest, \
    embargoed, deadline, min-separation, paced, best-effort and name";
const MAX_DURATION: Duration = Duration::from_secs(100 * 365 * 86_400);

/// What a stream or a poll asks for.
pub(super) struct Wanted {
    pub(super) options: SinkOptions,
    pub(super) query: Option<Arc<Query>>,
}

/// Hands over each parameter, with its name in lower case and with hyphens.
pub(super) fn each_parameter(
    query: Option<&str>,
    mut take: impl FnMut(&str, &str) -> Result<(), String>,
) -> Result<(), Refusal> {
    for (name, value) in url::form_urlencoded::parse(query.unwrap_or_default().as_bytes()) {
        take(&name.to_lowercase().replace('_', "-"), &value)
            .map_err(|cause| Refusal::bad_request(format_args!("{name}={value}: {cause}")))?;
    }
    Ok(())
}

pub(super) fn unknown(known: &str) -> String {
    format!("there is no such parameter; there are {known}")
}

/// `other` takes the route's own parameters, and says whether it was one.
pub(super) fn wanted(
    query: Option<&str>,
    mut other: impl FnMut(&str, &str) -> Result<bool, String>,
) -> Result<Wanted, Refusal> {
    let (mut options, mut text) = (
        SinkOptions {
            name: "http".to_owned(),
            ..SinkOptions::new()
        },
        String::new(),
    );
    each_parameter(query, |name, value| match name {
        "q" => set_once(&mut text, value),
        _ if other(name, value)? => Ok(()),
        _ => set(&mut options, name, value),
    })?;
    if options.qos.latest_only && options.qos.reliability == Reliability::BestEffort {
        return Err(Refusal::bad_request(
            "latest shapes what a stream fetches, and with best-effort it fetches nothing; leave one out",
        ));
    }
    options.qos.validate().map_err(Refusal::bad_request)?;
    let query = (!text.trim().is_empty())
        .then(|| text.parse().map(Arc::new))
        .transpose()?;
    if query.is_some() && matches!(options.qos.start, Start::Last(_)) {
        return Err(Refusal::bad_request(
            "last cannot count the matches of q; use since or all, or search",
        ));
    }
    Ok(Wanted { options, query })
}

pub(super) fn set_once(text: &mut String, value: &str) -> Result<(), String> {
    match std::mem::replace(text, value.to_owned()).is_empty() {
        true => Ok(()),
        false => Err("it may be given only once".to_owned()),
    }
}

pub(super) fn count(value: &str, most: usize) -> Result<usize, String> {
    parse(value)
        .ok()
        .filter(|count| (1..=most).contains(count))
        .ok_or_else(|| format!("it takes a number from 1 to {most}"))
}

fn set(options: &mut SinkOptions, name: &str, value: &str) -> Result<(), String> {
    let qos = &mut options.qos;
    let start = match name {
        "all" => switch(value)?.then_some(Start::All),
        "since" => Some(duration(value)?)
            .filter(|span| !span.is_zero())
            .map(Start::Since),
        "last" => Some(parse(value)?)
            .filter(|&count| count > 0)
            .map(Start::Last),
        _ => None,
    };
    match start {
        Some(_) if qos.start != Start::Now => {
            return Err("give one of all, since and last".to_owned());
        }
        Some(start) => qos.start = start,
        None => {}
    }
    match name {
        "all" | "since" | "last" => {}
        "topic" | "source" | "word" if value.is_empty() => {}
        "topic" => qos.filter.topics.push(value.to_owned()),
        "source" => qos.filter.sources.push(value.to_owned()),
        "word" => qos.filter.words.push(value.to_owned()),
        "partition" => qos.filter.partitions.push(value.to_owned()),
        "min-trust" => qos.filter.min_trust = parse(value)?,
        "min-priority" => qos.filter.min_priority = parse(value)?,
        "latest" => qos.latest_only = switch(value)?,
        "embargoed" => qos.embargoed = switch(value)?,
        "deadline" => qos.deadline = Some(period(value)?),
        "min-separation" => qos.min_separation = Some(period(value)?),
        "paced" => qos.paced = switch(value)?,
        "best-effort" if switch(value)? => qos.reliability = Reliability::BestEffort,
        "best-effort" => qos.reliability = Reliability::Reliable,
        "name" => (options.name, options.is_named) = (value.to_owned(), true),
        _ => return Err(unknown(KNOWN)),
    }
    Ok(())
}

pub(super) fn parse<T: FromStr<Err: Display>>(value: &str) -> Result<T, String> {
    value
        .trim()
        .parse()
        .map_err(|error: T::Err| error.to_string())
}

pub(super) fn switch(value: &str) -> Result<bool, String> {
    match value.to_lowercase().as_str() {
        "" | "1" | "true" => Ok(true),
        "0" | "false" => Ok(false),
        _ => Err("it takes no value, or true or false".to_owned()),
    }
}

pub(super) fn duration(value: &str) -> Result<Duration, String> {
    let span = humantime::parse_duration(value)
        .ok()
        .filter(|&span| span <= MAX_DURATION);
    span.ok_or_else(|| "durations read 250ms, 2s or 7d, up to 100 years".to_owned())
}

fn period(value: &str) -> Result<Duration, String> {
    let span = Some(duration(value)?).filter(|&span| span >= Duration::from_millis(10));
    span.ok_or_else(|| "the least is 10ms".to_owned())
}
