//! Runs a test in a network namespace of its own, where it may capture and change packets.
//! `tests/wire` compiles it too.

use std::process::Command;

use super::skip::skip;

const INSIDE: &str = "REVENGE_TEST_IS_ISOLATED";

#[track_caller]
pub fn shell(script: &str) {
    let status = Command::new("sh").args(["-ec", script]).status().unwrap();
    assert!(status.success(), "{script}");
}

/// True inside the namespace, which has loopback and `lan0`, a silent link that leads nowhere. Outside,
/// it runs the calling test inside one and returns false. `probe` must succeed there.
pub fn isolate(probe: &str) -> bool {
    if std::env::var_os(INSIDE).is_some() {
        shell(
            "! test -d /proc/sys/net/ipv6 || echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6
            ip link set lo up
            ip link add lan0 type veth peer name lan0-end
            ip addr add 10.77.0.1/24 dev lan0
            ip link set lan0 up
            ip link set lan0-end up
            ip route add 224.0.0.0/4 dev lan0",
        );
        return true;
    }
    let unshare = || {
        let mut command = Command::new("unshare");
        command.arg("--net");
        command
    };
    let probed = unshare()
        .args(["sh", "-ec", &format!("ip link; {probe}")])
        .output();
    if !probed.is_ok_and(|output| output.status.success()) {
        skip(&format!("root, unshare, ip and `{probe}`"));
        return false;
    }
    let output = unshare()
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env(INSIDE, "1")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
    false
}
