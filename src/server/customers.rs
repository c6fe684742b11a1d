//! The accounts in use: whose a request is, and whether it is within that account's limits.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use hyper::StatusCode;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::Instant;

use super::reply::Refusal;
use crate::accounts::file::spell;
use crate::accounts::{Account, Accounts};
use crate::item::Item;
use crate::item::time::format_time;
use crate::keys::watched::Watch;
use crate::protocol::recent::Recent;
use crate::protocol::record::story_key;
use crate::sys::lock;
use crate::sys::rate_limiter::RateLimiter;

/// How often open streams are held to the accounts, which may also have expired.
const REVIEW_PERIOD: Duration = Duration::from_millis(250);
/// An account may make this much of its rate at once.
const BURST: Duration = Duration::from_secs(2);
/// Searches and posts of one account that are worked on at once. Its others wait.
const TURNS: usize = 2;

pub(crate) struct Customers {
    accounts: Watch<Accounts>,
    usages: Mutex<HashMap<String, Arc<Usage>>>,
}

/// `None` while it is revoked or has expired.
type InForce = Option<Arc<Account>>;

struct Usage {
    account: watch::Sender<InForce>,
    /// With the rate that it was made for.
    limiter: Mutex<(u32, RateLimiter)>,
    connections: AtomicU32,
    turns: Arc<Semaphore>,
    last_contact: Mutex<SystemTime>,
    /// How many of all the wire's items it has passed, plus one. Zero if it has read none here.
    position: AtomicU64,
    /// Versions that it has lately fetched from the archive.
    fetched: Mutex<Recent<(), 256>>,
}

/// Counts as one of an account's connections.
struct Connection(Arc<Usage>);

impl Drop for Connection {
    fn drop(&mut self) {
        self.0.connections.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Who makes a request.
#[derive(Clone)]
pub(super) struct Caller {
    pub(super) account: Arc<Account>,
    /// Not so for `HEAD`.
    pub(super) gets_body: bool,
    /// A server without accounts has no limits for its operator.
    customer: Option<(Arc<Connection>, watch::Receiver<InForce>)>,
}

impl Customers {
    pub(crate) fn start(accounts: Watch<Accounts>) -> Arc<Self> {
        let customers = Arc::new(Self {
            accounts,
            usages: Mutex::default(),
        });
        let reviewed = Arc::downgrade(&customers);
        tokio::spawn(async move {
            while reviewed
                .upgrade()
                .map(|customers| customers.review())
                .is_some()
            {
                tokio::time::sleep(REVIEW_PERIOD).await;
            }
        });
        customers
    }

    fn current(&self) -> Arc<Accounts> {
        Arc::clone(&self.accounts.borrow().value)
    }

    fn review(&self) {
        let mut usages = lock(&self.usages);
        let accounts = self.current();
        usages.retain(|name, usage| {
            usage.update(accounts.in_force(name));
            usage.account.borrow().is_some() || Arc::strong_count(usage) > 1
        });
    }

    pub(super) fn trouble(&self) -> Option<String> {
        self.accounts.borrow().trouble.clone()
    }

    pub(super) fn admit(&self, token: &str) -> Result<Caller, Refusal> {
        let (mut usages, accounts) = (lock(&self.usages), self.current());
        let unknown = || {
            Refusal::new(
                StatusCode::UNAUTHORIZED,
                "the token is wrong, or its account has been revoked",
            )
        };
        let account = accounts.with_token(token).ok_or_else(unknown)?;
        if account.has_expired() {
            return Err(Refusal::new(
                StatusCode::UNAUTHORIZED,
                format_args!("the account {} has expired", account.name),
            ));
        }
        let usage = usages
            .entry(account.name.clone())
            .or_insert_with(Usage::new);
        usage.update(Some(account));
        *lock(&usage.last_contact) = SystemTime::now();
        usage.spend(account)?;
        let connection = Connection(Arc::clone(usage));
        if usage.connections.fetch_add(1, Ordering::Relaxed) >= account.connections {
            let cause = format!(
                "the account {} has {} requests or streams open, which is its limit",
                account.name, account.connections
            );
            return Err(Refusal::too_many(cause, Duration::from_secs(1)));
        }
        Ok(Caller {
            account: Arc::clone(account),
            gets_body: true,
            customer: Some((Arc::new(connection), usage.account.subscribe())),
        })
    }

    /// `wire_length` is the number of items that the wire has ever had.
    pub(super) fn report(&self, wire_length: u64) -> Vec<Report> {
        let (usages, accounts) = (lock(&self.usages), self.current());
        let report = |account: &Arc<Account>| {
            let usage = usages.get(&account.name);
            let position =
                usage.and_then(|usage| usage.position.load(Ordering::Relaxed).checked_sub(1));
            Report {
                account: Arc::clone(account),
                connections: usage.map_or(0, |usage| usage.connections.load(Ordering::Relaxed)),
                last_contact: usage.map(|usage| *lock(&usage.last_contact)),
                lag: position.map(|position| wire_length.saturating_sub(position)),
            }
        };
        accounts.iter().map(report).collect()
    }
}

pub(super) struct Report {
    pub(super) account: Arc<Account>,
    pub(super) connections: u32,
    pub(super) last_contact: Option<SystemTime>,
    pub(super) lag: Option<u64>,
}

impl Report {
    pub(super) fn describe(&self) -> Value {
        let mut fields = describe(&self.account);
        fields["connections"] = self.connections.into();
        fields["last_contact"] = self.last_contact.map(format_time).into();
        fields["lag"] = self.lag.into();
        fields
    }
}

pub(super) fn describe(account: &Account) -> Value {
    json!({
        "name": account.name,
        "read": spell(&account.read),
        "publish": spell(&account.publish),
        "editor": account.editor,
        "embargoed": account.embargoed,
        "monitor": account.may_monitor(),
        "expires": account.expires.map(format_time),
    })
}

impl Usage {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            account: watch::Sender::new(None),
            limiter: Mutex::new((0, RateLimiter::unlimited())),
            connections: AtomicU32::new(0),
            turns: Arc::new(Semaphore::new(TURNS)),
            last_contact: Mutex::new(SystemTime::now()),
            position: AtomicU64::new(0),
            fetched: Mutex::default(),
        })
    }

    fn update(&self, account: Option<&Arc<Account>>) {
        self.account.send_if_modified(|known| {
            let differs = known.as_ref().map(Arc::as_ptr) != account.map(Arc::as_ptr)
                && known.as_ref() != account;
            *known = account.cloned();
            differs
        });
    }

    fn spend(&self, account: &Account) -> Result<(), Refusal> {
        let (rate, limiter) = &mut *lock(&self.limiter);
        if std::mem::replace(rate, account.rate) != account.rate {
            *limiter = RateLimiter::with_burst(account.rate.into(), BURST);
        }
        if let Some(until) = limiter.overdrawn_until() {
            let cause = format!(
                "the account {} is over its limit of {rate} requests a second",
                account.name
            );
            return Err(Refusal::too_many(cause, until - Instant::now()));
        }
        limiter.spend(1);
        Ok(())
    }
}

impl Caller {
    pub(super) fn operator() -> Self {
        Self {
            account: Arc::new(Account::operator()),
            gets_body: true,
            customer: None,
        }
    }

    fn usage(&self) -> Option<&Usage> {
        self.customer.as_ref().map(|(connection, _)| &*connection.0)
    }

    pub(super) fn is_customer(&self) -> bool {
        self.customer.is_some()
    }

    pub(super) fn has_changed(&self) -> bool {
        self.customer
            .as_ref()
            .is_some_and(|(_, account)| account.has_changed().unwrap_or(false))
    }

    /// Then call [`refresh`](Self::refresh).
    pub(super) async fn changed(&mut self) {
        match &mut self.customer {
            Some((_, account)) => {
                account.changed().await.ok();
                account.mark_changed();
            }
            None => std::future::pending().await,
        }
    }

    /// Takes on the account's present rights. It fails if its token is no longer good.
    pub(super) fn refresh(&mut self) -> Result<(), Refusal> {
        if let Some((_, account)) = &mut self.customer {
            let current = account
                .borrow_and_update()
                .clone()
                .filter(|current| current.token == self.account.token);
            self.account = current.ok_or_else(|| {
                Refusal::new(
                    StatusCode::UNAUTHORIZED,
                    "the account has been revoked or has expired",
                )
            })?;
        }
        Ok(())
    }

    /// For work that takes a thread or much memory.
    pub(super) async fn turn(&self) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.usage()?.turns).acquire_owned().await.ok()
    }

    pub(super) fn note_contact(&self) {
        if let Some(usage) = self.usage() {
            *lock(&usage.last_contact) = SystemTime::now();
        }
    }

    pub(super) fn note_position(&self, passed: u64) {
        if let Some(usage) = self.usage() {
            usage
                .position
                .store(passed.saturating_add(1), Ordering::Relaxed);
        }
    }

    /// A feed gives the same versions at every poll, and one record of each is enough.
    pub(super) fn is_first_fetch(&self, item: &Item) -> bool {
        let key = story_key(&item.id) ^ (u64::from(item.version) << 2 | item.status as u64);
        let mut is_first = false;
        if let Some(usage) = self.usage().filter(|_| self.gets_body) {
            lock(&usage.fetched).touch(key, || is_first = true);
        }
        is_first
    }

    pub(super) fn check_monitor(&self) -> Result<(), Refusal> {
        match self.account.may_monitor() {
            true => Ok(()),
            false => Err(Refusal::forbidden(
                "this is for editors, and accounts that were made with --monitor",
            )),
        }
    }

    /// The part of these topics that it may read. None stand for all.
    pub(super) fn readable(&self, topics: &[String]) -> Result<Vec<String>, Refusal> {
        self.account.narrow(topics).ok_or_else(|| {
            Refusal::forbidden(format_args!(
                "the account {} may read only the topics {:?}",
                self.account.name,
                spell(&self.account.read)
            ))
        })
    }

    pub(super) fn check_embargo(&self, is_asked: bool) -> Result<(), Refusal> {
        match is_asked && !self.account.embargoed {
            true => Err(Refusal::forbidden(format_args!(
                "the account {} may not read embargoed news",
                self.account.name
            ))),
            false => Ok(()),
        }
    }
}
