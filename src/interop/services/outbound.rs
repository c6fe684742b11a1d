//! Live news for interop readers. Every replica keeps a writer matched, and the coordinator writes.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Context, Failed, TICK};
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

pub(super) async fn run(context: &Context, domain: &Domain) -> Failed {
    let mut rotating_writer = domain.rotating_writer::<News>(Topic::Out).await?;
    let matched_at = Instant::now() + MATCHING;
    let client = Client::on(vec![Site::Domain(context.dds.clone())], REPLAY);
    loop {
        rotating_writer
            .meanwhile(context.until_used(Topic::Out, true))
            .await?;
        let wanted_at = Instant::now();
        while !context.coordinates() {
            rotating_writer.meanwhile(sleep(TICK)).await?;
        }
        let options = SinkOptions::new()
            .name("interop readers")
            .start(Start::Since(wanted_at.elapsed().clamp(TICK, REPLAY)));
        let starting = client.start_sink(options);
        let mut sink = starting.await.map_err(|error| error.to_string())?;
        sleep_until(matched_at).await;
        let mut coordinated_at = Instant::now();
        while context.discovered.borrow().uses(Topic::Out) {
            if context.coordinates() {
                coordinated_at = Instant::now();
            } else if coordinated_at.elapsed() > HANDOVER {
                break;
            }
            match rotating_writer
                .meanwhile(timeout(TICK * 4, sink.recv()))
                .await?
            {
                Ok(Event::Item(item)) => {
                    let news = News::from(item);
                    let weight = news.weight();
                    rotating_writer.write(news, weight).await?;
                }
                Ok(Event::Notice(notice)) => log::debug!("interop readers: {notice}"),
                Err(_) => {}
            }
        }
    }
}
