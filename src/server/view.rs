//! What one stream is told of each event: its filter, its query and its account, in one place.

use std::collections::HashSet;
use std::sync::Arc;

use super::news::News;
use crate::accounts::Account;
use crate::accounts::sight::{Sight, withdrawal, withdrawal_of};
use crate::item::filter::{Condition, Filter, Matcher};
use crate::item::{Item, Status};
use crate::protocol::sink::event::{Event, Notice, Origin};
use crate::qos::policy::SinkQos;
use crate::query::Query;
use crate::query::document::Terms;

/// After this many, any story may have been given.
const MAX_GIVEN: usize = 512;

pub(super) enum Told {
    /// The item of this news, and whether it has notes.
    Whole(Arc<News>, bool),
    Withdrawal(Box<Item>),
    Notice(Notice),
}

impl Told {
    pub(super) fn item(&self) -> Option<&Item> {
        match self {
            Self::Whole(news, true) => news.item(),
            Self::Whole(news, false) => news.without_notes().or(news.item()),
            Self::Withdrawal(item) => Some(item),
            Self::Notice(_) => None,
        }
    }
}

/// The stories that a stream has been given.
pub(super) struct Given(Option<HashSet<u64>>);

impl Given {
    pub(super) fn new(is_resumed: bool) -> Self {
        Self((!is_resumed).then(HashSet::new))
    }

    fn note(&mut self, story: u64) {
        self.0
            .take_if(|stories| stories.insert(story) && stories.len() > MAX_GIVEN);
    }

    fn may_include(&self, story: u64) -> bool {
        self.0
            .as_ref()
            .is_none_or(|stories| stories.contains(&story))
    }
}

pub(super) struct View {
    account: Arc<Account>,
    matcher: Matcher,
    query: Option<Arc<Query>>,
    /// Otherwise what it is told of a hidden version must not depend on whether that passes, or a
    /// filter could spell out its text.
    asks_only_for_topics: bool,
}

impl View {
    /// The filter's topics are ones that the account may read.
    pub(super) fn new(account: Arc<Account>, qos: &SinkQos, query: Option<Arc<Query>>) -> Self {
        let rest = Filter {
            topics: Vec::new(),
            ..qos.filter.clone()
        };
        let asks_only_for_topics =
            rest == Filter::default() && query.is_none() && qos.min_separation.is_none();
        Self {
            account,
            matcher: Matcher::new(&qos.filter),
            query,
            asks_only_for_topics,
        }
    }

    /// For a sink of the stream's own, whose rate and deadline must count only what is given.
    pub(super) fn condition(&self) -> Option<Condition> {
        let (account, query) = (Arc::clone(&self.account), self.query.clone());
        let holds = move |item: &Item| {
            item.status != Status::Usable
                || (account.read.admit(&item.topics)
                    && query
                        .as_ref()
                        .is_none_or(|query| query.matches(&Terms::of(item))))
        };
        (!self.asks_only_for_topics).then(|| Condition(Arc::new(holds)))
    }

    /// The sink has applied the embargo.
    pub(super) fn tell(
        &self,
        news: &Arc<News>,
        given: &mut Given,
        is_shared: bool,
    ) -> Option<Told> {
        match (news.event.as_ref()?, &news.origin) {
            (Event::Item(item), Some(origin)) => self.tell_of_item(news, item, origin, given),
            (Event::Notice(Notice::Changed { id, version }), Some(origin)) => {
                let Origin { entry, lineage, .. } = origin;
                let is_barred = entry.is_under_embargo()
                    && !self.account.embargoed
                    && self.account.read.admit(&lineage.former_topics);
                self.tell_of_change(&withdrawal_of(id, *version), origin, is_barred, given)
            }
            // It counts items of every topic.
            (Event::Notice(Notice::Skipped { .. }), _)
                if is_shared && !self.matcher.passes_everything() =>
            {
                None
            }
            (Event::Notice(notice), origin) => {
                origin
                    .iter()
                    .for_each(|dropped| given.note(dropped.entry.story));
                Some(Told::Notice(notice.clone()))
            }
            (Event::Item(_), None) => None,
        }
    }

    fn tell_of_item(
        &self,
        news: &Arc<News>,
        item: &Item,
        origin: &Origin,
        given: &mut Given,
    ) -> Option<Told> {
        let former_topics = &origin.lineage.former_topics;
        let sight = || self.account.sight(item, former_topics, false);
        let matches = |query: &Arc<Query>| news.terms().is_some_and(|terms| query.matches(terms));
        if self.matcher.passes(item, former_topics)
            && sight() == Sight::Whole
            && self.query.as_ref().is_none_or(matches)
        {
            given.note(origin.entry.story);
            Some(Told::Whole(
                Arc::clone(news),
                self.account.editor && news.without_notes().is_some(),
            ))
        } else if item.status != Status::Usable {
            // As for a sink: the filter or the account may have changed since the story was given.
            Some(Told::Withdrawal(Box::new(withdrawal(item))))
        } else if item.version > 1 {
            self.tell_of_change(item, origin, sight() == Sight::Withdrawal, given)
        } else {
            None
        }
    }

    /// Of a later version that the stream does not get.
    fn tell_of_change(
        &self,
        item: &Item,
        origin: &Origin,
        is_barred: bool,
        given: &Given,
    ) -> Option<Told> {
        let may_have_it = given.may_include(origin.entry.story);
        let wanted_it = || {
            self.matcher
                .topics()
                .is_none_or(|topics| topics.admit(&origin.lineage.former_topics))
        };
        if is_barred && self.asks_only_for_topics && (may_have_it || wanted_it()) {
            return Some(Told::Withdrawal(Box::new(withdrawal(item))));
        }
        may_have_it.then(|| {
            Told::Notice(Notice::Changed {
                id: item.id.clone(),
                version: item.version,
            })
        })
    }
}
