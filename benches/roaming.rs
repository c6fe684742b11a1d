//! How long a roam interrupts the news: `cargo bench --bench roaming`. See docs/performance.md.

#[path = "../tests/wire/networks/hosts.rs"]
mod hosts;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use revenge::{Client, ClientOptions, Event, Notice, SinkOptions, Start};
use tempfile::TempDir;

use self::hosts::{Hosts, SUBNETS};

const ROAMS: usize = 50;
const RATE: &str = "--rate=500";
/// Twenty minutes' worth, after which the source stops by itself.
const MAX_ITEMS: u64 = 600_000;
const DOMAINS: [u16; 2] = [21, 22];
const TIMEOUT: Duration = Duration::from_secs(60);

/// Six replicas, a relay, and a source in the first domain.
struct Wire {
    processes: Vec<Child>,
    folder: TempDir,
}

impl Wire {
    /// `revenge` makes the command for one site, or with `None` for both.
    fn start(revenge: impl Fn(Option<usize>, &[&str]) -> Command) -> Self {
        let mut wire = Self {
            processes: Vec::new(),
            folder: TempDir::new().unwrap(),
        };
        for site in 0..2 {
            for id in ["1", "2", "3"] {
                let data = wire.folder.path().join(format!("{site}-{id}"));
                let mut replica = revenge(Some(site), &["replica", "--members=1,2,3", "--id", id]);
                wire.spawn(replica.arg("--data").arg(data).stderr(Stdio::null()));
            }
        }
        wire.spawn(revenge(None, &["relay"]).stderr(Stdio::null()));
        let mut source = revenge(Some(0), &["pub", RATE, "--timeout=60s"]);
        let mut input = wire
            .spawn(source.stdin(Stdio::piped()))
            .stdin
            .take()
            .unwrap();
        thread::spawn(move || {
            (0..MAX_ITEMS).try_for_each(|n| {
                input.write_all(format!("{{\"id\":\"{n}\",\"headline\":\"News\"}}\n").as_bytes())
            })
        });
        wire
    }

    fn spawn(&mut self, command: &mut Command) -> &mut Child {
        self.processes.push(command.spawn().unwrap());
        self.processes.last_mut().unwrap()
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        for process in &mut self.processes {
            process.kill().ok();
            process.wait().ok();
        }
    }
}

enum Heard {
    Item(String),
    RoamedTo(usize),
}

/// Follows a sink, and checks that it loses and repeats nothing.
struct Listener {
    heard: mpsc::Receiver<(Instant, Heard)>,
    site: usize,
    items: u64,
    last_item_at: Instant,
    /// Between the last two items.
    gap: Duration,
}

impl Listener {
    fn new(heard: mpsc::Receiver<(Instant, Heard)>) -> Self {
        Self {
            heard,
            site: 0,
            items: 0,
            last_item_at: Instant::now(),
            gap: Duration::ZERO,
        }
    }

    /// Reads up to the next item that comes from `site`, and says when it came.
    fn next_item_from(&mut self, site: usize) -> Instant {
        let started = Instant::now();
        loop {
            let left = TIMEOUT.saturating_sub(started.elapsed());
            match self.heard.recv_timeout(left).expect("the sink is stuck") {
                (_, Heard::RoamedTo(site)) => self.site = site,
                (at, Heard::Item(id)) => {
                    assert_eq!(id, self.items.to_string(), "an item is lost or repeated");
                    self.items += 1;
                    self.gap = at - std::mem::replace(&mut self.last_item_at, at);
                    if self.site == site {
                        return at;
                    }
                }
            }
        }
    }

    /// Stays for about a second. The spread keeps roams out of step with the periodic timers.
    fn dwell(&mut self, site: usize) {
        let until = self.next_item_from(site) + Duration::from_millis(fastrand::u64(800..1200));
        while self.next_item_from(site) < until {}
    }
}

fn domain_flags(site: Option<usize>) -> impl Iterator<Item = String> {
    sides(site).map(|side| format!("--domain={}", DOMAINS[side]))
}

fn sides(site: Option<usize>) -> impl Iterator<Item = usize> {
    (0..2).filter(move |&side| site.is_none_or(|site| site == side))
}

fn report(what: &str, mut times: Vec<Duration>) {
    times.sort();
    let [median, p90, worst] = [50, 90, 100].map(|p| times[(times.len() * p).div_ceil(100) - 1]);
    println!("{what}: median {median:.1?}, 90% {p90:.1?}, worst {worst:.1?}");
}

fn both_in_reach() {
    let _wire = Wire::start(|site, arguments| {
        let mut command = Command::new(
            std::env::var_os("REVENGE_BINARY").unwrap_or(env!("CARGO_BIN_EXE_revenge").into()),
        );
        command.env_clear().args(arguments).args(domain_flags(site));
        command
    });
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (tell, heard) = mpsc::channel();
    let (order, mut orders) = tokio::sync::mpsc::unbounded_channel();
    let reading = runtime.spawn(async move {
        let options = ClientOptions::new().domain(DOMAINS[0]).domain(DOMAINS[1]);
        let client = Client::open(options.timeout(TIMEOUT)).await.unwrap();
        let everything = SinkOptions::new().start(Start::All);
        let mut sink = client.subscribe(everything).await.unwrap();
        loop {
            let heard = tokio::select! {
                order = orders.recv() => match order {
                    Some(site) => {
                        sink.roam_to(site).unwrap();
                        continue;
                    }
                    None => return client.close().await,
                },
                event = sink.recv() => match event {
                    Event::Item(item) => Heard::Item(item.id),
                    Event::Notice(Notice::Roamed { site, .. }) => Heard::RoamedTo(site),
                    _ => continue,
                },
            };
            tell.send((Instant::now(), heard)).ok();
        }
    });
    let mut listener = Listener::new(heard);
    let (mut gaps, mut delays) = (Vec::new(), Vec::new());
    for roam in 0..ROAMS {
        let from = roam % 2;
        listener.dwell(from);
        let told = Instant::now();
        order.send(1 - from).unwrap();
        delays.push(listener.next_item_from(1 - from) - told);
        gaps.push(listener.gap);
    }
    drop(order);
    runtime.block_on(reading).unwrap();
    println!("Both in reach: {ROAMS} roams, {} items", listener.items);
    report("  last old item to first new item", gaps);
    report("  roam_to to first new item", delays);
}

fn new_network(hosts: &Hosts) {
    let with_flags = |mut command: Command, site| {
        let subnets = sides(site).map(|side| SUBNETS[side]);
        command.args(domain_flags(site)).args(subnets);
        command
    };
    let mut wire = Wire::start(|site, arguments| {
        let host = site.map_or(&hosts.relay, |site| &hosts.sites[site]);
        with_flags(host.revenge(arguments), site)
    });
    // One pipe keeps the notices in order with the items. The log would cut into their lines.
    let (output, input) = std::io::pipe().unwrap();
    let mut sub = with_flags(hosts.mobile.revenge(&["sub", "--all", "--json"]), None);
    sub.env("REVENGE_LOG", "revenge=off");
    wire.spawn(sub.stdout(input.try_clone().unwrap()).stderr(input));
    let (tell, heard) = mpsc::channel();
    thread::spawn(move || {
        let arrivals = DOMAINS.map(|domain| format!(" to domain {domain}"));
        for line in BufReader::new(output).lines().map_while(Result::ok) {
            let item = serde_json::from_str::<serde_json::Value>(&line);
            let heard = match (item, arrivals.iter().position(|end| line.ends_with(end))) {
                (Ok(item), _) => Heard::Item(item["id"].as_str().unwrap().to_owned()),
                (_, Some(site)) => Heard::RoamedTo(site),
                _ => {
                    eprintln!("{line}");
                    continue;
                }
            };
            tell.send((Instant::now(), heard)).ok();
        }
    });
    let mut listener = Listener::new(heard);
    let (mut gaps, mut delays) = (Vec::new(), Vec::new());
    for roam in 0..=ROAMS {
        let site = roam % 2;
        hosts.wire(&hosts.mobile, "wlan", site, 10 + roam);
        let appeared = Instant::now();
        hosts.mobile.ip("link set wlan up");
        let delay = listener.next_item_from(site) - appeared;
        if roam > 0 {
            delays.push(delay);
            gaps.push(listener.gap);
        }
        listener.dwell(site);
        hosts.mobile.ip("link delete wlan");
    }
    println!("A new network: {ROAMS} roams, {} items", listener.items);
    report("  link up to first new item", delays);
    report("  last old item to first new item", gaps);
}

fn main() {
    let only = std::env::args().skip(1).find(|word| !word.starts_with('-'));
    let wanted = |name: &str| only.as_ref().is_none_or(|only| name.contains(only));
    if wanted("both-in-reach") {
        both_in_reach();
    }
    if wanted("new-network") {
        match Hosts::new() {
            Some(hosts) => new_network(&hosts),
            None => println!("A new network: skipped, as it needs root, unshare and ip"),
        }
    }
}
