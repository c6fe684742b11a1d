//! Tells what happens in the demo, on standard output.

use std::fmt::Display;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use super::child_processes::SINKS;
use super::ledger::Totals;
use crate::cli::failure::Outcome;
use crate::cli::output::print;
use crate::monitor::history::ClusterHistory;
use crate::sys::terminal::{counted, printable};

/// Headlines are a taste of the stream, and must not bury the story of the demo.
const HEADLINE_PERIOD: Duration = Duration::from_millis(2300);
const HEADLINE_CHARS: usize = 90;

#[derive(Clone, Copy)]
pub(super) enum Voice {
    Plain = 0,
    Deed = 1,
    Aside = 2,
    Bad = 31,
    Good = 32,
}

pub(super) struct Narrator {
    started: Instant,
    coloured: bool,
    /// The number of the last event told, for each site.
    told: [u64; 2],
    next_headline: Instant,
}

impl Narrator {
    pub(super) fn new() -> Self {
        let plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self {
            started: Instant::now(),
            coloured: std::io::stdout().is_terminal() && !plain,
            told: [0; 2],
            next_headline: Instant::now(),
        }
    }

    pub(super) fn say(&self, voice: Voice, text: impl Display) -> Outcome {
        let seconds = self.started.elapsed().as_secs_f64();
        self.line(voice, format!("{seconds:5.1}s  {text}"))
    }

    fn line(&self, voice: Voice, text: String) -> Outcome {
        let line = match self.coloured {
            true => format!("\x1b[{}m{}\x1b[0m\n", voice as u8, printable(&text)),
            false => format!("{}\n", printable(&text)),
        };
        print(line.as_bytes())
    }

    /// What the history has gained since the last call, in words.
    pub(super) fn news_of(&mut self, site: usize, history: &ClusterHistory) -> Vec<String> {
        let latest = &history.timeline.latest;
        let told = std::mem::replace(&mut self.told[site], latest.back().map_or(0, |h| h.number));
        let fresh = latest.iter().filter(|event| event.number > told);
        fresh
            .map(|event| match event.cause.as_str() {
                "" => event.what.clone(),
                cause => format!("{} ({cause})", event.what),
            })
            .collect()
    }

    pub(super) fn headline(&mut self, headline: &str) -> Outcome {
        if Instant::now() < self.next_headline {
            return Ok(());
        }
        self.next_headline = Instant::now() + HEADLINE_PERIOD;
        let shown: String = headline.chars().take(HEADLINE_CHARS).collect();
        let more = if shown.len() < headline.len() {
            "…"
        } else {
            ""
        };
        self.say(Voice::Aside, format_args!("  news: {shown}{more}"))
    }

    pub(super) fn totals(&self, totals: Totals, refused: u64) -> Outcome {
        print(b"\n")?;
        let verdict = |count| if count == 0 { Voice::Good } else { Voice::Bad };
        let each = format!("  over {}", counted(SINKS.len() as u64, "sink"));
        for (voice, name, count, note) in [
            (Voice::Plain, "acked", totals.acked, ""),
            (Voice::Plain, "delivered", totals.delivered, &each),
            (
                Voice::Aside,
                "skipped",
                totals.skipped,
                "  had expired, or were withdrawn or superseded, before a sink's turn",
            ),
            (
                Voice::Aside,
                "underway",
                totals.underway,
                "  when the demo was interrupted",
            ),
            (
                Voice::Aside,
                "duplicates",
                totals.duplicates,
                "  in the input, acked and not stored again",
            ),
            (Voice::Aside, "refused", refused, "  by the replicas"),
            (verdict(totals.lost), "lost", totals.lost, ""),
            (verdict(totals.repeated), "repeated", totals.repeated, ""),
        ] {
            if count > 0 || !matches!(voice, Voice::Aside) {
                self.line(voice, format!("{name:<10} {count:>7}{note}"))?;
            }
        }
        Ok(())
    }
}
