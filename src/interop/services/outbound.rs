//! Live news for plain readers. Every replica keeps a writer matched, and the coordinator writes.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Failed, Post, TICK};
use crate::client::Client;
use crate::client::options::SinkOptions;
use crate::interop::dds::rotating_writer::MATCHING;
use crate::interop::dds::{Domain, Topic};
use crate::interop::model::News;
use crate::protocol::sink::event::Event;
use crate::qos::policy::Start;
use crate::runtime::site::Site;

/// A new coordinator repeats this much, to cover the time in which there was none.
const REPLAY: Duration = Duration::from_secs(5);
/// One that is deposed goes on until its successor has found the readers.
const HANDOVER: Duration = Duration::from_secs(3);

pub(super) async fn run(post: &Post, domain: &Domain) -> Failed {
    let mut outlet = domain.outlet::<News>(Topic::Out).await?;
    let matched_at = Instant::now() + MATCHING;
    let client = Client::on(vec![Site::Domain(post.hub.clone())], REPLAY);
    loop {
        outlet.meanwhile(post.until_used(Topic::Out, true)).await?;
        let wanted_at = Instant::now();
        while !post.coordinates() {
            outlet.meanwhile(sleep(TICK)).await?;
        }
        let options = SinkOptions::new()
            .name("plain readers")
            .start(Start::Since(wanted_at.elapsed().clamp(TICK, REPLAY)));
        let starting = client.start_sink(options);
        let mut sink = starting.await.map_err(|error| error.to_string())?;
        sleep_until(matched_at).await;
        let mut coordinated_at = Instant::now();
        while post.census.borrow().uses(Topic::Out) {
            if post.coordinates() {
                coordinated_at = Instant::now();
            } else if coordinated_at.elapsed() > HANDOVER {
                break;
            }
            match outlet.meanwhile(timeout(TICK * 4, sink.recv())).await? {
                Ok(Event::Item(item)) => {
                    let news = News::from(item);
                    let weight = news.weight();
                    outlet.write(news, weight).await?;
                }
                Ok(Event::Notice(notice)) => log::debug!("plain readers: {notice}"),
                Err(_) => {}
            }
        }
    }
}
