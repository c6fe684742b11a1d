//! The real Dockerfile and compose file, through the faults of docs/docker.md.

use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use crate::support::{Cluster, Process, await_value, eventually, skip};

const SOURCES: [&str; 3] = ["north-source", "south-source", "mobile-reporter"];
/// How the ids of each source begin.
const SITES: [&str; 3] = ["north", "south", "mobile"];
const SINKS: [&str; 2] = ["fixed-sink", "mobile-sink"];
const RELAYS: [&str; 2] = ["relay-1", "relay-2"];

fn works(program: &str, arguments: &[&str]) -> bool {
    let output = Command::new(program).args(arguments).output();
    output.is_ok_and(|output| output.status.success())
}

/// Returns its stdout.
#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
    assert!(output.status.success(), "{command:?}:\n{out}\n{errors}");
    out
}

fn command(program: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments);
    command
}

#[track_caller]
fn docker(arguments: &[&str]) -> String {
    run(&mut command("docker", arguments))
}

/// A compose project with a name, an image and subnets of its own. Dropping it removes them.
struct Project {
    name: String,
    compose: &'static [&'static str],
}

impl Project {
    /// The error is what this machine lacks.
    fn new() -> Result<Self, &'static str> {
        let spellings: [&[&str]; 2] = [&["docker", "compose"], &["docker-compose"]];
        let compose = spellings
            .into_iter()
            .find(|words| works(words[0], &[&words[1..], &["version"]].concat()))
            .filter(|_| works("docker", &["info"]))
            .ok_or("Docker with Compose")?;
        for variable in ["REVENGE_BUILDER_IMAGE", "REVENGE_RUNTIME_IMAGE"] {
            std::env::var(variable)
                .ok()
                .filter(|image| works("docker", &["image", "inspect", image]))
                .ok_or("base images, which .ci/with-base-images makes")?;
        }
        let name = format!("revenge-test-{}", std::process::id());
        Ok(Self { name, compose })
    }

    fn compose(&self, arguments: &[&str]) -> Command {
        let subnet = |site| format!("10.{site}.{}.0/24", std::process::id() % 256);
        let mut compose = command(self.compose[0], &[&self.compose[1..], arguments].concat());
        compose.current_dir(env!("CARGO_MANIFEST_DIR")).envs([
            ("COMPOSE_PROJECT_NAME", self.name.as_str()),
            ("REVENGE_IMAGE", &self.name),
            ("REVENGE_NORTH", &subnet(211)),
            ("REVENGE_SOUTH", &subnet(212)),
            ("REVENGE_RATE", "10"),
            ("REVENGE_DASHBOARD_PORT", "0"),
            ("REVENGE_GATEWAY_PORT", "0"),
        ]);
        compose
    }

    fn containers(&self, also: &str) -> Vec<String> {
        let ours = format!("--filter=label=com.docker.compose.project={}", self.name);
        let ids = docker(&["ps", "--quiet", &ours, also]);
        ids.lines().map(str::to_owned).collect()
    }

    fn container(&self, service: &str) -> String {
        let filter = format!("--filter=label=com.docker.compose.service={service}");
        self.containers(&filter).remove(0)
    }

    fn follow(&self, service: &str) -> Process {
        let container = self.container(service);
        Process::spawn(command("docker", &["logs", "--follow", &container]))
    }

    /// `connect` or `disconnect`.
    fn network(&self, verb: &str, site: &str, service: &str) {
        let network = format!("{}_{site}", self.name);
        docker(&["network", verb, &network, &self.container(service)]);
    }

    fn await_healthy(&self, replicas: usize) {
        eventually("healthy replicas", || {
            // Each look starts a process, and the checks are seconds apart.
            std::thread::sleep(Duration::from_millis(300));
            let healthy = self.containers("--filter=health=healthy").len();
            (healthy == replicas).then_some(()).ok_or(healthy)
        });
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.compose(&["logs", "--tail=15"]).status().ok();
        }
        let mut down = self.compose(&["down", "--volumes", "--timeout=0"]);
        down.output().ok();
        works("docker", &["image", "rm", &self.name]);
    }
}

/// The ids that a sink has printed from one site's source.
fn received(sink: &Process, site: &str) -> Vec<String> {
    let id = |line: &String| {
        Some(
            line.split_once("Bulletin ")?
                .1
                .split(' ')
                .next()?
                .to_owned(),
        )
    };
    let lines = sink.lines();
    let ids = lines
        .iter()
        .filter(|line| !line.contains("Home side wins"))
        .map(|line| id(line).expect(line));
    ids.filter(|id| id.starts_with(site)).collect()
}

#[track_caller]
fn await_received(sink: &Process, site: &str, count: usize) {
    eventually(&format!("{count} items from {site}"), || {
        let got = received(sink, site).len();
        (got >= count).then_some(()).ok_or(got)
    });
}

/// As in the walkthrough.
fn customers_use_the_gateway(project: &Project) {
    let gateway = project.container("gateway");
    let address = docker(&["port", &gateway, "8080"]);
    let curl = |account: &str, path: &str, flags: &[&str]| {
        let token = docker(&[
            "exec",
            &gateway,
            "bash",
            "-c",
            &format!("echo $(</data/{account}.token)"),
        ]);
        let (header, url) = (
            format!("Authorization: Bearer {}", token.trim()),
            format!("http://{}{path}", address.trim()),
        );
        run(command("curl", &["-sS", "--noproxy", "*", "-H", &header, &url]).args(flags))
    };
    let story = r#"{"id": "final", "headline": "Home side wins", "topics": ["sport"], "note": "Check the score"}"#;
    assert!(curl("paper", "/api/news", &["--data-binary", story]).contains("may not publish"));
    assert!(curl("editor", "/api/news", &["--data-binary", story]).contains(r#""version":1"#));
    let page = curl("paper", "/api/items?all&wait=30", &[]);
    assert!(
        page.contains("Home side wins") && !page.contains("Bulletin") && !page.contains("score"),
        "{page}"
    );
    await_value(true, || {
        curl("editor", "/api/stories/final/deliveries", &[]).contains(r#""account":"paper""#)
    });
}

#[test]
fn every_acked_item_reaches_both_sinks_once_through_kills_cuts_and_moves() {
    let _cores = crate::support::hog();
    let project = match Project::new() {
        Ok(project) => project,
        Err(lacking) => return skip(lacking),
    };
    run(&mut project.compose(&["up", "--detach"]));
    let sources = SOURCES.map(|source| project.follow(source));
    let sinks = SINKS.map(|sink| project.follow(sink));
    let [fixed, mobile] = &sinks;
    let flows = |site: usize, sink| await_received(sink, SITES[site], sources[site].count() + 10);
    let all_flows = || (0..3).for_each(|site| sinks.iter().for_each(|sink| flows(site, sink)));
    all_flows();
    project.await_healthy(6);

    customers_use_the_gateway(&project);

    // Sources write to the replica with the highest id.
    let killed = ["north-3", "south-3", "relay-1"].map(|service| project.container(service));
    for container in &killed {
        docker(&["kill", container]);
    }
    all_flows();
    for container in &killed {
        docker(&["start", container]);
    }

    for relay in RELAYS {
        project.network("disconnect", "south", relay);
    }
    let acked_before_cut = sources[0].count();
    sources[0].await_lines(acked_before_cut + 40);
    flows(0, mobile);
    flows(1, fixed);
    assert!(
        received(fixed, "north").len() < acked_before_cut + 40,
        "news crosses without a relay"
    );

    // It arrives ahead of the south in one source's news, and behind in the other's.
    project.network("disconnect", "north", "mobile-sink");
    project.network("connect", "south", "mobile-sink");
    mobile.await_told("roamed from domain 1 to domain 2");
    flows(1, mobile);

    // The south lacks what the north has acked since the cut, and gets that from the reporter.
    project.network("disconnect", "north", "mobile-reporter");
    sources[1].await_lines(sources[1].count() + 40);
    project.network("connect", "south", "mobile-reporter");
    sources[2].await_told("roamed from domain 1 to domain 2");
    flows(2, fixed);
    for relay in RELAYS {
        project.network("connect", "south", relay);
    }
    all_flows();

    for (service, log) in [("mobile-sink", mobile), ("mobile-reporter", &sources[2])] {
        project.network("disconnect", "south", service);
        project.network("connect", "north", service);
        log.await_told("roamed from domain 2 to domain 1");
    }
    all_flows();
    project.await_healthy(6);

    run(project.compose(&["stop"]).args(SOURCES));
    let acked = sources.map(|source| source.exits(0).field("id"));
    for sink in &sinks {
        for (site, acked) in SITES.iter().zip(&acked) {
            await_received(sink, site, acked.len());
        }
    }
    run(&mut project.compose(&["stop"]));
    for sink in sinks.map(|sink| sink.exits(0)) {
        for (site, acked) in SITES.iter().zip(&acked) {
            assert_eq!(&received(&sink, site), acked);
        }
    }

    let containers = project.containers("--all");
    assert_eq!(containers.len(), 14);
    let details = run(command("docker", &["inspect"]).args(containers));
    let details: Vec<Value> = serde_json::from_str(&details).unwrap();
    let stopped = |are_replicas: bool| {
        let chosen = details.iter().filter(move |container| {
            container["Config"]["Healthcheck"].is_object() == are_replicas
        });
        chosen.map(|container| {
            humantime::parse_rfc3339(container["State"]["FinishedAt"].as_str().unwrap()).unwrap()
        })
    };
    assert!(
        stopped(false).max().unwrap() < stopped(true).min().unwrap(),
        "replicas stop last"
    );
    for container in &details {
        let name = &container["Name"];
        assert_eq!(container["State"]["ExitCode"], 0, "{name}");
        assert_eq!(container["RestartCount"], 0, "{name}");
        assert_eq!(
            container["HostConfig"]["LogConfig"]["Config"]["max-size"], "10m",
            "{name}"
        );
        assert_eq!(container["Config"]["User"], "10001:10001", "{name}");
    }
}

#[test]
fn the_health_check_passes_only_for_a_replica_that_takes_writes() {
    let mut cluster = Cluster::start(3, &[]);
    cluster.kill(3);
    let check = |cluster: &Cluster, id| cluster.command(&["status", "--require", id]);
    eventually("a healthy replica", || {
        let output = check(&cluster, "1").output().unwrap();
        output.status.success().then_some(()).ok_or(output)
    });
    Process::spawn(check(&cluster, "3")).exits(1);
    cluster.kill(2);
    cluster.await_replicas("writable", &[false; 3]);
    let alone = Process::spawn(check(&cluster, "1")).exits(1);
    alone.assert_told("replica 1 is silent or takes no writes");
}
