//! What a publisher asks of the wire, beside the item.

use super::fields::Field;

pub(crate) const FROM_FEED: &str = "publish.from-feed";
pub(crate) const FORCE: &str = "publish.force";
pub(crate) const NEEDS_STORY: &str = "publish.needs-story";
pub(crate) const IF_VERSION: &str = "publish.if-version";
pub(crate) const LIFT_EMBARGO: &str = "publish.lift-embargo";
pub(crate) const OCCURRENCE: &str = "publish.occurrence";
pub(crate) const FORMER_ID: &str = "publish.former-id";
pub(crate) const OTHER_ID: &str = "publish.other-id";
pub(crate) const OWN_DATE: &str = "publish.own-date";
pub(crate) const TOMBSTONE: &str = "publish.tombstone";

/// A journal of a wire that the item has been passed on from, or the mark of a feed that did so.
pub(crate) const VIA: &str = "publish.via";
/// The item is only for a story whose latest version has this among its `VIA`.
pub(crate) const IF_VIA: &str = "publish.if-via";

// A feed from another wire meets these refusals in the normal course of things.
pub(crate) const CAME_FROM_HERE: &str = "came from this wire, so it is not taken back";
pub(crate) const CAME_ANOTHER_WAY: &str = "did not come by this feed";
pub(crate) const UNKNOWN_STORY: &str = "is unknown to the wire";

/// How an item joins its story. By default, content that the wire already holds is a duplicate, and
/// other content is the next version.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PublishOptions {
    /// Whether it is a new version even if an earlier one had this content. Unset, a withdrawal is.
    pub(crate) revises: Option<bool>,
    pub(crate) is_from_feed: bool,
    pub(crate) is_forced: bool,
    /// It is an agency's withdrawal by an id that its story may not have.
    pub(crate) needs_story: bool,
    pub(crate) if_version: Option<u32>,
    pub(crate) lifts_embargo: bool,
    /// How often its input has had this content before, with other versions between. It counts as
    /// content, so an input may return to an earlier text and still be safe to publish twice.
    pub(crate) occurrence: u32,
    /// The id under which a store of version 1 would hold the item, if that is another.
    pub(crate) former_id: Option<String>,
    /// The ids that it has when more or fewer entries of its feed share its guid or link.
    pub(crate) other_ids: Vec<String>,
    /// None of the entries that share them has its date.
    pub(crate) has_own_date: bool,
    /// It is a feed's tombstone, which does not count against a later entry.
    pub(crate) is_tombstone: bool,
    /// See `VIA`.
    pub(crate) via: Vec<String>,
    pub(crate) if_via: Option<String>,
}

impl PublishOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// It is the next version even if an earlier one had this very content. That also lifts a hold.
    #[must_use]
    pub fn correction(mut self) -> Self {
        self.revises = Some(true);
        self
    }

    /// It is taken even if it corrects or withdraws an id that the wire does not know.
    #[must_use]
    pub fn force(mut self) -> Self {
        self.is_forced = true;
        self
    }

    /// It is refused unless this is the story's latest version, as far as one replica knows.
    #[must_use]
    pub fn if_version(mut self, version: u32) -> Self {
        self.if_version = Some(version);
        self
    }

    /// It does not keep the story's embargo, as an item that names none otherwise does.
    #[must_use]
    pub fn lift_embargo(mut self) -> Self {
        self.lifts_embargo = true;
        self
    }

    /// It is passed on from a feed or an agency, and no person here has chosen it. It is refused
    /// while an editor holds the story, and may withdraw one that the wire does not know.
    #[must_use]
    pub fn automatic(mut self) -> Self {
        self.is_from_feed = true;
        self
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = Field> {
        let switch = |name, is_set: bool| is_set.then(|| Field::new(name, "true"));
        [
            switch(FROM_FEED, self.is_from_feed),
            switch(FORCE, self.is_forced),
            switch(NEEDS_STORY, self.needs_story),
            switch(LIFT_EMBARGO, self.lifts_embargo),
            switch(OWN_DATE, self.has_own_date),
            switch(TOMBSTONE, self.is_tombstone),
            self.if_version
                .map(|version| Field::new(IF_VERSION, version)),
            (self.occurrence > 0).then(|| Field::new(OCCURRENCE, self.occurrence)),
            self.former_id.as_ref().map(|id| Field::new(FORMER_ID, id)),
            self.if_via.as_ref().map(|mark| Field::new(IF_VIA, mark)),
        ]
        .into_iter()
        .flatten()
        .chain(self.other_ids.iter().map(|id| Field::new(OTHER_ID, id)))
        .chain(self.via.iter().map(|journal| Field::new(VIA, journal)))
    }
}
