//! A domain that no other test uses, and replicas in it.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::{Process, eventually, revenge};

/// Held through a file lock, which also keeps apart the tests of other processes.
pub struct Domain {
    pub number: u16,
    _lock: File,
}

impl Domain {
    /// Above 100, the ports of DDS would meet those that Linux hands out.
    pub fn reserve() -> Self {
        let try_reserve = |number| {
            let lock =
                File::create(std::env::temp_dir().join(format!("revenge-test-domain-{number}")))
                    .ok()?;
            lock.try_lock().ok().map(|()| Self {
                number,
                _lock: lock,
            })
        };
        eventually("a free domain", || {
            (30..=100).find_map(try_reserve).ok_or("all are taken")
        })
    }

    pub fn flag(&self) -> String {
        format!("--domain={}", self.number)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = revenge(&[arguments[0], &self.flag()]);
        command.args(&arguments[1..]);
        command
    }

    pub fn spawn(&self, arguments: &[&str]) -> Process {
        Process::spawn(self.command(arguments))
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Process {
        self.spawn(arguments).exits(0)
    }

    /// `pub --json` of these lines.
    #[track_caller]
    pub fn publish(&self, flags: &[&str], lines: impl IntoIterator<Item = Value>) -> Process {
        let input: String = lines.into_iter().map(|line| format!("{line}\n")).collect();
        self.spawn(&[&["pub", "--json"], flags].concat())
            .feed(input)
            .exits(0)
    }

    /// `sub --json`, once it is listening.
    #[track_caller]
    pub fn subscribe(&self, flags: &[&str]) -> Process {
        let sink = self.spawn(&[&["sub", "--json"], flags].concat());
        sink.await_told("listening");
        sink
    }

    pub fn relay_to(&self, other: &Domain) -> Process {
        self.spawn(&["relay", &other.flag()])
    }

    /// Waits for a `status --json` that passes the test.
    #[track_caller]
    pub fn await_status(&self, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        let watch = self.spawn(&["status", "--json", "--watch"]);
        eventually(what, || match watch.json().pop() {
            Some(status) if test(&status) => Ok(status),
            other => Err(other.map(|status| status.to_string())),
        })
    }

    /// Waits until this field of the replicas, in the order of their ids, has these values.
    #[track_caller]
    pub fn await_replicas<T: Into<Value> + Clone>(&self, field: &str, values: &[T]) -> Value {
        let wanted: Vec<Value> = values.iter().cloned().map(Into::into).collect();
        self.await_status(&format!("{field} of {wanted:?}"), |status| {
            status["replicas"]
                .as_array()
                .unwrap()
                .iter()
                .map(|r| &r[field])
                .eq(&wanted)
        })
    }
}

/// Replicas with the ids from 1.
pub struct Cluster {
    pub replicas: BTreeMap<u32, Process>,
    pub size: u32,
    flags: Vec<String>,
    pub folder: TempDir,
    domain: Domain,
}

impl Deref for Cluster {
    type Target = Domain;

    fn deref(&self) -> &Domain {
        &self.domain
    }
}

impl Cluster {
    /// Returns once every replica follows a coordinator.
    pub fn start(size: u32, flags: &[&str]) -> Self {
        let mut cluster = Self::stopped(size, flags);
        cluster.restart_all();
        cluster
    }

    pub fn stopped(size: u32, flags: &[&str]) -> Self {
        Self {
            replicas: BTreeMap::new(),
            size,
            flags: flags.iter().map(ToString::to_string).collect(),
            folder: TempDir::new().unwrap(),
            domain: Domain::reserve(),
        }
    }

    /// A path in the test's own folder.
    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn data(&self, id: u32) -> PathBuf {
        self.path(&format!("replica-{id}")).into()
    }

    pub fn replica_command(&self, id: u32) -> Command {
        let members: Vec<_> = (1..=self.size).map(|id| id.to_string()).collect();
        let mut command = self.command(&[
            "replica",
            "--id",
            &id.to_string(),
            "--members",
            &members.join(","),
        ]);
        command.arg("--data").arg(self.data(id)).args(&self.flags);
        command
    }

    pub fn restart(&mut self, id: u32) {
        self.kill(id);
        self.replicas
            .insert(id, Process::spawn(self.replica_command(id)));
    }

    pub fn restart_all(&mut self) {
        (1..=self.size).for_each(|id| self.restart(id));
        for replica in self.replicas.values() {
            replica.await_told("is the coordinator");
        }
    }

    /// `kill -9`.
    pub fn kill(&mut self, id: u32) {
        self.replicas.remove(&id);
    }

    pub fn kill_all(&mut self) {
        self.replicas
            .values()
            .for_each(|replica| replica.signal("KILL"));
        self.replicas.clear();
    }

    /// Kills the replica and removes its store.
    pub fn wipe(&mut self, id: u32) {
        self.kill(id);
        std::fs::remove_dir_all(self.data(id)).unwrap();
    }
}
