//! The course of the demo. Each step waits for what it should bring about.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::TIMEOUT;
use super::child_processes::{MEMBERS, Role, SINKS};
use super::controls::DemoControls;
use super::narrator::{Narrator, Voice};
use super::news::{self, TICK};
use crate::cli::failure::{Failure, Outcome};
use crate::item::Item;
use crate::monitor::history::ClusterHistory;
use crate::monitor::observer::Observer;
use crate::monitor::view::Snapshot;
use crate::runtime::site::Site;
use crate::sys::terminal::counted;

pub(super) struct Show {
    controls: Arc<DemoControls>,
    observers: [Observer<ClusterHistory>; 2],
    pub(super) narrator: Narrator,
    /// Set once the news flows.
    opened: Option<Instant>,
    publishing: Arc<AtomicBool>,
}

impl Show {
    pub(super) fn new(controls: Arc<DemoControls>, sites: &[Site; 2], narrator: Narrator) -> Self {
        Self {
            controls,
            observers: sites.each_ref().map(Observer::history),
            narrator,
            opened: None,
            publishing: Arc::default(),
        }
    }

    pub(super) fn has_opened(&self) -> bool {
        self.opened.is_some()
    }

    /// Starts all but the replicas, and then the news. Feeds are spread over `span`.
    pub(super) async fn open(&mut self, feeds: Vec<Item>, span: Duration) -> Outcome {
        let led = |domain: Snapshot| {
            domain.coordinator == MEMBERS.last().copied() && domain.is_writable()
        };
        self.until("the first elections", |show| show.domains().all(led))
            .await?;
        for role in (0..SINKS.len())
            .map(Role::Sink)
            .chain([Role::Relay, Role::Source])
        {
            self.controls.start(role)?;
        }
        self.until("the relay and the sinks", |show| {
            let joined = |domain: Snapshot| domain.relays.iter().any(|relay| relay.connected);
            show.domains().all(joined) && show.controls.heard().listening.len() == SINKS.len()
        })
        .await?;
        let stories = match feeds.len() {
            0 => "made-up stories".to_owned(),
            count => format!("your {}", counted(count as u64, "item")),
        };
        let expiring = feeds
            .iter()
            .filter_map(|item| Some((item.id.clone(), item.expires?)));
        self.controls.heard().ledger.expiries = expiring.collect();
        let source = self
            .controls
            .children()
            .input(Role::Source)
            .and_then(Option::take);
        let source = source.ok_or_else(|| Failure::Failed("the source has ended".to_owned()))?;
        let publishing = Arc::clone(&self.publishing);
        publishing.store(true, Ordering::Relaxed);
        let go_on = move || publishing.load(Ordering::Relaxed);
        std::thread::Builder::new().spawn(move || news::publish(source, feeds, span, go_on))?;
        let started = Instant::now();
        self.until_news_flows(started).await?;
        self.opened = Some(started);
        self.controls.heard().open = true;
        let [home, away] = self.controls.domains;
        let places =
            SINKS.map(|(name, site)| format!("{name:?} in {}", self.controls.domains[site]));
        for line in [
            format!("replica 3 is the coordinator of each, and a relay joins {home} and {away}"),
            format!("sinks are reading: {}", places.join(", ")),
            format!(
                "a source in {home} publishes {stories}, and a tick every {TICK:?} to time pauses by"
            ),
        ] {
            self.narrator.say(Voice::Plain, line)?;
        }
        Ok(())
    }

    /// Takes longer than `duration` if its steps need that.
    pub(super) async fn perform(&mut self, duration: Duration) -> Outcome {
        self.wait_for_time(duration / 8).await?;
        let coordinator = |show: &Self| show.observers[0].present().coordinator;
        self.until("a coordinator", |show| coordinator(show).is_some())
            .await?;
        let victim = coordinator(self).unwrap_or(MEMBERS[2]);
        let role = Role::Replica(0, victim);
        if let Some(deed) = self.controls.kill(role) {
            self.narrator
                .say(Voice::Deed, format_args!("{deed}, the coordinator"))?;
        }
        self.until("the election", |show| {
            coordinator(show).is_some_and(|id| id != victim)
        })
        .await?;
        self.tell_pauses("the kill").await?;

        self.wait_for_time(duration * 3 / 8).await?;
        self.restart(role)?;
        self.until("the replica's return", |show| {
            coordinator(show) == Some(victim)
        })
        .await?;

        for (site, eighths) in [(1, 5), (0, 7)] {
            self.wait_for_time(duration * eighths / 8).await?;
            self.narrator
                .say(Voice::Deed, self.controls.move_sink(site)?)?;
            self.until("the roam", |show| show.controls.heard().mobile_site == site)
                .await?;
            self.tell_pauses("the roam").await?;
        }
        self.wait_for_time(duration).await
    }

    /// Only narrates, while the buttons do the rest.
    pub(super) async fn watch(&mut self) -> Outcome {
        let hint = "use the dashboard's buttons to do harm; Ctrl-C ends the demo";
        self.narrator.say(Voice::Deed, hint)?;
        loop {
            self.narrate().await?;
        }
    }

    /// Restarts what is down, so that nothing has an excuse, and drains.
    pub(super) async fn close(&mut self) -> Outcome {
        self.controls.heard().open = false;
        for role in Role::replicas().chain([Role::Relay]) {
            self.restart(role)?;
        }
        self.drain().await
    }

    /// Ends the news, and waits until every sink has it all.
    pub(super) async fn drain(&mut self) -> Outcome {
        self.controls.heard().open = false;
        self.publishing.store(false, Ordering::Relaxed);
        self.until("the last items", |show| {
            let heard = show.controls.heard();
            heard.published && heard.ledger.totals(|_| true).lost == 0
        })
        .await
    }

    fn restart(&self, role: Role) -> Outcome {
        let deed = self.controls.start(role)?;
        deed.map_or(Ok(()), |deed| self.narrator.say(Voice::Deed, deed))
    }

    async fn tell_pauses(&mut self, occasion: &str) -> Outcome {
        self.until_news_flows(Instant::now()).await?;
        let (acks, delivery) = {
            let ledger = &self.controls.heard().ledger;
            (
                ledger.acks.longest.as_millis(),
                ledger.longest_delivery_pause().as_millis(),
            )
        };
        self.narrator.say(
            Voice::Good,
            format_args!(
                "longest pause around {occasion}: {acks} ms in acks, {delivery} ms in delivery"
            ),
        )
    }

    async fn until_news_flows(&mut self, since: Instant) -> Outcome {
        self.until("news at every sink", |show| {
            let ledger = &show.controls.heard().ledger;
            let mut streams = ledger.deliveries.iter().chain([&ledger.acks]);
            streams.all(|pause| pause.last > Some(since))
        })
        .await
    }

    fn domains(&self) -> impl Iterator<Item = Snapshot> {
        self.observers.iter().map(Observer::present)
    }

    async fn wait_for_time(&mut self, time: Duration) -> Outcome {
        while self.opened.is_some_and(|opened| opened.elapsed() < time) {
            self.narrate().await?;
        }
        Ok(())
    }

    async fn until(&mut self, what: &str, is_so: impl Fn(&Self) -> bool) -> Outcome {
        let started = Instant::now();
        while !is_so(self) {
            if started.elapsed() > TIMEOUT {
                let troubles = self.domains().flat_map(|domain| domain.troubles);
                let troubles: String = troubles.map(|trouble| format!("; {trouble}")).collect();
                let cause = format!("waited {TIMEOUT:?} in vain for {what}{troubles}");
                return Err(Failure::Failed(cause));
            }
            self.narrate().await?;
        }
        // The history may be a moment behind what we saw.
        self.narrate().await
    }

    /// Lets a moment pass, and tells what happened in it.
    async fn narrate(&mut self) -> Outcome {
        tokio::time::sleep(Duration::from_millis(60)).await;
        match self.controls.dropout() {
            Some((Role::Source, _))
                if self.has_opened() && !self.publishing.load(Ordering::Relaxed) => {}
            Some((Role::Replica(..) | Role::Relay, words)) if self.has_opened() => {
                self.narrator.say(Voice::Bad, words)?;
            }
            Some((_, words)) => return Err(Failure::Failed(words)),
            None => {}
        }
        let (remarks, headline) = {
            let mut heard = self.controls.heard();
            (std::mem::take(&mut heard.remarks), heard.headline.take())
        };
        for remark in remarks {
            self.narrator.say(Voice::Deed, remark)?;
        }
        for (site, domain) in self.controls.domains.into_iter().enumerate() {
            let news = self.narrator.news_of(site, &self.observers[site].lock());
            for event in news.iter().filter(|_| self.has_opened()) {
                self.narrator
                    .say(Voice::Plain, format_args!("  domain {domain}: {event}"))?;
            }
        }
        let headline = headline.filter(|_| self.has_opened());
        headline.map_or(Ok(()), |headline| self.narrator.headline(&headline))
    }
}
