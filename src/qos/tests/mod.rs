mod files;
mod profiles;
mod validate;

use std::fmt::Debug;
use std::time::Duration;

use super::error::QosError;
use super::profiles::Profiles;
use super::xml;

fn parse(text: &str) -> Result<Profiles, QosError> {
    Profiles::from_root(&xml::parse("test.xml", text)?)
}

/// The library `L`, whose content starts on line 2.
fn library(content: &str) -> Result<Profiles, QosError> {
    parse(&format!(
        "<dds><qos_library name='L'>\n{content}</qos_library></dds>"
    ))
}

/// The profile `L::P` with one writer or reader.
fn entity(side: &str, policies: &str) -> Result<Profiles, QosError> {
    library(&format!(
        "<qos_profile name='P'><data{side}_qos>{policies}</data{side}_qos></qos_profile>"
    ))
}

fn properties(pairs: &[(&str, &str)]) -> String {
    let element = |(name, value): &(&str, &str)| {
        format!("<element><name>{name}</name><value>{value}</value></element>")
    };
    let elements: String = pairs.iter().map(element).collect();
    format!("<property><value>{elements}</value></property>")
}

fn deadline(seconds: u32) -> String {
    format!("<deadline><period><sec>{seconds}</sec></period></deadline>")
}

fn secs(seconds: u64) -> Option<Duration> {
    Some(Duration::from_secs(seconds))
}

fn millis(millis: u64) -> Option<Duration> {
    Some(Duration::from_millis(millis))
}

#[track_caller]
fn assert_refused<T: Debug>(outcome: Result<T, QosError>, parts: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    for part in parts {
        assert!(message.contains(part), "{message:?} lacks {part:?}");
    }
}
