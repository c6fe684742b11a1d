//! Data goes to stdout, and all else to stderr. Neither panics when it is closed.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::SystemTime;

use chrono::{DateTime, Local};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::failure::{Failure, Outcome};
use crate::formats::json;
use crate::formats::output::Format;
use crate::item::{Item, Status};
use crate::sys::terminal::printable;

pub(super) fn print(bytes: &[u8]) -> Outcome {
    super::stdout::write_lines(bytes).map_err(write_failure)
}

pub(super) fn write_failure(error: io::Error) -> Failure {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::PipeClosed,
        _ => Failure::Failed(format!("cannot write the output: {error}")),
    }
}

pub(super) fn print_json(value: &impl serde::Serialize) -> Outcome {
    let mut line = Vec::new();
    json::write_line(&mut line, value)?;
    print(&line)
}

/// One line on stderr. It may quote what others wrote.
pub(super) fn tell(message: impl Display) {
    let line = format!("{}\n", printable(&message.to_string()));
    super::progress::erase();
    io::stderr().write_all(line.as_bytes()).ok();
}

/// For last words, which must not keep a command from ending when no one reads its pipe.
pub(super) fn tell_unless_blocked(message: impl Display) {
    let stderr = io::stderr();
    let mut ready = [PollFd::new(&stderr, PollFlags::OUT)];
    if poll(&mut ready, Some(&Timespec::default())) == Ok(1) {
        tell(message);
    }
}

#[derive(clap::Args, Clone, Copy)]
pub(super) struct ItemFormat {
    /// Print each item as a line of JSON
    #[arg(long)]
    json: bool,
    /// Print each item as a line of ninjs
    #[arg(long, conflicts_with = "json")]
    ninjs: bool,
    /// Print each item as a line of NewsML-G2
    #[arg(long, conflicts_with_all = ["json", "ninjs"])]
    newsml: bool,
}

impl ItemFormat {
    /// `None` is for people.
    pub(super) fn chosen(self) -> Option<Format> {
        let formats = [
            (self.json, Format::Json),
            (self.ninjs, Format::Ninjs),
            (self.newsml, Format::NewsMl),
        ];
        formats
            .into_iter()
            .find_map(|(is_chosen, format)| is_chosen.then_some(format))
    }

    pub(super) fn write(self, out: &mut Vec<u8>, item: &Item) -> io::Result<()> {
        match self.chosen() {
            Some(format) => format.write(out, item),
            None => writeln!(out, "{}", printable(&describe(item))),
        }
    }

    /// For people, the body follows the headline.
    pub(super) fn write_whole(self, out: &mut Vec<u8>, item: &Item) -> io::Result<()> {
        self.write(out, item)?;
        if self.chosen().is_none() && !item.body.is_empty() {
            for line in [""].into_iter().chain(item.body.lines()) {
                writeln!(out, "{}", printable(line))?;
            }
        }
        Ok(())
    }
}

/// What changes how an item may be used comes before its text, which could imitate it.
pub(super) fn describe(item: &Item) -> String {
    let time = DateTime::<Local>::from(item.published.unwrap_or_else(SystemTime::now));
    let mut line = format!("{} ", time.format("%F %T"));
    if item.verified {
        line += &format!("[verified {}] ", item.source);
    }
    line += &format!("{:6} ", item.priority);
    match item.status {
        Status::Usable if item.version > 1 => line += &format!("VERSION {}: ", item.version),
        Status::Usable => {}
        status => line += &format!("{} {}: ", status.to_string().to_uppercase(), item.id),
    }
    if let Some(until) = item.embargoed.filter(|&until| until > SystemTime::now()) {
        line += &format!(
            "EMBARGOED until {}: ",
            crate::item::time::format_time(until)
        );
    }
    line += &item.headline;
    if !item.source.is_empty() && !item.verified {
        line += &format!(" ({})", item.source);
    }
    if !item.topics.is_empty() {
        let shown = &item.topics[..item.topics.len().min(3)];
        let more = if shown.len() < item.topics.len() {
            ", …"
        } else {
            ""
        };
        line += &format!(" [{}{more}]", shown.join(", "));
    }
    line
}
