//! Decides what an account is given of one version of a story. Every route asks here.

use super::Account;
use crate::item::{Item, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sight {
    /// With its text, and with its notes for an editor.
    Whole,
    /// Only [`withdrawal`]: it is one, or the account could see an earlier version and not this.
    Withdrawal,
    /// At most its id and version.
    Hidden,
}

impl Account {
    /// `former_topics` are those of earlier versions.
    pub(crate) fn sight(
        &self,
        item: &Item,
        former_topics: &[String],
        is_under_embargo: bool,
    ) -> Sight {
        let is_usable = item.status == Status::Usable;
        let may_read = match item.topics.is_empty() && !is_usable {
            // The reason may speak of any version.
            true => {
                self.read.admit(former_topics)
                    && former_topics.iter().all(|topic| self.read.includes(topic))
            }
            false => self.read.admit(&item.topics),
        };
        let has_read_earlier =
            || item.version > 1 && self.read.admit(item.topics.iter().chain(former_topics));
        if may_read && (self.embargoed || !is_under_embargo) {
            Sight::Whole
        } else if !is_usable || has_read_earlier() {
            Sight::Withdrawal
        } else {
            Sight::Hidden
        }
    }
}

/// Takes the place of a version that is not for an account. A later one lifts it, unless it is a kill.
pub(crate) fn withdrawal(item: &Item) -> Item {
    let status = match item.status {
        Status::Usable => Status::Withheld,
        status => status,
    };
    Item {
        status,
        ..item.without_text()
    }
}

/// For a version of which only the number is known.
pub(crate) fn withdrawal_of(id: &str, version: u32) -> Item {
    withdrawal(&Item {
        version,
        ..Item::new("").with_id(id)
    })
}
