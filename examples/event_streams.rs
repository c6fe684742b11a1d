//! Measures many event streams on one replica or gateway: opens them, posts items, and times each arrival.
//!
//! With `revenge replica --http 8080` running:
//!
//!     cargo run --release --example event_streams -- 8080 [STREAMS] [ITEMS_A_SECOND] [SECONDS]

use std::error::Error;
use std::io;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::TcpStream;
use tokio::time::{interval, sleep, timeout};

type Events = Lines<BufReader<TcpStream>>;

/// A stream that is silent for this long has lost the rest.
const PATIENCE: Duration = Duration::from_secs(30);
/// New sinks poll for their first second.
const WARM_UP: Duration = Duration::from_secs(3);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let argument = |index, default| {
        std::env::args()
            .nth(index)
            .map_or(Ok(default), |text| text.parse::<u16>())
    };
    let (port, streams, rate) = (
        argument(1, 8080)?,
        argument(2, 1000)?,
        argument(3, 10)?.max(1),
    );
    let items = u32::from(rate) * u32::from(argument(4, 20)?);

    let start = Instant::now();
    let opened = futures::future::try_join_all((0..streams).map(|_| listen(port))).await?;
    println!("{streams} streams listening after {:.2?}", start.elapsed());
    let readers = Vec::from_iter(
        opened
            .into_iter()
            .map(|events| tokio::spawn(read(events, items, start))),
    );
    sleep(WARM_UP).await;

    let (mut pace, mut acks) = (interval(Duration::from_secs(1) / rate.into()), Vec::new());
    let first = Instant::now();
    for number in 0..items {
        pace.tick().await;
        let sent = start.elapsed();
        post(port, &format!("{number} {} ", sent.as_micros())).await?;
        acks.push(start.elapsed() - sent);
    }
    println!("{items} items posted in {:.1?}", first.elapsed());
    let mut arrivals = Vec::new();
    for reader in readers {
        arrivals.extend(reader.await??);
    }
    println!("{} events, each once and in order", arrivals.len());
    report("post to ack", acks);
    report("post to event", arrivals);
    Ok(())
}

/// HTTP/1.0 has no chunks to take apart.
async fn request(port: u16, text: &str) -> io::Result<TcpStream> {
    let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    socket.write_all(text.as_bytes()).await?;
    Ok(socket)
}

async fn listen(port: u16) -> io::Result<Events> {
    let socket = request(port, "GET /api/news?topic=load HTTP/1.0\r\n\r\n").await?;
    let (mut events, mut last) = (BufReader::new(socket).lines(), String::new());
    while last != "event: listening" {
        last = events
            .next_line()
            .await?
            .ok_or_else(|| io::Error::other(last))?;
    }
    Ok(events)
}

async fn post(port: u16, headline: &str) -> io::Result<()> {
    let body =
        serde_json::json!({"headline": headline, "topics": ["load"], "body": "x".repeat(500)})
            .to_string();
    let text = format!(
        "POST /api/news HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut answer = String::new();
    request(port, &text)
        .await?
        .read_to_string(&mut answer)
        .await?;
    match answer.split(' ').nth(1) {
        Some("200") => Ok(()),
        _ => Err(io::Error::other(answer)),
    }
}

/// Fails unless the items come once each, in order.
async fn read(mut events: Events, items: u32, start: Instant) -> io::Result<Vec<Duration>> {
    let mut delays = Vec::new();
    while delays.len() < items as usize {
        let line = timeout(PATIENCE, events.next_line())
            .await??
            .ok_or(io::ErrorKind::UnexpectedEof)?;
        let Some((_, headline)) = line.split_once(r#""headline":""#) else {
            continue;
        };
        let mut numbers = headline
            .split(' ')
            .map_while(|word| word.parse::<u64>().ok());
        match numbers.next().zip(numbers.next()) {
            Some((number, sent)) if number == delays.len() as u64 => {
                delays.push(start.elapsed() - Duration::from_micros(sent));
            }
            other => {
                return Err(io::Error::other(format!(
                    "{other:?} came as item {}",
                    delays.len()
                )));
            }
        }
    }
    Ok(delays)
}

fn report(what: &str, mut delays: Vec<Duration>) {
    delays.sort();
    let at = |percent: usize| {
        delays
            .get(delays.len().saturating_sub(1) * percent / 100)
            .copied()
            .unwrap_or_default()
    };
    println!(
        "{what}: median {:.1?}, 99th percentile {:.1?}, longest {:.1?}",
        at(50),
        at(99),
        at(100)
    );
}
