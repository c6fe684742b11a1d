//! `sub --exec`. The item reaches the command on its standard input, and in no other way.

use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::timeout;

use super::Problem;

/// `EX_DATAERR` of `sysexits.h`.
const BAD_DATA: i32 = 65;

pub(crate) struct Script {
    pub(crate) command: String,
    pub(crate) timeout: Duration,
}

/// Ends a command that is given up, with all that it started.
struct Running(Option<Pid>);

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            kill_process_group(group, Signal::KILL).ok();
        }
    }
}

impl Script {
    pub(super) async fn run(&self, text: &[u8]) -> Result<(), Problem> {
        let mut command = Command::new("/bin/sh");
        // In a group of its own, it can finish its item when Ctrl-C stops us.
        command
            .arg("-c")
            .arg(&self.command)
            .stdin(Stdio::piped())
            .process_group(0);
        let mut child = command.spawn().map_err(|error| {
            Problem::passing(format_args!("the shell cannot be started: {error}"))
        })?;
        let mut running = Running(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));
        let input = child.stdin.take();
        let feeding = async move {
            // Its exit status says whether it needed the rest.
            if let Some(mut input) = input {
                input.write_all(text).await.ok();
            }
            std::future::pending().await
        };
        let ending = async {
            tokio::select! {
                status = child.wait() => status,
                never = feeding => never,
            }
        };
        let too_slow = |_| {
            Problem::passing(format_args!(
                "the command took over {}, and was killed",
                humantime::format_duration(self.timeout)
            ))
        };
        let status = timeout(self.timeout, ending)
            .await
            .map_err(too_slow)?
            .map_err(Problem::passing)?;
        running.0 = None;
        match status.code() {
            Some(0) => Ok(()),
            Some(BAD_DATA) => Err(Problem::Refused(format!("the command ended with {status}"))),
            Some(126 | 127) => Err(Problem::Fatal(
                "the shell cannot find or run the command; check --exec".to_owned(),
            )),
            _ => Err(Problem::passing(format_args!(
                "the command ended with {status}"
            ))),
        }
    }
}
