//! `sub --to dds://…` and `quic://…`: publishes the news anew on another wire.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Kind, Problem, Queued};
use crate::client::Client;
use crate::client::source::Source;
use crate::error::Error;
use crate::item::filter::Topics;
use crate::item::{Item, Status};
use crate::protocol::publish_options::{
    CAME_ANOTHER_WAY, CAME_FROM_HERE, PublishOptions, UNKNOWN_STORY,
};

/// Items that are sent before the first is acked.
pub(super) const WINDOW: usize = 256;
pub(super) const WINDOW_BYTES: usize = 2 << 20;

const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct Wire {
    /// It never gives an item up, so that none overtakes another.
    pub(crate) client: Client,
    pub(crate) source: Source,
    /// Tells this feed's stories from those of another.
    pub(crate) mark: String,
    /// An item crosses with only these of its topics: the other wire may allow the feed no others.
    pub(crate) topics: Topics,
}

impl Wire {
    pub(super) async fn publish(&self, queue: &VecDeque<Queued>) -> Vec<Result<(), Problem>> {
        let publishing = async {
            let mut sent = Vec::new();
            for queued in queue {
                let mut item = Item {
                    version: 0,
                    ..queued.item.clone()
                };
                item.topics.retain(|topic| self.topics.includes(topic));
                sent.push(self.source.send_with(item, self.options(queued)).await);
            }
            let mut outcomes = Vec::new();
            for (pending, queued) in sent.into_iter().zip(queue) {
                outcomes.push(judge(
                    &queued.item,
                    async { pending?.await.map(drop) }.await,
                ));
            }
            outcomes
        };
        let mut publishing = std::pin::pin!(publishing);
        if let Ok(outcomes) = tokio::time::timeout(PATIENCE, &mut publishing).await {
            return outcomes;
        }
        log::warn!("the other wire does not answer; the news waits on this one");
        let outcomes = publishing.await;
        log::info!("the other wire answers again");
        outcomes
    }

    fn options(&self, Queued { item, origin, kind }: &Queued) -> PublishOptions {
        let mut via = origin.lineage.via.clone();
        via.extend([origin.journal.0.to_string(), self.mark.clone()]);
        via.sort();
        via.dedup();
        // If the other wire had the embargoed version, it ends the embargo itself, and this is a duplicate.
        let ends_embargo = origin.lineage.is_reissue && item.embargoed.is_some();
        PublishOptions {
            // The other wire numbers for itself. With this, a return to an earlier text is no duplicate there.
            occurrence: item.version.saturating_sub(1 + u32::from(ends_embargo)),
            lifts_embargo: item.embargoed.is_none(),
            needs_story: item.status != Status::Usable,
            via,
            if_via: (*kind == Kind::IfGiven).then(|| self.mark.clone()),
            ..PublishOptions::new().automatic()
        }
    }

    pub(super) async fn close(self) {
        drop(self.source);
        self.client.close().await;
    }
}

fn judge(item: &Item, outcome: Result<(), Error>) -> Result<(), Problem> {
    let is_needless = |cause: &str| {
        // The id comes first, and could imitate these words.
        let cause = cause.replace(&format!("{:?}", item.id), "");
        let unknown = [CAME_ANOTHER_WAY, UNKNOWN_STORY];
        cause.contains(CAME_FROM_HERE)
            || (item.status != Status::Usable && unknown.iter().any(|words| cause.contains(words)))
    };
    match outcome {
        Ok(()) => Ok(()),
        Err(Error::Rejected(cause)) if is_needless(&cause) => Ok(()),
        Err(Error::Rejected(cause)) => Err(Problem::Refused(cause)),
        Err(error) => Err(Problem::passing(error)),
    }
}
