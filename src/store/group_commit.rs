//! Lets a trickle of small writes share syncs. Alone, each would cost three pages and a flush.

use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use crate::item::Priority;
use crate::protocol::replica::storage::Write;

/// A sync begins this long after the last at the earliest, unless it has cause to hurry.
const PERIOD: Duration = Duration::from_micros(2500);
/// This much is worth a sync of its own.
const ENOUGH_BYTES: usize = 32 << 10;
/// Sources that wait for their acks send together, and then nothing until we sync.
const TOGETHER: Duration = Duration::from_micros(500);
/// After this many waits in a row that brought nothing later than that,
const VAIN_WAITS: u32 = 2;
/// this many syncs do not wait.
const PROMPT_SYNCS: u32 = 100;

#[derive(Default)]
pub(super) struct GroupCommit {
    last_sync: Option<Instant>,
    vain_waits: u32,
    prompt_syncs: u32,
}

impl GroupCommit {
    /// Adds what else should go into the sync of `writes`.
    pub(super) fn gather(&mut self, writes: &mut Vec<Write>, queue: &Receiver<Vec<Write>>) {
        writes.extend(queue.try_iter().flatten());
        let began = Instant::now();
        if let Some(until) = self.wait_until(began, writes) {
            let mut latest = began;
            while !is_urgent(writes)
                && let Some(left) = until.checked_duration_since(Instant::now())
                && let Ok(more) = queue.recv_timeout(left)
            {
                writes.extend(more);
                latest = Instant::now();
            }
            self.note_wait(latest - began);
        }
        self.last_sync = Some(Instant::now());
    }

    fn wait_until(&mut self, now: Instant, writes: &[Write]) -> Option<Instant> {
        if self.prompt_syncs > 0 {
            self.prompt_syncs -= 1;
            return None;
        }
        let until = self.last_sync? + PERIOD;
        (now + TOGETHER < until && !is_urgent(writes)).then_some(until)
    }

    /// `spread` is the time from a wait's start to the last write that it brought.
    fn note_wait(&mut self, spread: Duration) {
        self.vain_waits = if spread < TOGETHER {
            self.vain_waits + 1
        } else {
            0
        };
        if self.vain_waits >= VAIN_WAITS {
            (self.vain_waits, self.prompt_syncs) = (0, PROMPT_SYNCS);
        }
    }
}

fn is_urgent(writes: &[Write]) -> bool {
    let mut bytes = 0;
    writes.iter().any(|write| match write {
        Write::Row(_, batch, _) => {
            bytes += batch.weight();
            bytes >= ENOUGH_BYTES || batch.journal.priority() == Priority::Gold
        }
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::protocol::batch::Batch;
    use crate::protocol::journal::JournalId;
    use crate::protocol::replica::storage::{LogOffset, RowHeader};

    fn row(priority: Priority, bytes: usize) -> [Write; 1] {
        let mut batch = Batch::empty(JournalId::new(1, priority), 1, 1);
        batch.records = vec![0; bytes].into();
        let header = RowHeader {
            offset: LogOffset::default(),
            journal: batch.journal,
            first: 1,
            last: 1,
            stored_at: batch.stored_at,
            kept_at: batch.stored_at,
        };
        [Write::Row(header, Arc::new(batch), Vec::new())]
    }

    fn just_synced() -> (GroupCommit, Instant) {
        let now = Instant::now();
        let group_commit = GroupCommit {
            last_sync: Some(now),
            ..GroupCommit::default()
        };
        (group_commit, now)
    }

    #[test]
    fn only_a_small_write_soon_after_a_sync_waits_and_gold_never() {
        let ((mut group_commit, now), small) = (just_synced(), row(Priority::Silver, 1000));
        assert_eq!(group_commit.wait_until(now, &small), Some(now + PERIOD));
        assert_eq!(group_commit.wait_until(now + PERIOD, &small), None);
        for urgent in [row(Priority::Gold, 1), row(Priority::Basic, ENOUGH_BYTES)] {
            assert_eq!(group_commit.wait_until(now, &urgent), None);
        }
    }

    #[test]
    fn a_source_that_awaits_each_ack_is_seldom_kept_waiting() {
        let waits_of_a_thousand = |spread| {
            let ((mut group_commit, now), small) = (just_synced(), row(Priority::Basic, 1000));
            let mut waits = 0;
            for _ in 0..1000 {
                if group_commit.wait_until(now, &small).is_some() {
                    group_commit.note_wait(spread);
                    waits += 1;
                }
            }
            waits
        };
        assert_eq!(waits_of_a_thousand(Duration::ZERO), 20);
        assert_eq!(waits_of_a_thousand(2 * TOGETHER), 1000);
    }
}
