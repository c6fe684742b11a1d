//! Decides when to believe a gap. What one replica has removed, another may still hold.
//!
//! Each member that has got far enough is asked once. The gap is then taken from the one that has
//! removed least, as it is by then: asking again could go on for as long as retention does.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::address::ReplicaId;
use super::batch::Batch;
use super::journal::{Heads, JournalId, MAX_JOURNALS};
use super::live_replicas::{LiveReplicas, Seen};
use super::time::{Moment, Now};

/// How long a member that is silent, or does not answer, keeps a gap open. Enough for a restart.
pub(crate) const MEMBER_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(crate) struct Gaps {
    /// Our own id, if we are a member.
    own: Option<ReplicaId>,
    /// What each replica first said is gone, of the items that we need next.
    reports: BTreeMap<JournalId, BTreeMap<ReplicaId, RangeInclusive<u64>>>,
    last_declined: Option<JournalId>,
    unreachable_since: BTreeMap<ReplicaId, Moment>,
}

impl Gaps {
    pub(crate) fn of_member(id: ReplicaId) -> Self {
        Self {
            own: Some(id),
            ..Self::default()
        }
    }

    /// Whether to take this gap, which continues `heads`.
    pub(crate) fn accept(
        &mut self,
        now: Now,
        live_replicas: &LiveReplicas,
        heads: &Heads,
        from: ReplicaId,
        gap: &Batch,
    ) -> bool {
        let (journal, next) = (gap.journal, heads.get(gap.journal) + 1);
        if self.reports.len() >= MAX_JOURNALS && !self.reports.contains_key(&journal) {
            return false;
        }
        let reports = self.reports.entry(journal).or_default();
        reports.retain(|_, gone| gone.contains(&next));
        let gone_through = *reports.entry(from).or_insert(next..=gap.last).end();
        let least = self.least_removed(now, live_replicas, journal, next);
        let is_believed = least.is_none_or(|(through, _)| gone_through <= through)
            && !self.awaits_member(now, live_replicas, journal);
        if !is_believed {
            self.last_declined = Some(journal);
        }
        is_believed
    }

    /// Forgets the gaps that `heads` have passed, and returns whom to ask about one that is left.
    /// Call it at least once in each beacon period.
    pub(crate) fn review(
        &mut self,
        now: Now,
        live_replicas: &LiveReplicas,
        heads: &Heads,
        is_reachable: impl Fn(&Seen) -> bool,
    ) -> Option<ReplicaId> {
        self.reports.retain(|&journal, reports| {
            reports.retain(|_, gone| *gone.end() > heads.get(journal));
            !reports.is_empty()
        });
        let before = std::mem::take(&mut self.unreachable_since);
        let &first = self.reports.keys().next()?;
        let unreachable = live_replicas.alive(now).filter(|seen| !is_reachable(seen));
        self.unreachable_since = unreachable
            .map(|seen| seen.beacon.id)
            .map(|id| (id, before.get(&id).copied().unwrap_or(now.steady)))
            .collect();
        let journal = self
            .last_declined
            .filter(|j| self.reports.contains_key(j))
            .unwrap_or(first);
        let (_, replica) =
            self.least_removed(now, live_replicas, journal, heads.get(journal) + 1)?;
        Some(replica).filter(|id| !self.unreachable_since.contains_key(id))
    }

    /// Of the replicas that have reached the item `next`, the one whose gap ends first, and where.
    /// One that has reported none counts as having removed nothing.
    fn least_removed(
        &self,
        now: Now,
        live_replicas: &LiveReplicas,
        journal: JournalId,
        next: u64,
    ) -> Option<(u64, ReplicaId)> {
        let is_given_up = |id| {
            let since = self.unreachable_since.get(&id);
            since.is_some_and(|&since| now.since(since) > MEMBER_TIMEOUT)
        };
        let gone_through = |id| {
            let gone = self.reports.get(&journal)?.get(&id)?;
            gone.contains(&next).then_some(*gone.end())
        };
        live_replicas
            .alive(now)
            .filter(|seen| seen.heads.get(journal) >= next && !is_given_up(seen.beacon.id))
            .map(|seen| (gone_through(seen.beacon.id).unwrap_or(0), seen.beacon.id))
            .min()
    }

    /// Some member may hold the journal, and has yet to say.
    pub(crate) fn awaits_member(
        &self,
        now: Now,
        live_replicas: &LiveReplicas,
        journal: JournalId,
    ) -> bool {
        let members = live_replicas
            .alive(now)
            .flat_map(|seen| &seen.beacon.members);
        members
            .filter(|&&id| Some(id) != self.own)
            .any(|&id| match live_replicas.get(now, id) {
                Some(seen) => !seen.is_fully_known() && seen.heads.get(journal) == 0,
                None => live_replicas.silence(now, id) < MEMBER_TIMEOUT,
            })
    }
}
