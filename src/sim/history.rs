//! What was published, acked and handed over, and the promises that it is judged by.

use std::collections::{BTreeMap, BTreeSet};

use super::acks::{Acks, Content};
use super::node::NodeId;
use super::plain::WriterId;
use crate::protocol::journal::{Heads, Position};
use crate::protocol::message::Outcome;
use crate::protocol::record::Record;
use crate::protocol::replica::shelf::Write;
use crate::protocol::sink::Sink;
use crate::protocol::source::Settled;
use crate::protocol::time::Moment;
use crate::{Event, Item, Notice, Priority, SinkQos, Start, Status};

/// Three lanes, each with its limit, a reply and a stash.
const MAX_INBOX_BYTES: usize = 12 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    /// With which run of it.
    Source(NodeId, u64),
    Plain(WriterId),
}

struct Published {
    source: Origin,
    item: Item,
    content: Content,
    settled: Option<Settled>,
}

/// The positions between two cursors.
struct Span([Heads; 2]);

impl Span {
    fn contains(&self, position: Position) -> bool {
        !self.0[0].holds(position) && self.0[1].holds(position)
    }
}

#[derive(Default)]
pub(super) struct Reader {
    topics: Vec<String>,
    /// It is owed the items from this ticket on.
    owed_from: Option<usize>,
    /// Its policies may drop what it is owed, with a notice.
    may_skip: bool,
    pub(super) items: Vec<(Moment, Item)>,
    pub(super) notices: Vec<(Moment, Notice)>,
    /// What its cursor passed with each notice: a gap, and an item that was left out by design.
    gaps: Vec<Span>,
    skips: Vec<Span>,
    tickets: BTreeSet<usize>,
    latest: BTreeMap<(Origin, Priority), usize>,
    versions: BTreeMap<String, u32>,
}

#[derive(Default)]
pub(super) struct History {
    published: Vec<Published>,
    tickets: BTreeMap<String, usize>,
    pub(super) readers: BTreeMap<NodeId, Reader>,
    /// Retention is short, or a sink best-effort, so gaps are no fault.
    pub(super) allows_gaps: bool,
    /// A store was lost, so a majority may lack an acked item for a while.
    pub(super) allows_orphans: bool,
    /// The sources that had to open a new session.
    pub(super) orphaned: BTreeSet<NodeId>,
    /// Where each content lies. In more than one place, it has twins.
    copies: BTreeMap<Content, BTreeSet<Position>>,
    pub(super) acks: Acks,
    /// A replica may miss a plain item, and another then supplies it late.
    pub(super) allows_late_plain_news: bool,
}

impl Reader {
    pub(super) fn headlines(&self) -> Vec<&str> {
        self.items
            .iter()
            .map(|(_, item)| &item.headline[..])
            .collect()
    }

    pub(super) fn told(&self) -> Vec<String> {
        self.notices
            .iter()
            .map(|(_, notice)| notice.to_string())
            .collect()
    }

    /// How many items it was told it would not get: through gaps, and by design.
    pub(super) fn excused(&self) -> (u64, u64) {
        self.notices
            .iter()
            .fold((0, 0), |(gaps, skips), (_, notice)| match notice {
                Notice::Gap { count } => (gaps + count, skips),
                Notice::Skipped { count, .. } => (gaps, skips + count),
                Notice::Dropped { .. } => (gaps, skips + 1),
                _ => (gaps, skips),
            })
    }

    fn wants(&self, item: &Item) -> bool {
        let topic_fits = item.topics.iter().any(|topic| self.topics.contains(topic));
        self.topics.is_empty() || topic_fits || item.status != Status::Usable
    }
}

impl History {
    pub(super) fn add_reader(&mut self, sink: NodeId, qos: &SinkQos) {
        let reader = Reader {
            topics: qos.filter.topics.clone(),
            // With retention, "all" is whatever is left at the start.
            owed_from: (qos.start == Start::All && !self.allows_gaps).then_some(0),
            may_skip: qos.min_separation.is_some() && !qos.paced,
            ..Reader::default()
        };
        self.readers.insert(sink, reader);
    }

    pub(super) fn published(&mut self, source: Origin, item: Item, record: &Record) -> usize {
        let ticket = self.published.len();
        self.tickets.entry(item.headline.clone()).or_insert(ticket);
        self.published.push(Published {
            source,
            item,
            content: (record.story(), record.digest()),
            settled: None,
        });
        ticket
    }

    pub(super) fn outcome(&self, ticket: usize) -> Option<&Settled> {
        self.published[ticket].settled.as_ref()
    }

    pub(super) fn written(&mut self, writes: &[Write]) {
        for write in writes {
            let Write::Row(_, batch, _) = write else {
                continue;
            };
            for entry in &batch.entries {
                let (journal, index) = (batch.journal, entry.index);
                let copies = self.copies.entry((entry.story, entry.digest));
                copies.or_default().insert(Position { journal, index });
            }
        }
    }

    fn lies_in(&self, content: Content, spans: &[Span]) -> bool {
        let mut copies = self.copies.get(&content).into_iter().flatten();
        copies.any(|&copy| spans.iter().any(|span| span.contains(copy)))
    }

    pub(super) fn headline_of(&self, content: Content) -> &str {
        let published = self.published.iter().find(|p| p.content == content);
        published.map_or("a stranger's item", |published| &published.item.headline)
    }

    pub(super) fn acked(&self) -> usize {
        self.published
            .iter()
            .filter(|published| is_acked(published))
            .count()
    }

    pub(super) fn settled(&mut self, ticket: usize, how: Settled) {
        let published = &mut self.published[ticket];
        assert_eq!(
            published.settled.replace(how),
            None,
            "an item was settled twice"
        );
        assert!(
            !is_acked(published) || self.acks.acked.contains(&published.content),
            "promise 1: {} counts as acked, and no replica acked it",
            published.item.headline
        );
    }

    pub(super) fn watch(&mut self, id: NodeId, sink: &Sink) {
        assert!(
            sink.inbox.bytes() <= MAX_INBOX_BYTES,
            "promise 5: sink {id} holds too much"
        );
        if sink.has_cursor() {
            self.readers
                .get_mut(&id)
                .unwrap()
                .owed_from
                .get_or_insert(self.published.len());
        }
    }

    /// With the sink's cursor before the event, and after it.
    pub(super) fn handed_over(
        &mut self,
        sink: NodeId,
        time: Moment,
        event: Event,
        cursors: [&Heads; 2],
    ) {
        let (reader, read) = (self.readers.get_mut(&sink).unwrap(), cursors[1]);
        let item = match event {
            Event::Item(item) => item,
            Event::Notice(notice) => {
                let passed = Span(cursors.map(Heads::clone));
                match notice {
                    Notice::Gap { .. } => reader.gaps.push(passed),
                    Notice::Skipped { .. } | Notice::Dropped { .. } => reader.skips.push(passed),
                    _ => {}
                }
                return reader.notices.push((time, notice));
            }
        };
        let (headline, ticket) = (&item.headline, self.tickets[&item.headline]);
        let published = &self.published[ticket];
        assert_eq!(
            (&item.id, &item.body),
            (&published.item.id, &published.item.body)
        );
        assert!(
            reader.wants(&item),
            "sink {sink} got {headline} against its filter"
        );
        assert!(
            reader.tickets.insert(ticket),
            "promise 2: sink {sink} got {headline} twice"
        );
        let before = reader
            .latest
            .insert((published.source, item.priority), ticket);
        // A replica that has the cancellation refuses the item, and another may then accept it late.
        let cancels =
            |other: &Published| other.item.id == item.id && other.item.status == Status::Canceled;
        // Its first copy fell into a gap or before the start, next to a number that the cursor keeps open.
        let is_twin_of_missed = || {
            let copies = self.copies.get(&published.content).into_iter().flatten();
            copies.filter(|&&copy| read.holds(copy)).count() > 1
                && (reader.excused().0 > 0 || reader.owed_from > Some(ticket))
        };
        assert!(
            before < Some(ticket)
                || is_twin_of_missed()
                || matches!(published.source, Origin::Source(id, _) if self.orphaned.contains(&id))
                || self.allows_late_plain_news && matches!(published.source, Origin::Plain(_))
                || self.published[ticket + 1..].iter().any(cancels),
            "promise 3: sink {sink} got {headline} after {}",
            self.published[before.unwrap()].item.headline
        );
        let newest = reader.versions.insert(item.id.clone(), item.version);
        assert!(
            newest <= Some(item.version),
            "sink {sink} got {headline} after a later version"
        );
        reader.items.push((time, item));
    }

    /// For when all is quiet.
    pub(super) fn judge(&self, reads: impl Fn(NodeId) -> bool) {
        assert!(
            self.allows_orphans || self.orphaned.is_empty(),
            "a source was orphaned with no store lost"
        );
        let mut last_versions = BTreeMap::new();
        for Published { item, .. } in &self.published {
            last_versions.insert(&item.id, &item.headline);
        }
        for (&sink, reader) in self.readers.iter().filter(|&(&sink, _)| reads(sink)) {
            assert!(
                self.allows_gaps || reader.gaps.is_empty(),
                "promise 2: sink {sink} met a gap within retention"
            );
            let owed = self.published.iter().skip(reader.owed_from.unwrap());
            for Published { item, content, .. } in owed.filter(|published| is_acked(published)) {
                let headline = &item.headline;
                if !reader.wants(item)
                    || reader.tickets.contains(&self.tickets[headline])
                    || self.lies_in(*content, &reader.gaps)
                {
                    continue;
                }
                assert!(
                    reader.may_skip
                        || item.expires.is_some()
                        || last_versions[&item.id] != headline,
                    "promise 2: sink {sink} silently lost {headline}"
                );
                assert!(
                    self.lies_in(*content, &reader.skips),
                    "promise 2: sink {sink} was not told of {headline}"
                );
            }
        }
    }
}

fn is_acked(published: &Published) -> bool {
    matches!(
        published.settled,
        Some(Settled::Answered(
            Outcome::Stored(_) | Outcome::Duplicate(_)
        ))
    )
}
