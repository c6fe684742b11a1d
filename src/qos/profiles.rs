//! Named sets of policies, built in or read from an XML file.

use std::path::Path;

use super::document::Document;
use super::error::QosError;
use super::inheritance::Catalog;
use super::policy::{SinkQos, SourceQos};
use super::resolved::Resolved;
use super::setting::Side;
use super::xml::{self, Element};

const BUILT_IN: [(&str, &str); 2] = [
    (
        "qos_profiles/sources.xml",
        include_str!("../../qos_profiles/sources.xml"),
    ),
    (
        "qos_profiles/sinks.xml",
        include_str!("../../qos_profiles/sinks.xml"),
    ),
];

/// QoS profiles in the XML of OMG DDS-XML, OpenSplice or Fast DDS.
///
/// ```
/// use revenge::{Priority, Profiles};
///
/// let qos = Profiles::builtin().source(Some("GoldSource"), None)?;
/// assert_eq!(qos.priority, Some(Priority::Gold));
/// # Ok::<(), revenge::QosError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Profiles {
    pub(super) catalog: Catalog,
    /// `None` for the built-in profiles alone.
    file: Option<String>,
    /// What the file holds outside every profile.
    pub(super) ignored: Vec<String>,
    warnings: Vec<String>,
}

impl Profiles {
    /// The library `Revenge`: `GoldSource`, `SilverSource`, `BasicSource`, `ReliableSink`,
    /// `BestEffortSink`, `SlowSink` and `MobileSink`.
    pub fn builtin() -> Self {
        let read = |(file, text)| {
            let document = xml::parse(file, text).and_then(|root| Document::read(&root));
            document.expect("the built-in profiles are valid").profiles
        };
        let mut catalog = Catalog::default();
        let warnings = catalog
            .extend(BUILT_IN.into_iter().flat_map(read).collect())
            .expect("the bases of the built-in profiles exist");
        Self {
            catalog,
            file: None,
            ignored: Vec::new(),
            warnings,
        }
    }

    /// Reads a file. The built-in profiles stay available, by name and as bases.
    ///
    /// A bad value, an unknown base or a cycle is an error with file and line. Policies that
    /// contradict each other are refused only when their profile is used.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, QosError> {
        Self::from_root(&xml::read(path.as_ref())?)
    }

    pub(super) fn from_root(root: &Element) -> Result<Self, QosError> {
        let document = Document::read(root)?;
        let mut profiles = Self::builtin();
        profiles.warnings = profiles.catalog.extend(document.profiles)?;
        profiles.file = Some(root.place.file.to_string());
        profiles.ignored = document.ignored;
        for side in Side::BOTH {
            let marked = profiles.marked_default(side);
            let [_, .., last] = marked[..] else { continue };
            let warning = profiles.catalog.profiles[last].place.warning(format!(
                "several profiles are marked as the default ({}); the last is used",
                profiles.catalog.names(marked)
            ));
            if !profiles.warnings.contains(&warning) {
                profiles.warnings.push(warning);
            }
        }
        Ok(profiles)
    }

    /// The policies of a source, from the writer QoS of a profile.
    ///
    /// `profile` is `Library::Name` or an unambiguous `Name`, in any letter case. `None` picks the
    /// file's default profile or its only one, and without a file gives the default policies.
    /// `topic` chooses among `topic_filter`s.
    pub fn source(
        &self,
        profile: Option<&str>,
        topic: Option<&str>,
    ) -> Result<SourceQos, QosError> {
        Ok(self.resolve(Side::Writer, profile, topic)?.source)
    }

    /// The policies of a sink, from the reader QoS of a profile, chosen as for [`Self::source`].
    pub fn sink(&self, profile: Option<&str>, topic: Option<&str>) -> Result<SinkQos, QosError> {
        Ok(self.resolve(Side::Reader, profile, topic)?.sink)
    }

    /// What the file's author should know, such as a vendor's base that we lack. Each names its
    /// file and line, and is safe to print on a terminal.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Whether the profile has policies for the other side alone.
    pub(crate) fn is_for_other_side(&self, name: &str, is_source: bool) -> bool {
        let has = |index, side| !self.catalog.entities(index, side).is_empty();
        self.catalog.find(name).is_ok_and(|index| {
            let sides = (has(index, Side::Writer), has(index, Side::Reader));
            sides == (!is_source, is_source)
        })
    }

    fn resolve(
        &self,
        side: Side,
        name: Option<&str>,
        topic: Option<&str>,
    ) -> Result<Resolved, QosError> {
        let chosen = match (name, &self.file) {
            (Some(name), _) => self.catalog.find(name),
            (None, Some(_)) => self.default_profile(side),
            (None, None) => return Ok(Resolved::default()),
        };
        let index = chosen.map_err(|cause| match &self.file {
            Some(file) => QosError::new(format!("{file}: {cause}")),
            None => QosError::new(cause),
        })?;
        let resolved = Resolved::new(&self.catalog.layers(index, side, topic.unwrap_or("")));
        self.validate(index, side, &resolved)?;
        Ok(resolved)
    }

    pub(super) fn validate(
        &self,
        index: usize,
        side: Side,
        resolved: &Resolved,
    ) -> Result<(), QosError> {
        let profile = &self.catalog.profiles[index];
        let (role, outcome) = match side {
            Side::Writer => ("writer", resolved.source.validate()),
            Side::Reader => ("reader", resolved.sink.validate()),
        };
        outcome.map_err(|cause| {
            let message = format!("{role} of profile {}: {cause}", profile.name);
            profile.place.error(message)
        })
    }

    fn marked_default(&self, side: Side) -> Vec<usize> {
        let marked = |&index: &usize| self.catalog.profiles[index].default_for.contains(&side);
        self.catalog.own().filter(marked).collect()
    }

    fn default_profile(&self, side: Side) -> Result<usize, String> {
        if let Some(&last) = self.marked_default(side).last() {
            return Ok(last);
        }
        let catalog = &self.catalog;
        let whole = || catalog.own().filter(|&at| !catalog.profiles[at].is_part);
        let mut choices: Vec<_> = whole()
            .filter(|&at| !catalog.entities(at, side).is_empty())
            .collect();
        if choices.is_empty() {
            choices = whole().collect();
        }
        match choices[..] {
            [only] => Ok(only),
            _ => Err(format!(
                "no profile is marked is_default_qos=\"true\"; name one of {}",
                catalog.names(choices)
            )),
        }
    }
}
