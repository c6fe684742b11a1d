//! Runs a replica on its store and its domain.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use log::{error, info, warn};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use super::driver::Wiring;
use crate::clock;

use super::systemd;
use crate::keys::watched::{Watch, Watched};
use crate::protocol::address::ReplicaId;
use crate::protocol::journal::packer::{Interest, Packer};
use crate::protocol::members::{Members, listed};
use crate::protocol::message::Beacon;
use crate::protocol::replica::log::Log;
use crate::protocol::replica::storage::{Corruption, Write};
use crate::protocol::replica::trust::SourceList;
use crate::protocol::replica::{Config, Halt, Replica};
use crate::protocol::time::Now;
use crate::store::{DiskEvent, Folder, Store, StoreError};
use crate::transport::dds::DdsTransport;
use crate::transport::mailbox::Mailbox;

/// For each priority: the windows of eight busy sources.
const MAILBOX_BYTES: usize = 8 << 20;
/// One that waits to become a member is ready too, or its unit would never finish starting.
const READY_AFTER_MS: u64 = 2000;
const NOTABLE_CLOCK_STEP: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReplicaError {
    #[error("the data folder {}: {error}", folder.display())]
    Store { folder: PathBuf, error: StoreError },
    #[error(
        "the store in {} is damaged: {corruption}. A lone replica has no peer to refill from; \
         restore a backup, or move the folder away to start empty", folder.display()
    )]
    DamagedAlone {
        folder: PathBuf,
        corruption: Corruption,
    },
    #[error("the data folder {0}: {1}. A lone replica has no peer to refill from; restore a backup, or remove {0}/witness to go on with what it holds", folder.display(), error)]
    ShortAlone { folder: PathBuf, error: StoreError },
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    NoMember(String),
}

/// What runs beside a replica, for as long as its store is open.
pub(crate) trait Service: Sized {
    type Options: Copy;

    fn start(dds: &DdsTransport, id: ReplicaId, options: Self::Options) -> std::io::Result<Self>;

    /// Takes the replica's latest beacon, and returns the troubles that the next should tell of.
    fn report(&self, beacon: &Arc<Beacon>) -> Vec<String>;

    /// Returns once it has let go of the participant.
    async fn stop(self);
}

/// A replica that has its folder to itself.
pub(crate) struct ReplicaNode {
    config: Config,
    path: PathBuf,
    folder: Arc<Folder>,

    /// Without it, anyone may publish and nothing is verified.
    pub(crate) sources: Option<Watch<SourceList>>,
}

impl ReplicaNode {
    pub(crate) fn new(config: Config, path: &Path) -> Result<Self, ReplicaError> {
        let folder = Folder::lock(path).map_err(|error| store_error(path, error))?;
        Ok(Self {
            config,
            path: path.to_owned(),
            folder: Arc::new(folder),

            sources: None,
        })
    }

    /// Keeps a forgotten `--members` from turning one member into a lone replica that acks by itself.
    pub(crate) fn check_was_alone(&self) -> Result<(), ReplicaError> {
        let noted = self.folder.members();
        if noted.has_changed || !noted.list.contains(',') {
            return Ok(());
        }
        Err(ReplicaError::Refused(format!(
            "{} last served with --members {}; give that again, or --members {} to run it alone",
            self.path.display(),
            noted.list,
            self.config.id
        )))
    }

    fn note_members(&self, members: &Members) {
        // The store has them too, and on a full disk the replica must still serve reads.
        if let Err(error) = self.folder.note_members(members) {
            warn!("the data folder cannot note its members: {error}");
        }
    }

    /// A store that has lost its list must not fall back on flags that are out of date.
    fn config(&self) -> Config {
        let mut config = self.config.clone();
        let noted = self.folder.members();
        if noted.has_changed && noted.list.split(',').any(|id| id == config.id.to_string()) {
            config.members.clear();
        }
        config
    }

    fn has_peers(&self) -> bool {
        let noted = self.folder.members();
        match noted.has_changed {
            true => noted.list != self.config.id.to_string(),
            false => self.config.members.len() != 1,
        }
    }

    /// Serves until `stop`. A damaged store is set aside, and the replica goes on with a new one.
    pub(crate) async fn run<S: Service>(
        &self,
        dds: &DdsTransport,
        options: S::Options,
        stop: impl Future<Output = ()>,
    ) -> Result<(), ReplicaError> {
        if dds.is_secure() {
            info!("DDS Security is on: only participants with a certificate are heard");
        }
        let mut stop = pin!(stop);
        loop {
            let corruption = match self.run_once::<S>(dds, options, &mut stop).await {
                Ok(None) => {
                    info!(
                        "replica {} has stopped, and all that it vouched for is on its disk",
                        self.config.id
                    );
                    return Ok(());
                }
                Ok(Some(Halt::Removed)) => {
                    info!(
                        "replica {} was removed, and the members hold all its news",
                        self.config.id
                    );
                    return Ok(());
                }
                Ok(Some(Halt::NoMember(cause))) => return Err(ReplicaError::NoMember(cause)),
                Ok(Some(Halt::Refused(cause))) => return Err(ReplicaError::Refused(cause)),
                Ok(Some(Halt::Damaged(corruption))) | Err(StoreError::Damaged(corruption)) => {
                    corruption
                }
                Err(error @ (StoreError::Short(_) | StoreError::Witness(_))) => {
                    return Err(ReplicaError::ShortAlone {
                        folder: self.path.clone(),
                        error,
                    });
                }
                Err(error) => return Err(store_error(&self.path, error)),
            };
            if !self.has_peers() {
                let folder = self.path.clone();
                return Err(ReplicaError::DamagedAlone { folder, corruption });
            }
            let aside = self
                .folder
                .set_aside()
                .map_err(|e| store_error(&self.path, e))?;
            error!(
                "the store is damaged: {corruption}. It is set aside in {}, and a new one fills from the peers",
                aside.display()
            );
        }
    }

    async fn run_once<S: Service>(
        &self,
        dds: &DdsTransport,
        options: S::Options,
        stop: &mut (impl Future<Output = ()> + Unpin),
    ) -> Result<Option<Halt>, StoreError> {
        let (report, mut disk) = mpsc::unbounded_channel();
        let folder = Arc::clone(&self.folder);
        let has_peers = self.has_peers();
        let opening = spawn_blocking(move || {
            match folder.check_whole() {
                Err(short @ StoreError::Short(_)) if has_peers => {
                    error!("the store is short: {short}. It refills from the peers")
                }
                Err(doubt @ StoreError::Witness(_)) if has_peers => {
                    error!("the store may be short: {doubt}. It refills from the peers")
                }
                checked => checked?,
            }
            folder.open(move |event| drop(report.send(event)))
        });
        let Store {
            recovered,
            reader,
            writer,
            scrubber,
        } = opening.await.map_err(std::io::Error::from)??;

        let config = if recovered.members.is_some() {
            self.config.clone()
        } else {
            self.config()
        };
        let log = Log::new(Box::new(reader), recovered);
        let packer = Packer::new(log.catalogue.clone(), Interest::Spreads);
        let mut replica = Replica::new(clock::now(), config, log, clock::fresh_rng());
        let mut members = Members::default();
        let mailbox = Mailbox::new(MAILBOX_BYTES);
        let port = dds.replica_port(self.config.id, mailbox.clone());
        let mut wiring = Wiring::new(vec![Arc::new(port)], mailbox).with_packer(packer);
        let service = S::start(dds, self.config.id, options)?;
        let mut told = Arc::clone(&replica.beacon);
        let mut last_beacon_at = clock::now();
        let mut sources = self.sources.clone();
        if let Some(sources) = &mut sources {
            apply_sources(&sources.borrow_and_update(), &mut replica);
        }
        let mut alive = pin!(systemd::report_alive());
        while replica.halt.is_none() {
            if let Some(sources) = &mut sources
                && sources.has_changed().unwrap_or(false)
            {
                apply_sources(&sources.borrow_and_update(), &mut replica);
            }
            replica.undecodable = dds.undecodable();
            let next = wiring.turn(&mut replica, clock::now());
            let writes = replica.take_writes();
            if writes
                .iter()
                .any(|write| matches!(write, Write::StoriesComplete))
                && replica.members().ids.len() > 1
            {
                info!(
                    "after a gap, it has copied the state of the corrected stories from its peers"
                );
            }
            writer.write(writes);
            if !Arc::ptr_eq(&told, &replica.beacon) {
                let is_decided = replica.beacon.serving
                    || self.config.members.is_empty()
                    || replica.members().generation > 0;
                if is_decided && *replica.members() != members {
                    tell_members(&self.config, &members, replica.members());
                    members.clone_from(replica.members());
                    self.note_members(&members);
                }
                if replica.beacon.serving && !told.serving {
                    // Recovery and the making of endpoints leave megabytes behind.
                    spawn_blocking(crate::sys::heap::trim);
                }
                tell_changes(dds.domain(), &told, &replica.beacon);
                tell_clock_step(
                    std::mem::replace(&mut last_beacon_at, clock::now()),
                    last_beacon_at,
                );
                told = Arc::clone(&replica.beacon);
                replica.troubles.insert("service", service.report(&told));
                let expiring = dds.expiry().and_then(|expiry| expiry.trouble());
                replica
                    .troubles
                    .insert("certificate", expiring.into_iter().collect());
            }
            tokio::select! {
                biased;
                () = &mut *stop => break,
                never = &mut alive, if told.serving || told.uptime_ms >= READY_AFTER_MS => match never {},
                Some(event) = disk.recv() => match event {
                    DiskEvent::Synced(synced) => replica.synced(synced),
                    DiskEvent::Failed(error) => replica.write_failed(error),
                    DiskEvent::Damaged(corruption) => replica.halt = Some(Halt::Damaged(corruption)),
                },
                () = wiring.wait(next) => {}
            }
        }
        service.stop().await;
        let halt = replica.halt.take();
        // The writer closes last, and so leaves all in one file.
        drop(replica);
        let closing = spawn_blocking(move || {
            scrubber.stop();
            writer.stop();
        });
        closing.await.map_err(std::io::Error::from)?;
        Ok(halt)
    }
}

fn store_error(folder: &Path, error: StoreError) -> ReplicaError {
    let folder = folder.to_owned();
    ReplicaError::Store { folder, error }
}

fn tell_clock_step(before: Now, now: Now) {
    let expected = now.expected_wall(before);
    let step = Duration::from_secs(now.wall.0.abs_diff(expected.0) / 1000);
    if step >= NOTABLE_CLOCK_STEP {
        let way = if now.wall > expected { "ahead" } else { "back" };
        warn!(
            "the wall clock has stepped {way} by {}; no news ages by that",
            humantime::format_duration(step)
        );
    }
}

fn tell_members(config: &Config, old: &Members, new: &Members) {
    let (id, list) = (config.id, listed(&new.ids));
    if new.ids == old.ids {
        return;
    }
    if config.members.is_empty() && !new.ids.contains(&id) && !old.ids.contains(&id) {
        info!(
            "replica {id} is copying the news of the members {list}; `revenge members add {id}` makes it one"
        );
    } else if old.ids.is_empty() && new.ids != config.members && !config.members.is_empty() {
        info!("the members are {list}; the store has that from a change, which outranks --members");
    } else if new.generation > 0 {
        info!("the members are {list}");
    }
}

fn tell_changes(domain: u16, old: &Beacon, new: &Beacon) {
    let id = new.id;
    if new.serving && !old.serving {
        info!(
            "replica {id} is serving domain {domain}, with {} items",
            new.items
        );
    }
    for peer in old
        .hears
        .iter()
        .filter(|peer| new.members.contains(peer) && !new.hears.contains(peer))
    {
        warn!("replica {peer} has fallen silent");
    }
    for peer in new
        .hears
        .iter()
        .filter(|peer| old.serving && !old.hears.contains(peer))
    {
        info!("replica {peer} is heard");
    }
    // Members that start together take a moment to meet.
    let is_short = |beacon: &Beacon| beacon.serving && !beacon.quorum && beacon.uptime_ms >= 2000;
    match (is_short(old), is_short(new)) {
        (false, true) => warn!(
            "no majority of the members {:?}: writes are refused",
            new.members
        ),
        (true, false) => info!("a majority is in touch: writes are taken"),
        _ => {}
    }
    if new.coordinator != old.coordinator && new.coordinator != 0 {
        info!("replica {} is the coordinator", new.coordinator);
    }
    for trouble in new.troubles.iter().filter(|t| !old.troubles.contains(t)) {
        warn!("replica {id}: {trouble}");
    }
    if new.troubles.is_empty() && !old.troubles.is_empty() {
        info!("replica {id} has no more trouble");
    }
}

fn apply_sources(sources: &Watched<SourceList>, replica: &mut Replica) {
    replica.set_sources(Arc::clone(&sources.value));
    replica
        .troubles
        .insert("sources", sources.trouble.iter().cloned().collect());
}
