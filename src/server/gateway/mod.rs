//! The routes that a gateway has beyond those of every server. `docs/gateway.md` describes them.

mod feed;
mod items;
mod operations;
mod search;
mod stories;

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::routing::any;
use axum::{Extension, Router};
use hyper::StatusCode;
use tokio::task::spawn_blocking;

use super::customers::{Caller, Customers};
use super::reply::{self, Refusal, Reply};
use super::routes::{SCRIPT, Service, only};
use super::tls::Tls;
use crate::accounts::Account;
use crate::archive::deliveries::{self, Deliveries};
use crate::archive::{self, Archive, Condition, Follower};
use crate::item::Item;
use crate::keys::source_key::SourceKey;
use crate::sys::lock;

/// They hold no data, so they need no token.
pub(super) const FILES: [(&str, &str, &str); 8] = [
    (
        "/api/openapi.json",
        reply::JSON,
        include_str!("openapi.json"),
    ),
    (
        "/desk",
        "text/html; charset=utf-8",
        include_str!("../desk/index.html"),
    ),
    (
        "/desk/style.css",
        "text/css; charset=utf-8",
        include_str!("../desk/style.css"),
    ),
    ("/desk/main.js", SCRIPT, include_str!("../desk/main.js")),
    ("/desk/list.js", SCRIPT, include_str!("../desk/list.js")),
    ("/desk/story.js", SCRIPT, include_str!("../desk/story.js")),
    ("/desk/editor.js", SCRIPT, include_str!("../desk/editor.js")),
    (
        "/desk/differences.js",
        SCRIPT,
        include_str!("../desk/differences.js"),
    ),
];
/// Threads that read the archive at once.
const READERS: usize = 8;

pub(crate) struct Gateway {
    archive: Arc<Archive>,
    pub(crate) deliveries: Arc<Deliveries>,
    /// Why they cannot be saved.
    deliveries_trouble: Mutex<Option<String>>,
    pub(super) key: Option<SourceKey>,
    readers: Arc<tokio::sync::Semaphore>,
}

impl Gateway {
    /// It blocks while the index is brought up to date.
    pub(crate) fn open(
        folder: &Path,
        keep: Option<Duration>,
        key: Option<SourceKey>,
    ) -> archive::Result<(Arc<Self>, Follower)> {
        let (archive, follower) = Archive::open(folder, keep)?;
        let deliveries = Arc::new(Deliveries::open(folder)?);
        let readers = Arc::new(tokio::sync::Semaphore::new(READERS));
        let gateway = Arc::new(Self {
            archive,
            deliveries,
            deliveries_trouble: Mutex::default(),
            key,
            readers,
        });
        tokio::spawn(Arc::clone(&gateway).keep_saving());
        Ok((gateway, follower))
    }

    async fn keep_saving(self: Arc<Self>) {
        loop {
            tokio::time::sleep(deliveries::SAVE_PERIOD).await;
            let deliveries = Arc::clone(&self.deliveries);
            let Ok(outcome) = spawn_blocking(move || deliveries.save()).await else {
                return;
            };
            *lock(&self.deliveries_trouble) = outcome
                .err()
                .map(|error| format!("deliveries cannot be recorded: {error}"));
        }
    }

    pub(super) fn condition(&self) -> Condition {
        self.archive.condition.borrow().clone()
    }

    pub(crate) fn troubles(&self, customers: Option<&Customers>, tls: Option<&Tls>) -> Vec<String> {
        let troubles = [
            self.condition().trouble,
            lock(&self.deliveries_trouble).clone(),
            customers.and_then(Customers::trouble),
            tls.and_then(Tls::trouble),
        ];
        troubles.into_iter().flatten().collect()
    }

    /// Does the work on a thread, in the account's turn. An archive that cannot store a kill is not read.
    async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        caller: &Caller,
        work: impl FnOnce(&Self, &Caller) -> archive::Result<T> + Send + 'static,
    ) -> Result<T, Refusal> {
        self.archive
            .condition
            .subscribe()
            .wait_for(|condition| condition.is_ready)
            .await
            .map_err(Refusal::unavailable)?;
        let turns = (
            caller.turn().await,
            Arc::clone(&self.readers).acquire_owned().await,
        );
        let (gateway, mut caller) = (Arc::clone(self), caller.clone());
        caller.refresh()?;
        let unusable = || {
            Refusal::unavailable(
                "this gateway's archive cannot be used just now; try again, or try another gateway",
            )
        };
        if self.condition().trouble.is_some() {
            return Err(unusable());
        }
        let reading = spawn_blocking(move || {
            let _turns = turns;
            work(&gateway, &caller)
        });
        reading
            .await
            .map_err(Refusal::unavailable)?
            .map_err(|error| {
                log::error!("the archive cannot be read: {error}");
                unusable()
            })
    }

    fn record<'a>(
        &self,
        caller: &Caller,
        items: impl IntoIterator<Item = &'a Item>,
        route: &'static str,
    ) {
        for item in items.into_iter().filter(|item| caller.is_first_fetch(item)) {
            self.deliveries.record(&caller.account.name, item, route);
        }
    }
}

/// The account, with embargoed news only if it is to get that now.
fn reading_as(caller: &Caller, embargoed: bool) -> Account {
    Account {
        embargoed: embargoed && caller.account.embargoed,
        ..Account::clone(&caller.account)
    }
}

/// It counts as one of the account's connections until it is written.
fn answer(caller: Caller, media_type: &'static str, body: Vec<u8>) -> Reply {
    reply::whole(StatusCode::OK, media_type, reply::holding(body, caller))
}

pub(super) fn routes(gateway: &Arc<Gateway>) -> Router<Arc<Service>> {
    let route = || any(async || only("GET, HEAD"));
    Router::new()
        .route("/api/items", route().get(items::poll))
        .route("/api/feed.atom", route().get(feed::atom))
        .route("/api/search", route().get(search::search))
        .route(
            "/api/stories/{*id}",
            route().get(stories::story_or_deliveries),
        )
        .route("/api/me", route().get(operations::me))
        .route("/api/accounts", route().get(operations::accounts))
        .route("/api/archive", route().get(operations::archive))
        .layer(Extension(Arc::clone(gateway)))
}
