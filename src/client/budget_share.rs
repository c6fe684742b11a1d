//! Keeps a sink within a budget that it shares with others.

use std::convert::Infallible;
use std::sync::Arc;

use tokio::sync::Notify;

use crate::protocol::sink::Sink;
use crate::protocol::time::Now;
use crate::sys::budget::{Budget, Permit, Standing};

/// The sink's place in the line for pulls.
enum Pull {
    Unwanted,
    Waiting,
    Permitted(Permit),
    Open { _permit: Permit },
}

pub(super) struct BudgetShare {
    pull: Pull,
    wanted: Arc<Notify>,
}

impl BudgetShare {
    pub(super) fn new(sink: &mut Sink, budget: &Arc<Budget>, wanted: &Arc<Notify>) -> Self {
        sink.inbox.budget = Some(Arc::clone(budget));
        sink.inbox.may_pull = false;
        Self {
            pull: Pull::Unwanted,
            wanted: Arc::clone(wanted),
        }
    }

    pub(super) fn permit(&mut self, sink: &mut Sink, permit: Permit) {
        self.pull = Pull::Permitted(permit);
        sink.inbox.may_pull = true;
    }

    /// Call after each turn of the sink.
    pub(super) fn advance(&mut self, sink: &mut Sink, now: Now) {
        if sink.inbox.should_shed(now) {
            sink.shed();
        }
        self.pull = match std::mem::replace(&mut self.pull, Pull::Unwanted) {
            Pull::Waiting => Pull::Waiting,
            Pull::Permitted(_permit) | Pull::Open { _permit } if sink.is_pulling() => {
                Pull::Open { _permit }
            }
            _ if !sink.wants_to_pull(now) => Pull::Unwanted,
            // No replica answers just now.
            permitted @ Pull::Permitted(_) => permitted,
            _ => {
                self.wanted.notify_one();
                Pull::Waiting
            }
        };
        sink.inbox.may_pull = matches!(self.pull, Pull::Permitted(_));
    }
}

/// Stands in line each time that `wanted` is notified.
pub(super) async fn fetch_permits(
    budget: &Budget,
    wanted: &Notify,
    standing: impl Fn() -> Standing,
    permit: impl Fn(Permit),
) -> Infallible {
    loop {
        wanted.notified().await;
        permit(budget.permit_pull(standing()).await);
    }
}
