//! The demo's child processes, its domains and its folder. None of them outlives it.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, PipeWriter, Read};
use std::net::{Ipv4Addr, UdpSocket};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::Arc;
use std::{env, fmt, thread};

use tempfile::TempDir;

use crate::cli::parent::PARENT;
use crate::protocol::address::{MAX_DOMAIN, ReplicaId};

pub(super) const MEMBERS: [ReplicaId; 3] = [1, 2, 3];
/// Names and sites. The source is at site 0.
pub(super) const SINKS: [(&str, usize); 4] = [
    ("newsroom", 0),
    ("archive", 0),
    ("bureau", 1),
    ("mobile", 0),
];
pub(super) const MOBILE: usize = 3;

/// Far from the numbers that people choose, and with ports above those that Linux hands out.
const FIRST_DOMAIN: u16 = 215;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// With its site.
    Replica(usize, ReplicaId),
    Relay,
    Sink(usize),
    Source,
}

impl Role {
    pub(super) fn replicas() -> impl Iterator<Item = Self> {
        (0..2).flat_map(|site| MEMBERS.map(|id| Self::Replica(site, id)))
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Replica(_, id) => write!(f, "replica {id}"),
            Self::Relay => f.write_str("the relay"),
            Self::Sink(sink) => write!(f, "sink {:?}", SINKS[*sink].0),
            Self::Source => f.write_str("the source"),
        }
    }
}

/// What a child printed.
pub(super) enum Line {
    Data(String),
    Message(String),
    /// Its standard output has closed.
    End,
}

type Listener = Arc<dyn Fn(Role, Line) + Send + Sync>;

pub(super) struct ChildProcesses {
    pub(super) domains: [u16; 2],
    children: BTreeMap<Role, Child>,
    listener: Listener,
    folder: TempDir,
    /// It removes the folder once this pipe has no writer left, even if we were killed.
    janitor: (Child, PipeWriter),
    _claims: [UdpSocket; 2],
}

impl ChildProcesses {
    pub(super) fn new(listener: impl Fn(Role, Line) + Send + Sync + 'static) -> io::Result<Self> {
        let mut free = (FIRST_DOMAIN..MAX_DOMAIN).filter_map(claim);
        let Some((first, second)) = free.next().zip(free.next()) else {
            return Err(io::Error::other(format!(
                "no two of the domains from {FIRST_DOMAIN} are free on loopback; end another demo"
            )));
        };
        let folder = TempDir::with_prefix("revenge-demo-")?;
        let (end_of_demo, lifeline) = io::pipe()?;
        let janitor = Command::new("/bin/sh")
            .args(["-c", r#"read -r nothing; command -p rm -rf -- "$0""#])
            .arg(folder.path())
            .stdin(end_of_demo)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self {
            domains: [first.0, second.0],
            children: BTreeMap::new(),
            listener: Arc::new(listener),
            folder,
            janitor: (janitor, lifeline),
            _claims: [first.1, second.1],
        })
    }

    /// Returns the process id, unless it was running already.
    pub(super) fn start(&mut self, role: Role) -> io::Result<Option<u32>> {
        if self.children.contains_key(&role) {
            return Ok(None);
        }
        let mut command = Command::new(env::current_exe()?);
        let is_ours = |name: &std::ffi::OsStr| name.to_string_lossy().starts_with("REVENGE_");
        for (name, _) in env::vars_os().filter(|(name, _)| is_ours(name)) {
            command.env_remove(name);
        }
        let output = match role {
            Role::Replica(..) => self.janitor.1.try_clone()?.into(),
            _ => Stdio::piped(),
        };
        let mut child = command
            .args(self.arguments(role).split(' '))
            .current_dir(self.folder.path())
            .env(PARENT, std::process::id().to_string())
            .stdin(Stdio::piped())
            .stdout(output)
            .stderr(Stdio::piped())
            // Ctrl-C is for the demo alone, which still has its counting to finish.
            .process_group(0)
            .spawn()?;
        let (id, data, messages) = (child.id(), child.stdout.take(), child.stderr.take());
        self.children.insert(role, child);
        self.listen(role, data, Line::Data, Some(Line::End))?;
        self.listen(role, messages, Line::Message, None)?;
        Ok(Some(id))
    }

    fn arguments(&self, role: Role) -> String {
        let [home, away] = self.domains;
        match role {
            Role::Replica(site, id) => {
                let domain = self.domains[site];
                format!("replica --domain {domain} --id {id} --members 1,2,3 --retain-size 256MiB")
            }
            Role::Relay => format!("relay --domain {home} --domain {away}"),
            Role::Sink(MOBILE) => format!("demo-mobile {home} {away}"),
            Role::Sink(sink) => {
                let (name, domain) = (SINKS[sink].0, self.domains[SINKS[sink].1]);
                format!("sub --domain {domain} --json --name {name}")
            }
            Role::Source => format!("pub --domain {home} --json --timeout 365d"),
        }
    }

    fn listen(
        &self,
        role: Role,
        pipe: Option<impl Read + Send + 'static>,
        wrap: fn(String) -> Line,
        last: Option<Line>,
    ) -> io::Result<()> {
        let Some(pipe) = pipe else { return Ok(()) };
        let listener = Arc::clone(&self.listener);
        let reading = move || {
            let lines = BufReader::new(pipe).lines().map_while(Result::ok);
            lines
                .map(wrap)
                .chain(last)
                .for_each(|line| listener(role, line));
        };
        thread::Builder::new().spawn(reading).map(drop)
    }

    /// SIGKILL. Returns the process id, if it was running.
    pub(super) fn kill(&mut self, role: Role) -> Option<u32> {
        let mut child = self.children.remove(&role)?;
        child.kill().and_then(|()| child.wait()).ok();
        Some(child.id())
    }

    pub(super) fn archive_folder(&self) -> std::path::PathBuf {
        self.folder.path().join("gateway")
    }

    pub(super) fn is_running(&self, role: Role) -> bool {
        self.children.contains_key(&role)
    }

    pub(super) fn input(&mut self, role: Role) -> Option<&mut Option<ChildStdin>> {
        self.children.get_mut(&role).map(|child| &mut child.stdin)
    }

    /// A child that has ended, though we did not kill it. It is reported once.
    pub(super) fn dropout(&mut self) -> Option<Role> {
        let ended = |_: &Role, child: &mut Child| matches!(child.try_wait(), Ok(Some(_)));
        let (role, _) = self.children.extract_if(.., ended).next()?;
        Some(role)
    }

    /// Ends every process, and removes the folder.
    pub(super) fn dismiss(&mut self) {
        // All at once, as on a busy machine each takes a while to die.
        for child in self.children.values_mut() {
            child.kill().ok();
        }
        while let Some(&role) = self.children.keys().next_back() {
            self.kill(role);
        }
        // The archive runs in this process, and can make no more files once its path is gone.
        std::fs::rename(self.archive_folder(), self.folder.path().join("ended")).ok();
        if std::fs::remove_dir_all(self.folder.path()).is_ok() {
            self.janitor
                .0
                .kill()
                .and_then(|()| self.janitor.0.wait())
                .ok();
        }
    }
}

impl Drop for ChildProcesses {
    fn drop(&mut self) {
        self.dismiss();
    }
}

/// A domain is free if nothing holds its discovery ports. Holding its last port, which only a
/// 120th participant would want, keeps other demos out.
fn claim(domain: u16) -> Option<(u16, UdpSocket)> {
    let bind = |offset: u16| UdpSocket::bind((Ipv4Addr::LOCALHOST, 7400 + 250 * domain + offset));
    let claim = bind(249).ok()?;
    let mut discovery = (10..60).step_by(2).chain([0]);
    discovery
        .all(|offset| bind(offset).is_ok())
        .then_some((domain, claim))
}
