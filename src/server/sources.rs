//! The sources through which posted news goes: one for each account, with its rights.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::customers::Caller;
use crate::client::Client;
use crate::client::source::Source;
use crate::error::Error;
use crate::keys::source_key::SourceKey;
use crate::qos::policy::SourceQos;
use crate::sys::lock;

/// Each source hears every beacon, so unused ones go.
const IDLE_TIME: Duration = Duration::from_secs(600);

pub(super) struct Sources {
    client: Client,
    key: Option<SourceKey>,
    by_account: Mutex<HashMap<String, (Source, Instant)>>,
}

impl Sources {
    pub(super) fn new(client: Client, key: Option<SourceKey>) -> Self {
        Self {
            client,
            key,
            by_account: Mutex::default(),
        }
    }

    pub(super) fn of(&self, caller: &Caller) -> Result<Source, Error> {
        let (mut sources, name) = (lock(&self.by_account), &caller.account.name);
        let source = match (sources.remove(name), &self.key) {
            (Some((source, _)), _) => source,
            (None, Some(key)) => self.client.signed_source(SourceQos::default(), key)?,
            (None, None) => self.client.source(SourceQos::default())?,
        };
        if caller.is_customer() {
            source.set_grant(caller.account.grant());
        }
        sources.retain(|_, (_, used)| used.elapsed() < IDLE_TIME);
        sources.insert(name.clone(), (source.clone(), Instant::now()));
        Ok(source)
    }
}
