//! `sub --idle`: quiet counts only while the sink is known to have all the news.

use std::fmt::Display;
use std::time::Duration;

use tokio::time::Instant;

use crate::cli::failure::{Failure, Outcome};
use crate::client::sink::Sink;
use crate::protocol::journal::{Heads, Position};

/// How often it looks at a sink that is not known to have caught up,
const PERIOD: Duration = Duration::from_millis(10);
/// and at one that is, to notice an outage.
const QUIET_PERIOD: Duration = Duration::from_millis(100);
/// An outage this long, or as long as `--idle`, is a failure. A failover takes far less.
const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn longest_outage(limit: Duration) -> Duration {
    limit.max(TIMEOUT)
}

pub(super) fn outage(cause: impl Display) -> Failure {
    Failure::Failed(format!(
        "--idle cannot tell whether there is more news: {cause}"
    ))
}

pub(super) struct Idle {
    limit: Duration,
    /// Since when the sink has been caught up and has had no item.
    quiet_since: Option<Instant>,
    /// What the replicas held at one moment. A busy wire never lets the sink have all they hold now.
    target: Option<Heads>,
    /// The quiet had lasted long enough when the target was set.
    is_last_target: bool,
    majority_at: Instant,
    pub(super) due: Instant,
}

impl Idle {
    pub(super) fn new(limit: Duration) -> Self {
        let now = Instant::now();
        Self {
            limit,
            quiet_since: None,
            target: None,
            is_last_target: false,
            majority_at: now,
            due: now,
        }
    }

    /// Call after each item.
    pub(super) fn restart(&mut self) {
        *self = Self::new(self.limit);
        self.due += PERIOD;
    }

    /// Call when `due`.
    pub(super) fn is_over(&mut self, sink: &Sink) -> Outcome<bool> {
        let now = Instant::now();
        self.due = now + PERIOD;
        let held = match sink.held_by_replicas() {
            Ok(held) => held,
            Err(cause) if now - self.majority_at >= longest_outage(self.limit) => {
                return Err(outage(cause));
            }
            Err(_) => {
                (self.quiet_since, self.target, self.is_last_target) = (None, None, false);
                return Ok(false);
            }
        };
        self.majority_at = now;
        if self.target.is_none() {
            let end = self.quiet_since.map(|since| since + self.limit);
            if let Some(end) = end.filter(|&end| now < end) {
                self.due = end.min(now + QUIET_PERIOD);
                return Ok(false);
            }
            self.is_last_target = end.is_some();
        }
        // What only a replica that has since died held will not come.
        let target = self.target.get_or_insert_with(|| held.clone());
        let still_held = target.iter().map(|head| Position {
            index: head.index.min(held.get(head.journal)),
            ..head
        });
        if !sink.has_read(&still_held.collect()) {
            return Ok(false);
        }
        (self.target, self.quiet_since) = (None, Some(now));
        Ok(self.is_last_target)
    }
}
