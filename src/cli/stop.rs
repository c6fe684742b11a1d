//! Ctrl-C and SIGTERM.

use std::io;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

/// A command that is stuck on a full pipe cannot end itself.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Stop(watch::Receiver<bool>);

impl Stop {
    /// The first signal asks the command to end. A second one, or a few seconds, ends the process.
    pub(super) fn on_signal() -> io::Result<Self> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let (ask, asked) = watch::channel(false);
        tokio::spawn(async move {
            let mut next_signal = async || {
                tokio::select! {
                    _ = interrupt.recv() => {}
                    _ = terminate.recv() => {}
                }
            };
            next_signal().await;
            ask.send_replace(true);
            tokio::time::timeout(GRACE, next_signal()).await.ok();
            std::process::exit(1);
        });
        Ok(Self(asked))
    }

    pub(super) fn is_asked(&self) -> bool {
        *self.0.borrow()
    }

    pub(super) async fn asked(&self) {
        self.0.clone().wait_for(|&asked| asked).await.ok();
    }
}
