//! Listens to a domain and takes no part in it.

use std::ops::ControlFlow;
use std::sync::Arc;

use tokio::task::JoinHandle;

use super::clock;
use super::driver::{Shared, Wiring};
use super::site::Site;
use crate::protocol::survey::{Snapshot, Survey};

pub(crate) struct Observer {
    survey: Arc<Shared<Survey>>,
    task: JoinHandle<()>,
}

impl Observer {
    pub(crate) fn start(site: &Site) -> Self {
        let survey = Shared::new(Survey::new(clock::now()));
        let (driven, wiring) = (
            Arc::clone(&survey),
            Wiring::to_sites(std::slice::from_ref(site)),
        );
        let turn = |survey: &mut Survey, wiring: &mut Wiring, now| {
            ControlFlow::Continue(wiring.turn(survey, now))
        };
        let task = tokio::spawn(async move { driven.drive(wiring, turn).await });
        Self { survey, task }
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        self.survey.lock().snapshot(clock::now())
    }
}

impl Drop for Observer {
    fn drop(&mut self) {
        self.task.abort();
    }
}
