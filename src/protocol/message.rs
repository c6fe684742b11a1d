//! Every message, as `idl/protocol.idl` describes it.
//!
//! A message may gain fields only at its end, and `Message` variants only at its end.

use std::sync::Arc;

use bytes::Bytes;
use serde::de::Error as _;
use serde::{Deserialize, Serialize};

use super::address::{Address, ReplicaId};
use super::batch::Batch;
use super::codec::{self, DecodeError};
use super::election::{Algorithm, Vote};
use super::grant::Grant;
use super::journal::baseline::{BaselineStep, Extent};
use super::journal::{Heads, MAX_INDEX, Position};
use super::members::{ChangeMembers, MemberState, MembersAnswer};
use super::seal::Seal;
use super::story::Story;
use super::time::WallTime;
use crate::item::Priority;
use crate::item::filter::Filter;

pub(crate) const PROTOCOL_VERSION: u16 = 1;
/// A reply of half a megabyte that ends with the largest item in each priority.
pub(crate) const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// Bully needs O(n²) messages, and every write goes to every member.
pub(crate) const MAX_MEMBERS: usize = 63;
/// The most that a name or a reason may hold.
pub(crate) const MAX_LABEL_BYTES: usize = 1024;
/// The most that a replica remembers.
pub(crate) const MAX_DURABLE_SINKS: usize = 1024;
/// The smallest record is longer than 32 bytes, so no batch holds more.
const MAX_BATCH_ITEMS: usize = 2048;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Message {
    /// Asks for a `Pong` with the same bytes, to prove that both directions work.
    Ping(Bytes),
    Pong(Bytes),
    Beacon(Arc<Beacon>),
    RelayBeacon(Arc<RelayBeacon>),
    Vote(Vote),
    Submit(Submit),
    Acked(Acked),
    /// No majority holds what this session's `after` names: the source must open a new one.
    Orphaned(u64),
    /// To the peers: a batch that the sender authored or took from a relay.
    Copy(Arc<Batch>),
    /// To the sender of copies: these are now on the disk of this run of the replica.
    Stored(Stored),
    /// The partition's stream.
    Live(Arc<Batch>),
    Pull(Pull),
    Pulled(Pulled),
    Join(Join),
    /// The coordinator's advice: read the partition of this replica.
    Assign(ReplicaId),
    Renew(Renew),
    Leave,
    Locate(Locate),
    Located(Located),
    /// Asks for one item.
    Fetch(Position),
    /// A batch of that index alone. It is `lost` if retention has passed.
    Fetched(Arc<Batch>),
    /// From a relay: news of another domain, or none, to learn what the replica holds.
    Offer(Pulled),
    Took(Took),
    /// The pull of a sink that wants embargoed items too.
    PullEmbargoed(Pull),
    /// Asks for the latest version of a story.
    Find(Find),
    Found(Found),
    /// To the peers: the sender's wall clock. An embargo ends by the clocks of a majority.
    Clock(WallTime),
    /// From a peer or a relay that has met a gap: what became of the stories that were corrected or withdrawn?
    PullStories(PullStories),
    PulledStories(PulledStories),
    /// From a relay, before a gap: the stories of another domain. `Took` answers it.
    OfferStories(PulledStories),
    /// Among the beacons, from a replica that is new, and from all once the members have changed.
    MemberState(Box<MemberState>),
    ChangeMembers(ChangeMembers),
    MembersAnswer(Box<MembersAnswer>),
    /// To anyone who has named an unknown baseline, or may have a new one.
    PullBaselines(PullBaselines),
    PulledBaselines(PulledBaselines),
    /// From a monitor to a replica. Never over a link, which an older relay would close.
    Describe,
    Description(Description),
    /// Among the renewals, from a relay that has a trouble, for the coordinator's beacon.
    Trouble(String),
}

/// A replica's sign of life, ten times a second.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Beacon {
    pub(crate) id: ReplicaId,
    /// Random for each run, and for each fresh store within a run.
    pub(crate) incarnation: u64,
    pub(crate) uptime_ms: u64,
    pub(crate) members: Vec<ReplicaId>,
    /// The peers whose beacons it hears.
    pub(crate) hears: Vec<ReplicaId>,
    pub(crate) algorithm: Algorithm,
    /// Whom it follows, or 0.
    pub(crate) coordinator: ReplicaId,
    pub(crate) epoch: u64,
    /// It has finished starting, and answers clients.
    pub(crate) serving: bool,
    /// It is in touch with a majority.
    pub(crate) quorum: bool,
    /// It takes writes: it has a quorum and a working disk.
    pub(crate) writable: bool,
    pub(crate) sinks: u32,
    pub(crate) items: u64,
    pub(crate) bytes: u64,
    pub(crate) journals: u32,
    /// What is on its disk: every journal, or the busy ones and some of the rest in turn.
    pub(crate) heads: Heads,
    /// DDS samples that it dropped as unreadable.
    pub(crate) undecodable: u64,
    /// What an operator should know, in words.
    pub(crate) troubles: Vec<String>,
}

/// A relay's sign of life, in each of its two domains.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RelayBeacon {
    pub(crate) id: u64,
    /// Its other side, such as `domain 2`.
    pub(crate) far: String,
    /// It has a replica that takes writes on each side.
    pub(crate) connected: bool,
    /// It leaves the copying to another relay between the same domains.
    pub(crate) standby: bool,
    /// Items that this domain lacks, and that the other lacks.
    pub(crate) behind_in: u64,
    pub(crate) behind_out: u64,
    /// Items that it has copied into this domain, and out of it.
    pub(crate) copied_in: u64,
    pub(crate) copied_out: u64,
}

/// Consecutive items of a source's session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Submit {
    pub(crate) session: u64,
    /// The number of the first item. Numbers count from 1.
    pub(crate) first: u64,
    /// The source will send nothing up to this number again.
    pub(crate) settled: u64,
    pub(crate) priority: Priority,
    /// A best-effort session may skip numbers.
    pub(crate) reliable: bool,
    /// Another replica was sent these first.
    pub(crate) resent: bool,
    /// The `after` of the last ack.
    pub(crate) after: Heads,
    pub(crate) sizes: Vec<u32>,
    #[serde(deserialize_with = "codec::shared")]
    pub(crate) records: Bytes,
    /// If not 0, the numbers are those of this writer of another vendor, in any session and order.
    pub(crate) plain_writer: u64,
    /// The source's signature over all of the above.
    pub(crate) seal: Option<Box<Seal>>,
    /// Set where a customer is behind it. The first release lacks it.
    #[serde(deserialize_with = "codec::appended")]
    pub(crate) grant: Option<Box<Grant>>,
}

/// The answer to one `Submit`, once a majority has it on disk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Acked {
    pub(crate) session: u64,
    pub(crate) first: u64,
    /// Where the session's later items must come after.
    pub(crate) after: Heads,
    pub(crate) outcomes: Vec<Outcome>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Outcome {
    /// Stored, as this version.
    Stored(u32),
    /// Already held, as this version.
    Duplicate(u32),
    Refused(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stored {
    /// Plus the generation of its members, as it vouches only under that list.
    pub(crate) incarnation: u64,
    pub(crate) heads: Heads,
}

/// Send me what lies beyond this cursor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pull {
    pub(crate) request: u32,
    /// About how many bytes the reply may hold.
    pub(crate) budget: u32,
    /// The priorities that the asker has room for: basic, silver, gold.
    pub(crate) lanes: [bool; 3],
    /// With nothing to send, hold the request for a while.
    pub(crate) wait: bool,
    /// Only what a majority has on disk.
    pub(crate) committed: bool,
    pub(crate) cursor: Heads,
    /// Set by a sink. Replicas and relays take everything.
    pub(crate) selection: Option<Selection>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Selection {
    pub(crate) filter: Filter,
    pub(crate) latest_only: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pulled {
    pub(crate) request: u32,
    /// The budget ran out first.
    pub(crate) more: bool,
    pub(crate) batches: Vec<Arc<Batch>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Took {
    pub(crate) request: u32,
    /// All that the replica now holds.
    pub(crate) heads: Heads,
}

/// A sink asks the coordinator for a partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Join {
    pub(crate) cause: JoinCause,
    pub(crate) state: Renew,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum JoinCause {
    Started,
    FailedOver,
    Roamed,
}

/// Where a sink reads, and how it fares.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Renew {
    pub(crate) replica: ReplicaId,
    /// It listens to the partition's stream, and does not only pull.
    pub(crate) live: bool,
    pub(crate) delivered: u64,
    /// Items that its replica holds and it has not read.
    pub(crate) behind: u64,
    pub(crate) missed_deadlines: u64,
    /// How often it met a source that offers a longer deadline than it asks for.
    pub(crate) mismatches: u64,
    pub(crate) name: String,
    /// Of a durable sink with a name: how many items its cursor has passed. The first release lacks it.
    #[serde(deserialize_with = "codec::appended")]
    pub(crate) passed: Option<u64>,
}

/// What a replica tells only when it is asked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Description {
    pub(crate) incarnation: u64,
    /// Its release.
    pub(crate) version: String,
    pub(crate) sinks: Vec<DurableSink>,
}

/// The last that a replica has heard of a durable sink with a name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DurableSink {
    pub(crate) name: String,
    pub(crate) passed: u64,
    pub(crate) silent_ms: u64,
}

/// Asks where a sink with no cursor should start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Locate {
    /// Start with what was stored from this time on,
    pub(crate) since: WallTime,
    /// or, unless this is 0, with this many of the latest items that pass the filter.
    pub(crate) last: u32,
    pub(crate) filter: Filter,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Located {
    /// The larger, the better the answer: the sum of the replica's heads or, if it holds fewer
    /// than the `last` items that were asked for, how many.
    pub(crate) known: u64,
    pub(crate) cursor: Heads,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Find {
    pub(crate) story: u64,
    /// With its text, even if that is under embargo.
    pub(crate) embargoed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Found {
    pub(crate) story: u64,
    /// A batch of that version alone, unless the story is unknown. Its fate is `Expired` if
    /// retention has removed the text.
    pub(crate) latest: Option<Arc<Batch>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PullStories {
    pub(crate) request: u32,
    /// The `through` of the last answer of this run of the peer, or 0.
    pub(crate) after: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PulledStories {
    pub(crate) request: u32,
    pub(crate) through: u64,
    pub(crate) more: bool,
    pub(crate) stories: Vec<Story>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PullBaselines {
    /// The asker's whole catalogue, which most often is how the other's begins.
    pub(crate) own: Extent,
    /// The `through` of the last answer.
    pub(crate) copied: Extent,
    /// The asker is a replica or a relay, and may be asked in turn.
    pub(crate) spreads: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PulledBaselines {
    pub(crate) through: Extent,
    pub(crate) whole: Extent,
    pub(crate) steps: Vec<BaselineStep>,
}

impl Beacon {
    pub(crate) fn names_all(&self) -> bool {
        self.heads.journals() >= self.journals as usize
    }
}

impl Submit {
    pub(crate) fn last(&self) -> u64 {
        self.first + self.sizes.len() as u64 - 1
    }

    pub(crate) fn weight(&self) -> usize {
        let topics = self.grant.iter().flat_map(|grant| &grant.topics);
        let grant: usize = topics.map(|topic| 24 + topic.len()).sum();
        64 + self.after.len() * 16 + self.sizes.len() * 4 + self.records.len() + grant
    }

    fn is_sound(&self) -> bool {
        let sizes: u64 = self.sizes.iter().copied().map(u64::from).sum();
        (1..MAX_INDEX / 2).contains(&self.first)
            && self.settled < self.first
            && (1..=MAX_BATCH_ITEMS).contains(&self.sizes.len())
            && sizes == self.records.len() as u64
            && self.records.len() <= super::record::MAX_RECORD_BYTES
            && self.after.is_sound()
            && self.grant.iter().all(|grant| grant.is_sound())
    }
}

impl Message {
    pub(crate) fn encode(&self) -> Vec<u8> {
        codec::encode(self, self.weight())
    }

    /// Also refuses what is well formed but makes no sense, so the machines need not.
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        codec::decode::<Self>(bytes)?.checked()
    }

    /// Copies no large batch.
    pub(crate) fn decode_shared(bytes: &Bytes) -> Result<Self, DecodeError> {
        codec::decode_shared::<Self>(bytes)?.checked()
    }

    fn checked(self) -> Result<Self, DecodeError> {
        Some(self)
            .filter(Self::is_sound)
            .ok_or_else(|| DecodeError::custom("a field is out of range"))
    }

    /// Those that cover every journal, and so may name baselines.
    pub(crate) fn heads(&self) -> Option<&Heads> {
        match self {
            Self::Beacon(beacon) => Some(&beacon.heads),
            Self::Pull(pull) | Self::PullEmbargoed(pull) => Some(&pull.cursor),
            Self::Took(Took { heads, .. }) | Self::Located(Located { cursor: heads, .. }) => {
                Some(heads)
            }
            Self::MemberState(state) => Some(&state.held),
            _ => None,
        }
    }

    pub(crate) fn with_heads(&self, new: Heads) -> Self {
        let mut message = self.clone();
        match &mut message {
            Self::Beacon(beacon) => Arc::make_mut(beacon).heads = new,
            Self::Pull(pull) | Self::PullEmbargoed(pull) => pull.cursor = new,
            Self::Took(Took { heads, .. }) | Self::Located(Located { cursor: heads, .. }) => {
                *heads = new
            }
            Self::MemberState(state) => state.held = new,
            _ => {}
        }
        message
    }

    /// A beacon that names another replica than its sender.
    pub(crate) fn is_misattributed(&self, from: Address) -> bool {
        matches!(self, Self::Beacon(beacon) if from != Address::replica(beacon.id))
    }

    fn is_sound(&self) -> bool {
        let short = |label: &String| label.len() <= MAX_LABEL_BYTES;
        let sound = |filter: &Filter| filter.validate().is_ok();
        match self {
            Self::Beacon(beacon) => {
                beacon.members.contains(&beacon.id)
                    && !beacon.members.contains(&0)
                    && beacon.members.len().max(beacon.hears.len()) <= MAX_MEMBERS
                    && beacon.epoch <= MAX_INDEX
                    && beacon.heads.is_sound()
                    && beacon.troubles.len() <= 64
                    && beacon.troubles.iter().all(short)
            }
            Self::RelayBeacon(beacon) => short(&beacon.far),
            Self::Vote(vote) => vote.epoch <= MAX_INDEX,
            Self::Submit(submit) => submit.is_sound(),
            Self::Acked(Acked { after: heads, .. })
            | Self::Stored(Stored { heads, .. })
            | Self::Took(Took { heads, .. })
            | Self::Located(Located { cursor: heads, .. }) => heads.is_sound(),
            Self::Copy(batch) | Self::Live(batch) | Self::Fetched(batch) => batch.is_sound(),
            Self::Found(found) => found.latest.iter().all(|batch| batch.is_sound()),
            Self::PulledStories(reply) | Self::OfferStories(reply) => {
                reply.stories.iter().all(Story::is_sound)
            }
            Self::MemberState(state) => state.is_sound(),
            Self::PullBaselines(_) | Self::Describe => true,
            Self::Description(Description { version, sinks, .. }) => {
                short(version)
                    && sinks.len() <= MAX_DURABLE_SINKS
                    && sinks.iter().all(|sink| short(&sink.name))
            }
            Self::Trouble(trouble) => short(trouble),
            Self::PulledBaselines(page) => page.steps.iter().all(BaselineStep::is_sound),
            Self::MembersAnswer(answer) => answer.is_sound(),
            Self::Find(_) | Self::Clock(_) | Self::PullStories(_) | Self::ChangeMembers(_) => true,
            Self::Pull(pull) | Self::PullEmbargoed(pull) => {
                pull.cursor.is_sound() && pull.selection.iter().all(|s| sound(&s.filter))
            }
            Self::Pulled(pulled) | Self::Offer(pulled) => {
                pulled.batches.iter().all(|batch| batch.is_sound())
            }
            Self::Join(Join { state, .. }) | Self::Renew(state) => short(&state.name),
            Self::Locate(locate) => sound(&locate.filter),
            Self::Fetch(position) => (1..=MAX_INDEX).contains(&position.index),
            Self::Ping(_) | Self::Pong(_) | Self::Orphaned(_) | Self::Assign(_) | Self::Leave => {
                true
            }
        }
    }

    /// The queue that this waits in. `None` is for small protocol messages, which pass all news.
    pub(crate) fn priority(&self) -> Option<Priority> {
        match self {
            Self::Submit(submit) => Some(submit.priority),
            Self::PulledStories(_) | Self::OfferStories(_) => Some(Priority::Basic),
            Self::Found(found) => found.latest.as_ref().map(|batch| batch.journal.priority()),
            Self::Copy(batch) | Self::Live(batch) | Self::Fetched(batch) => {
                Some(batch.journal.priority())
            }
            Self::Pulled(pulled) | Self::Offer(pulled) => {
                pulled.batches.iter().map(|b| b.journal.priority()).max()
            }
            _ => None,
        }
    }

    /// About how much memory this holds.
    pub(crate) fn weight(&self) -> usize {
        128 + match self {
            Self::Ping(bytes) | Self::Pong(bytes) => bytes.len(),
            Self::Beacon(beacon) => {
                beacon.heads.len() * 16 + beacon.troubles.iter().map(String::len).sum::<usize>()
            }
            Self::Submit(submit) => submit.weight(),
            Self::PulledBaselines(page) => page
                .steps
                .iter()
                .map(|step| 32 + step.positions.len() * 16)
                .sum(),
            Self::MemberState(state) => state.held.len() * 16,
            Self::Description(description) => description
                .sinks
                .iter()
                .map(|sink| 40 + sink.name.len())
                .sum(),
            Self::Trouble(trouble) => trouble.len(),
            Self::PulledStories(reply) | Self::OfferStories(reply) => {
                reply.stories.iter().map(Story::weight).sum()
            }
            Self::Acked(acked) => (acked.after.len() + acked.outcomes.len()) * 16,
            Self::Copy(batch) | Self::Live(batch) | Self::Fetched(batch) => batch.weight(),
            Self::Pulled(pulled) | Self::Offer(pulled) => {
                pulled.batches.iter().map(|batch| batch.weight()).sum()
            }
            Self::Pull(pull) | Self::PullEmbargoed(pull) => pull.weight(),
            Self::Found(found) => found.latest.iter().map(|batch| batch.weight()).sum(),
            Self::Stored(Stored { heads, .. })
            | Self::Took(Took { heads, .. })
            | Self::Located(Located { cursor: heads, .. }) => heads.len() * 16,
            Self::Locate(locate) => filter_weight(&locate.filter),
            Self::Join(Join { state, .. }) | Self::Renew(state) => state.name.len(),
            _ => 0,
        }
    }
}

impl Pull {
    pub(crate) fn weight(&self) -> usize {
        let filter = self.selection.as_ref().map(|s| filter_weight(&s.filter));
        self.cursor.len() * 16 + filter.unwrap_or(0)
    }
}

fn filter_weight(filter: &Filter) -> usize {
    let terms = filter.topics.iter().chain(&filter.sources);
    terms.chain(&filter.words).map(|term| 24 + term.len()).sum()
}
