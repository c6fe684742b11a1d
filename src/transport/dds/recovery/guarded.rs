//! A rustdds participant whose calls may be abandoned, as `watchdog` explains.

use std::sync::Arc;
use std::time::Duration;

use rustdds::dds::CreateResult;
use rustdds::{DomainParticipant, RTPSEntity};

use super::watchdog::Watchdog;
use crate::transport::dds::participant::Peer;

/// Making an endpoint takes well under a millisecond.
pub(crate) const STUCK_AFTER: Duration = Duration::from_secs(3);

/// Clones share the verdict, so a call that sticks on any thread has the participant replaced.
#[derive(Clone)]
pub(crate) struct Guarded {
    dds: DomainParticipant,
    pub(crate) own: Peer,
    watchdog: Arc<Watchdog>,
}

impl Guarded {
    pub(crate) fn new(dds: DomainParticipant) -> std::io::Result<Self> {
        Ok(Self {
            own: Peer::of(dds.guid()),
            watchdog: Arc::new(Watchdog::start(STUCK_AFTER)?),
            dds,
        })
    }

    pub(crate) fn is_stuck(&self) -> bool {
        self.watchdog.is_stuck()
    }

    pub(crate) fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&DomainParticipant) -> CreateResult<T> + Send + 'static,
    ) -> Result<T, String> {
        let dds = self.dds.clone();
        let made = self.watchdog.call(move || call(&dds))?;
        made.map_err(|error| error.to_string())
    }
}
