//! What can be done to the demo's processes, by its script or by a button, and what they say.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::child_processes::{ChildProcesses, Line, MOBILE, Role};
use super::ledger::{Ledger, Printed, Totals};
use super::mobile::ARRIVED;
use super::news::TICK_ID;
use crate::item::Status;
use crate::runtime::driver::Shared;
use crate::sys::lock;

/// While all is running, what a sink has lacked for this long counts as lost.
const OVERDUE: Duration = Duration::from_secs(20);
/// Lines that wait for the narrator.
const MAX_REMARKS: usize = 20;

/// What the children's output has told us.
#[derive(Default)]
pub(super) struct Heard {
    pub(super) ledger: Ledger,
    pub(super) listening: BTreeSet<usize>,
    /// The news flows, and the buttons may be pressed.
    pub(super) open: bool,
    pub(super) mobile_site: usize,
    /// The source has had an answer for every item.
    pub(super) published: bool,
    pub(super) refused: u64,
    /// The latest story that the mobile sink got.
    pub(super) headline: Option<String>,
    pub(super) remarks: VecDeque<String>,
    last_words: BTreeMap<Role, String>,
    /// Unset while something that we killed is down.
    whole_since: Option<Instant>,
}

impl Heard {
    fn hear(&mut self, now: Instant, role: Role, line: Line) {
        match (role, line) {
            (Role::Source, Line::End) => self.published = true,
            (_, Line::End) => {}
            (_, Line::Data(line)) => match (role, serde_json::from_str(&line)) {
                (Role::Sink(sink), Ok(item)) => self.deliver(now, sink, item),
                (_, Ok(ack)) => self.ledger.ack(now, ack),
                (_, Err(error)) => self.remark(format!("{role} printed a bad line: {error}")),
            },
            (Role::Sink(sink), Line::Message(message)) if message == "listening" => {
                self.listening.insert(sink);
            }
            (_, Line::Message(message)) => {
                if let Some(site) = message.strip_prefix(ARRIVED) {
                    self.mobile_site = usize::from(site == "1");
                } else if let Some((_, cause)) = message.split_once("the item is refused: ") {
                    self.refused += 1;
                    self.remark(format!("an item is refused: {cause}"));
                }
                self.last_words.insert(role, message);
            }
        }
    }

    fn deliver(&mut self, now: Instant, sink: usize, item: Printed) {
        self.ledger.deliver(now, sink, &item);
        if sink == MOBILE && !item.id.starts_with(TICK_ID) {
            self.headline = Some(match item.status {
                Status::Usable => item.headline,
                status => format!("({status}) {}", item.headline),
            });
        }
    }

    pub(super) fn remark(&mut self, remark: String) {
        if self.remarks.len() < MAX_REMARKS {
            self.remarks.push_back(remark);
        }
    }

    pub(super) fn totals(&self) -> Totals {
        let could_arrive = |acked_at: Instant| self.whole_since.map(|since| since.max(acked_at));
        (self.ledger).totals(|at| could_arrive(at).is_some_and(|since| since.elapsed() > OVERDUE))
    }
}

pub(super) struct DemoControls {
    pub(super) domains: [u16; 2],
    children: Mutex<ChildProcesses>,
    heard: Arc<Shared<Heard>>,
}

impl DemoControls {
    pub(super) fn new() -> io::Result<Self> {
        let heard = Shared::new(Heard::default());
        let listener = Arc::clone(&heard);
        let children = ChildProcesses::new(move |role, line| {
            let mut heard = listener.lock();
            heard.hear(Instant::now(), role, line);
        })?;
        Ok(Self {
            domains: children.domains,
            children: Mutex::new(children),
            heard,
        })
    }

    pub(super) fn children(&self) -> MutexGuard<'_, ChildProcesses> {
        lock(&self.children)
    }

    pub(super) fn heard(&self) -> MutexGuard<'_, Heard> {
        self.heard.lock()
    }

    pub(super) fn name(&self, role: Role) -> String {
        match role {
            Role::Replica(site, _) => format!("{role} of domain {}", self.domains[site]),
            _ => role.to_string(),
        }
    }

    /// Returns what was done, in words, unless there was nothing to do.
    pub(super) fn kill(&self, role: Role) -> Option<String> {
        let mut children = self.children();
        let process = children.kill(role)?;
        let mut heard = self.heard();
        heard.whole_since = None;
        heard.ledger.forget_pauses();
        Some(format!("kill -9 {process}: {}", self.name(role)))
    }

    /// Returns what was done, in words, unless there was nothing to do.
    pub(super) fn start(&self, role: Role) -> io::Result<Option<String>> {
        let mut children = self.children();
        let process = children.start(role)?;
        if (Role::replicas().chain([Role::Relay])).all(|role| children.is_running(role)) {
            self.heard().whole_since.get_or_insert_with(Instant::now);
        }
        Ok(process.map(|process| format!("starting {}, as process {process}", self.name(role))))
    }

    /// Returns what was done, in words.
    pub(super) fn move_sink(&self, site: usize) -> io::Result<String> {
        self.heard().ledger.forget_pauses();
        if let Some(Some(orders)) = self.children().input(Role::Sink(MOBILE)) {
            orders.write_all(format!("{site}\n").as_bytes())?;
        }
        Ok(format!(
            "moving {} to domain {}",
            Role::Sink(MOBILE),
            self.domains[site]
        ))
    }

    /// A process that ended of itself, and its last words.
    pub(super) fn dropout(&self) -> Option<(Role, String)> {
        let role = self.children().dropout()?;
        let mut heard = self.heard();
        if matches!(role, Role::Replica(..) | Role::Relay) {
            heard.whole_since = None;
        }
        let words = heard.last_words.remove(&role).unwrap_or_default();
        Some((
            role,
            format!("{} ended; it last said {words:?}", self.name(role)),
        ))
    }
}
