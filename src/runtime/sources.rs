//! Keeps a replica's list of sources in step with its file.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use log::info;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use crate::keys::{KeyError, files, source_list};
use crate::protocol::replica::Replica;
use crate::protocol::replica::trust::SourceList;

const PERIOD: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(crate) struct Sources {
    /// The last good list.
    list: Arc<SourceList>,
    /// Why the file is not that list.
    trouble: Option<String>,
}

impl Sources {
    /// Reads the file, which must be sound, and goes on doing so for as long as anyone watches.
    pub(crate) fn watch(path: &Path) -> Result<watch::Receiver<Self>, KeyError> {
        let list = Arc::new(source_list::load(path)?);
        tell(path, &list);
        let trouble = None;
        let (sender, receiver) = watch::channel(Self { list, trouble });
        tokio::spawn(follow(path.to_owned(), sender));
        Ok(receiver)
    }

    pub(super) fn apply(&self, replica: &mut Replica) {
        replica.set_sources(Arc::clone(&self.list));
        let troubles = self.trouble.iter().cloned().collect();
        replica.troubles.insert("sources", troubles);
    }
}

async fn follow(path: PathBuf, sender: watch::Sender<Sources>) {
    let (mut seen, mut judged) = (None, false);
    while !sender.is_closed() {
        tokio::time::sleep(PERIOD).await;
        let file = path.clone();
        let read = spawn_blocking(move || files::read(&file).map_err(|error| error.to_string()));
        let Ok(text) = read.await else { return };
        // It must read the same twice: half a save could hold a source without its caps.
        if seen.as_ref() != Some(&text) {
            (seen, judged) = (Some(text), false);
        } else if !std::mem::replace(&mut judged, true) {
            let locate = |problem| KeyError::unusable(&path, problem).to_string();
            let list = text.and_then(|text| source_list::parse(&text).map_err(locate));
            sender.send_modify(|sources| {
                let keeps = |cause| format!("it keeps its last good list of sources: {cause}");
                sources.trouble = list.as_ref().err().map(keeps);
                if let Some(list) = list.ok().filter(|list| *list != *sources.list) {
                    tell(&path, &list);
                    sources.list = Arc::new(list);
                }
            });
        }
    }
}

fn tell(path: &Path, list: &SourceList) {
    let unsigned = list.unsigned.map_or("refused", |_| "demoted");
    info!(
        "read {}: sources {}, revoked keys {}, unsigned items {unsigned}",
        path.display(),
        list.sources.len(),
        list.revoked.len()
    );
}
