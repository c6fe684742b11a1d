//! Hubs on an Ethernet-sized link that leads nowhere, in a network namespace of the test's own.

use std::process::Command;

use super::*;

const INSIDE: &str = "REVENGE_TEST_IN_NAMESPACE";
const CREATE_LINK: &str = "ip link set lo up
    ip link add lan0 type veth peer name lan0-end
    ip link set lan0 up
    ip link set lan0-end up
    ip route add 224.0.0.0/4 dev lan0";

fn shell(script: &str) {
    let status = Command::new("sh").args(["-ec", script]).status().unwrap();
    assert!(status.success(), "{script}");
}

/// True inside the namespace. Outside, runs the calling test inside one and returns false.
fn enter_namespace() -> bool {
    if std::env::var_os(INSIDE).is_some() {
        shell(CREATE_LINK);
        return true;
    }
    let isolated = || {
        let mut command = Command::new("unshare");
        command.arg("--net");
        command
    };
    let probe = isolated()
        .args(["sh", "-ec", "ip link; nft list ruleset"])
        .output();
    if !probe.is_ok_and(|output| output.status.success()) {
        crate::skip::skip("root, unshare, ip and nft");
        return false;
    }
    let output = isolated()
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env(INSIDE, "1")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
    false
}

async fn lan_hub() -> Hub {
    Hub::open_lenient(210, &["lan0".parse().unwrap()], None)
        .await
        .unwrap()
}

#[tokio::test]
async fn large_messages_survive_ten_percent_loss() {
    if !enter_namespace() {
        return;
    }
    shell("ip addr add 10.77.0.1/24 dev lan0");
    let (replica, sink) = (
        Node::replica(&lan_hub().await, 1),
        Node::client(&lan_hub().await),
    );
    sink.port.listen(Channel::Live(1));
    replica.reach(&sink, Channel::Live(1), 16).await;
    shell(
        "nft add table ip lossy
        nft add chain ip lossy in '{ type filter hook input priority 0; }'
        nft add rule ip lossy in meta l4proto udp numgen random mod 10 0 drop",
    );
    for size in [100_000, 1 << 20] {
        replica.reach(&sink, Channel::Live(1), size).await;
        replica.reach(&sink, sink.direct(), size).await;
        sink.reach(&replica, replica.direct(), size).await;
    }
}

#[tokio::test]
async fn ports_follow_an_address_that_appears_and_changes() {
    if !enter_namespace() {
        return;
    }
    let hubs = [lan_hub().await, lan_hub().await];
    let (replica, sink) = (Node::replica(&hubs[0], 1), Node::client(&hubs[1]));
    sink.port.listen(Channel::Live(1));
    for address in ["10.77.0.1/24", "10.78.0.1/24"] {
        shell(&format!(
            "ip addr flush dev lan0; ip addr add {address} dev lan0"
        ));
        replica.reach(&sink, Channel::Live(1), 16).await;
        // Unicast, which needs the present address.
        sink.reach(&replica, replica.direct(), 16).await;
        replica.reach(&sink, sink.direct(), 16).await;
    }
}
