//! Writes to readers of other vendors, which may be slow, frozen or dead.
//!
//! A reliable writer keeps what any reader has not acknowledged. So no writer lives long: after a
//! fixed number of bytes a successor takes over, and a reader that is still behind loses the rest.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::transport::dds::recovery::replacement::{ReplaceReason, Rotation};

const SAMPLE_OVERHEAD: usize = 512;
/// After this much, readers get a moment to catch up.
const BURST_BYTES: usize = 128 << 10;
const BURST_TIMEOUT: Duration = Duration::from_millis(50);
const FIRST_TIMEOUT: Duration = Duration::from_millis(500);
const LAST_TIMEOUT: Duration = Duration::from_secs(2);
/// Time for readers and a new writer to discover each other. It avoids their timers, which fire
/// each second, and could bring a heartbeat ahead of the first sample.
pub(crate) const MATCHING: Duration = Duration::from_millis(1400);

/// Makes reliable writers of one topic, whose writes never wait.
pub(crate) trait WriterFactory {
    type Sample: Clone;
    type Writer;

    async fn open(&self) -> Result<Self::Writer, String>;

    async fn write(writer: &Self::Writer, sample: Self::Sample) -> Result<(), String>;

    /// Ends when every reliable reader has everything. Cancel-safe.
    async fn flush(writer: &Self::Writer);

    async fn close(&self, writer: Self::Writer) -> Result<(), String>;
}

pub(crate) struct RotatingWriter<P: WriterFactory> {
    factory: P,
    topic: &'static str,
    writer: P::Writer,
    /// With the time by which readers know it.
    successor: Option<(P::Writer, Instant)>,
    /// Each asks for a successor at once, as some reader may not know of the writer.
    renewals: watch::Receiver<()>,
    is_renewing: bool,
    /// What was written during a renewal, if that is to be repeated.
    unsure: Option<Vec<(P::Sample, usize)>>,
    written: usize,
    burst: usize,
}

impl<P: WriterFactory> RotatingWriter<P> {
    pub(crate) async fn open(
        factory: P,
        topic: &'static str,
        renewals: watch::Receiver<()>,
    ) -> Result<Self, String> {
        Ok(Self {
            writer: factory.open().await?,
            factory,
            topic,
            successor: None,
            renewals,
            is_renewing: false,
            unsure: None,
            written: 0,
            burst: 0,
        })
    }

    /// A reader that knows only the successor then misses nothing from its match on.
    pub(crate) fn repeating_after_renewals(self) -> Self {
        let unsure = Some(Vec::new());
        Self { unsure, ..self }
    }

    /// Awaits anything else, and renews the writer meanwhile when that is asked for.
    pub(crate) async fn meanwhile<T>(
        &mut self,
        other: impl Future<Output = T>,
    ) -> Result<T, String> {
        let mut other = pin!(other);
        loop {
            let successor = self.successor.as_ref().filter(|_| self.is_renewing);
            tokio::select! {
                biased;
                () = until(successor.map(|(_, matched_at)| *matched_at)) => self.hand_over().await?,
                Ok(()) = self.renewals.changed(), if !self.is_renewing => {
                    self.is_renewing = true;
                    self.open_successor().await?;
                }
                value = &mut other => return Ok(value),
            }
        }
    }

    /// `weight` is about the sample's size. It waits for readers, but never for long.
    pub(crate) async fn write(&mut self, sample: P::Sample, weight: usize) -> Result<(), String> {
        if let Some(unsure) = self.unsure.as_mut().filter(|_| self.is_renewing) {
            unsure.push((sample.clone(), weight));
        }
        self.write_in_bursts(sample, weight).await?;
        while let Some(step) = Rotation::due(self.written, self.successor.is_some()) {
            match step {
                Rotation::OpenSuccessor => self.open_successor().await?,
                Rotation::HandOver => {
                    ReplaceReason::ByteLimit.log(format_args!("the writer of {}", self.topic));
                    return self.hand_over().await;
                }
            }
        }
        Ok(())
    }

    async fn write_in_bursts(&mut self, sample: P::Sample, weight: usize) -> Result<(), String> {
        P::write(&self.writer, sample).await?;
        // Cyclone DDS passes over all that a writer's first heartbeat names, and rustdds names
        // samples that it has yet to send. So the first goes alone.
        if self.written == 0 {
            self.flush(FIRST_TIMEOUT).await;
        }
        self.written += weight + SAMPLE_OVERHEAD;
        self.burst += weight + SAMPLE_OVERHEAD;
        if self.burst >= BURST_BYTES {
            self.burst = 0;
            self.flush(BURST_TIMEOUT).await;
            // With best-effort readers alone, nothing else would let their sockets drain.
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    }

    async fn open_successor(&mut self) -> Result<(), String> {
        let successor = (self.factory.open().await?, Instant::now() + MATCHING);
        match self.successor.replace(successor) {
            Some((unused, _)) => self.factory.close(unused).await,
            None => Ok(()),
        }
    }

    async fn hand_over(&mut self) -> Result<(), String> {
        let Some((successor, matched_at)) = self.successor.take() else {
            return Ok(());
        };
        self.flush(LAST_TIMEOUT).await;
        sleep_until(matched_at).await;
        (self.written, self.is_renewing) = (0, false);
        let retired = std::mem::replace(&mut self.writer, successor);
        self.factory.close(retired).await?;
        for (sample, weight) in self.unsure.as_mut().map(std::mem::take).unwrap_or_default() {
            self.write_in_bursts(sample, weight).await?;
        }
        Ok(())
    }

    async fn flush(&self, timeout: Duration) {
        let flushed = P::flush(&self.writer);
        tokio::time::timeout(timeout, flushed).await.ok();
    }
}

/// For ever, if there is no deadline.
pub(crate) async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}
