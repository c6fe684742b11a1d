//! Ctrl-C, SIGTERM and SIGHUP.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use tokio::time::timeout;

use super::output::tell_unless_blocked;
use crate::runtime::systemd;
use crate::sys::lock;

/// A command that is stuck on a full pipe cannot end itself.
const GRACE: Duration = Duration::from_secs(5);

type Account = Box<dyn Fn() -> String + Send>;

#[derive(Clone)]
pub(super) struct Stop {
    asked: watch::Receiver<bool>,
    /// What is done and what is in doubt, should the process be ended now.
    account: Arc<Mutex<Account>>,
}

impl Stop {
    /// The first signal asks the command to end. A second one, or a few seconds, ends the process.
    pub(super) fn on_signal() -> io::Result<Self> {
        Self::start(GRACE)
    }

    /// For a command that may run as a service, where SIGHUP reloads.
    pub(super) fn of_service() -> io::Result<Self> {
        // The handler stays for good, so the signal is harmless even before anyone listens.
        drop(signal(SignalKind::hangup())?);
        Self::start(GRACE)
    }

    /// For a command with nothing to put in order: the first signal ends the process, with these words.
    pub(super) fn at_once(account: &'static str) -> io::Result<Self> {
        let stop = Self::start(Duration::ZERO)?;
        stop.account_with(|| account.to_owned());
        Ok(stop)
    }

    fn start(grace: Duration) -> io::Result<Self> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;

        let (ask, asked) = watch::channel(false);
        let account: Account = Box::new(|| "it had not finished".to_owned());
        let stop = Self {
            asked,
            account: Arc::new(Mutex::new(account)),
        };
        let account = Arc::clone(&stop.account);
        tokio::spawn(async move {
            let mut next_signal = async || {
                tokio::select! {
                    _ = interrupt.recv() => {}
                    _ = terminate.recv() => {}

                }
            };
            next_signal().await;
            systemd::report_stopping();
            ask.send_replace(true);
            timeout(grace, next_signal()).await.ok();
            let account = lock(&account)();
            tell_unless_blocked(format_args!("error: interrupted; {account}"));
            std::process::exit(1);
        });
        Ok(stop)
    }

    pub(super) fn account_with(&self, account: impl Fn() -> String + Send + 'static) {
        *lock(&self.account) = Box::new(account);
    }

    pub(super) fn is_asked(&self) -> bool {
        *self.asked.borrow()
    }

    pub(super) async fn asked(&self) {
        self.asked.clone().wait_for(|&asked| asked).await.ok();
    }
}
