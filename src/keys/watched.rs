//! Keeps a value in step with its file. A broken file leaves the last good value.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use log::info;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use super::{KeyError, files};

const PERIOD: Duration = Duration::from_millis(250);

pub(crate) trait Reloadable: PartialEq + Send + Sync + Sized + 'static {
    /// Such as `list of sources`.
    const NAME: &str;
    const MAX_BYTES: u64 = files::MAX_FILE_BYTES;

    fn parse(text: &str) -> Result<Self, String>;

    /// For the log.
    fn summary(&self) -> String;
}

pub(crate) struct Watched<T> {
    pub(crate) value: Arc<T>,
    /// Why the file is not that value.
    pub(crate) trouble: Option<String>,
}

pub(crate) type Watch<T> = watch::Receiver<Watched<T>>;

/// Reads the file, which must be sound, and goes on doing so for as long as anyone watches.
pub(crate) fn watch<T: Reloadable>(path: &Path) -> Result<Watch<T>, KeyError> {
    let value = T::parse(&files::read_up_to(path, T::MAX_BYTES)?)
        .map_err(|why| KeyError::unusable(path, why))?;
    info!("read {}: {}", path.display(), value.summary());
    let (sender, receiver) = watch::channel(Watched {
        value: Arc::new(value),
        trouble: None,
    });
    tokio::spawn(follow(path.to_owned(), sender));
    Ok(receiver)
}

async fn follow<T: Reloadable>(path: PathBuf, sender: watch::Sender<Watched<T>>) {
    let (mut seen, mut judged) = (None, false);
    while !sender.is_closed() {
        tokio::time::sleep(PERIOD).await;
        let file = path.clone();
        let read = spawn_blocking(move || {
            files::read_up_to(&file, T::MAX_BYTES).map_err(|error| error.to_string())
        });
        let Ok(text) = read.await else { return };
        // It must read the same twice: half a save could hold an entry without its limits.
        if seen.as_ref() != Some(&text) {
            (seen, judged) = (Some(text), false);
        } else if !std::mem::replace(&mut judged, true) {
            let locate = |problem| KeyError::unusable(&path, problem).to_string();
            let value = text.and_then(|text| T::parse(&text).map_err(locate));
            sender.send_modify(|watched| {
                let keeps = |cause| format!("it keeps its last good {}: {cause}", T::NAME);
                watched.trouble = value.as_ref().err().map(keeps);
                if let Some(value) = value.ok().filter(|value| *value != *watched.value) {
                    info!("read {}: {}", path.display(), value.summary());
                    watched.value = Arc::new(value);
                }
            });
        }
    }
}
