//! The versions of recent stories, and the withdrawals.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;

use crate::Status;
use crate::protocol::batch::{Batch, Entry, FINAL_VERSION};
use crate::protocol::journal::{JournalId, Position};

/// Republishing is recognised among this many items. They take about 50 MB.
pub(crate) const WINDOW: usize = 1 << 20;
/// Withdrawals outlive retention, in case their story comes late from another domain.
pub(crate) const MAX_WITHDRAWALS: usize = 1 << 19;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Known {
    story: u64,
    digest: u64,
    pub(crate) position: Position,
    pub(crate) version: u32,
    /// A hash of the session and number that it was sent under.
    origin: u32,
}

#[derive(Debug)]
pub(super) enum Verdict {
    New {
        version: u32,
    },
    /// `own` says that this very item was sent before, to another replica or run.
    Held {
        known: Known,
        own: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Refusal {
    /// This version exists, with other content.
    Conflict,
    Canceled,
    Withheld,
    OutOfVersions,
}

/// Finds slots of the ring by a key. It holds no keys, which would triple its size.
#[derive(Debug)]
struct Lookup {
    slots: HashTable<u32>,
    key: fn(&Known) -> (u64, u64),
    hasher: RandomState,
}

impl Lookup {
    fn new(key: fn(&Known) -> (u64, u64)) -> Self {
        Self {
            slots: HashTable::new(),
            key,
            hasher: RandomState::new(),
        }
    }

    fn get<'a>(&self, ring: &'a [Known], key: (u64, u64)) -> Option<&'a Known> {
        self.slot(ring, key).map(|slot| &ring[slot])
    }

    fn slot(&self, ring: &[Known], key: (u64, u64)) -> Option<usize> {
        let is_it = |&slot: &u32| (self.key)(&ring[slot as usize]) == key;
        let slot = self.slots.find(self.hasher.hash_one(key), is_it)?;
        Some(*slot as usize)
    }

    /// Of two slots with one key it keeps the higher version, and returns the other.
    fn insert(&mut self, ring: &[Known], slot: u32) -> Option<u32> {
        let key_of = |&slot: &u32| (self.key)(&ring[slot as usize]);
        let key = key_of(&slot);
        let hash = self.hasher.hash_one(key);
        let Some(held) = self.slots.find_mut(hash, |other| key_of(other) == key) else {
            let rehash = |other: &u32| self.hasher.hash_one(key_of(other));
            self.slots.insert_unique(hash, slot, rehash);
            return None;
        };
        if ring[*held as usize].version > ring[slot as usize].version {
            return Some(slot);
        }
        Some(std::mem::replace(held, slot))
    }

    fn remove(&mut self, ring: &[Known], slot: u32) {
        if !self.slots.is_empty() {
            let hash = self.hasher.hash_one((self.key)(&ring[slot as usize]));
            if let Ok(found) = self.slots.find_entry(hash, |&other| other == slot) {
                found.remove();
            }
        }
    }
}

#[derive(Debug)]
pub(crate) struct Stories {
    ring: Vec<Known>,
    /// By slot of the ring. It ends at the last one that was ever signed, so it is often empty.
    signers: Vec<u64>,
    noted: usize,
    latest: Lookup,
    /// Versions that are not the latest. Most stories have none.
    by_version: Lookup,
    by_digest: Lookup,
    /// The last hidden version of each withdrawn story.
    withdrawn: HashMap<u64, u32>,
    withdrawal_order: VecDeque<u64>,
}

impl Default for Stories {
    fn default() -> Self {
        Self {
            ring: Vec::new(),
            signers: Vec::new(),
            noted: 0,
            latest: Lookup::new(|known| (known.story, 0)),
            by_version: Lookup::new(|known| (known.story, known.version.into())),
            by_digest: Lookup::new(|known| (known.story, known.digest)),
            withdrawn: HashMap::new(),
            withdrawal_order: VecDeque::new(),
        }
    }
}

impl Stories {
    pub(crate) fn note_batch(&mut self, batch: &Batch) {
        for entry in &batch.entries {
            self.note(batch.journal, batch.session, entry);
        }
    }

    pub(super) fn note(&mut self, journal: JournalId, session: u64, entry: &Entry) {
        if let Some(version) = entry.withdraws_through() {
            self.withdraw(entry.story, version);
        }
        let known = Known {
            story: entry.story,
            digest: entry.digest,
            position: Position {
                journal,
                index: entry.index,
            },
            version: entry.version,
            origin: origin(session, entry.number),
        };
        // A story stays with whoever signed it, whatever unsigned versions it has.
        let signer = match entry.signer {
            0 => self.signer(entry.story),
            signer => signer,
        };
        let slot = (self.noted % WINDOW) as u32;
        self.noted += 1;
        if self.ring.len() < WINDOW {
            self.ring.push(known);
        } else {
            for lookup in [&mut self.latest, &mut self.by_version, &mut self.by_digest] {
                lookup.remove(&self.ring, slot);
            }
            self.ring[slot as usize] = known;
        }
        self.set_signer(slot as usize, signer);
        if let Some(older) = self.latest.insert(&self.ring, slot) {
            self.by_version.insert(&self.ring, older);
            self.by_digest.insert(&self.ring, older);
            if self.signer(entry.story) == 0
                && let Some(latest) = self.latest.slot(&self.ring, (entry.story, 0))
            {
                self.set_signer(latest, signer);
            }
        }
    }

    fn set_signer(&mut self, slot: usize, signer: u64) {
        if let Some(held) = self.signers.get_mut(slot) {
            *held = signer;
        } else if signer != 0 {
            self.signers.resize(slot, 0);
            self.signers.push(signer);
        }
    }

    pub(crate) fn withdraw(&mut self, story: u64, through: u32) {
        let hidden = self.withdrawn.entry(story).or_insert_with(|| {
            self.withdrawal_order.push_back(story);
            through
        });
        *hidden = through.max(*hidden);
        if self.withdrawal_order.len() > MAX_WITHDRAWALS
            && let Some(oldest) = self.withdrawal_order.pop_front()
        {
            self.withdrawn.remove(&oldest);
        }
    }

    pub(super) fn latest_version(&self, story: u64) -> Option<u32> {
        let latest = self.latest.get(&self.ring, (story, 0));
        latest.map(|known| known.version)
    }

    /// Whose story it is, or 0.
    pub(super) fn signer(&self, story: u64) -> u64 {
        if self.signers.is_empty() {
            return 0;
        }
        let slot = self.latest.slot(&self.ring, (story, 0));
        slot.and_then(|slot| self.signers.get(slot).copied())
            .unwrap_or(0)
    }

    pub(crate) fn is_withdrawn(&self, entry: &Entry) -> bool {
        entry.status == Status::Usable && entry.version <= self.hidden_through(entry.story)
    }

    fn hidden_through(&self, story: u64) -> u32 {
        self.withdrawn.get(&story).copied().unwrap_or(0)
    }

    /// Where the latest version of the entry's story is, if that is a later one.
    pub(super) fn successor(&self, entry: &Entry) -> Option<Position> {
        self.by_version
            .get(&self.ring, (entry.story, entry.version.into()))?;
        let latest = self.latest.get(&self.ring, (entry.story, 0))?;
        (latest.version > entry.version).then_some(latest.position)
    }

    /// Decides what becomes of a submitted entry, whose version is 0 if the source stated none.
    pub(super) fn judge(
        &self,
        entry: &Entry,
        session: u64,
        revises: bool,
    ) -> Result<Verdict, Refusal> {
        let origin = origin(session, entry.number);
        let latest = self.latest.get(&self.ring, (entry.story, 0));
        let stated = entry.version != 0;
        if let Some(latest) = latest {
            let twin = self.by_digest.get(&self.ring, (entry.story, entry.digest));
            let key = (entry.story, entry.version.into());
            let namesake = self.by_version.get(&self.ring, key);
            let candidates = || [Some(latest), namesake, twin].into_iter().flatten();
            let is_repeat = |known: &&Known| {
                let same_version = if stated {
                    known.version == entry.version
                } else {
                    !revises || known.version == latest.version || known.origin == origin
                };
                known.digest == entry.digest && same_version
            };
            if let Some(&known) = candidates().find(is_repeat) {
                let own = known.origin == origin;
                return Ok(Verdict::Held { known, own });
            }
            // A withdrawal may name the very version that it withdraws.
            let is_taken = candidates().any(|known| known.version == entry.version);
            if is_taken && entry.status == Status::Usable {
                return Err(Refusal::Conflict);
            }
        }
        let hidden = self.hidden_through(entry.story);
        let highest = latest.map_or(0, |latest| latest.version);
        let version = match (stated, hidden) {
            (true, _) => entry.version,
            (false, FINAL_VERSION) => highest.saturating_add(1),
            (false, _) => highest.max(hidden).saturating_add(1),
        };
        if hidden == FINAL_VERSION && entry.status != Status::Canceled && version > highest {
            Err(Refusal::Canceled)
        } else if hidden > 0 && latest.is_none() && !stated && !revises {
            // The held text is forgotten, so this may well be it, sent again.
            Err(Refusal::Withheld)
        } else if version == FINAL_VERSION {
            Err(Refusal::OutOfVersions)
        } else {
            Ok(Verdict::New { version })
        }
    }
}

fn origin(session: u64, number: u64) -> u32 {
    (session as u32).wrapping_add(number as u32)
}
