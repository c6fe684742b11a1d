//! A peer without the right credential gets nothing and changes nothing, and both ends say why.

use std::sync::Arc;

use quinn::crypto::rustls::QuicClientConfig;
use revenge::{Client, ClientOptions, Item, SinkOptions};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;

use super::{Gateway, Keys, linked, linked_sink};
use crate::support::{Cluster, Process, TIMEOUT};

/// A site that holds one story.
struct Guarded {
    keys: Keys,
    gateway: Gateway,
    cluster: Cluster,
}

impl Guarded {
    fn start(flags: &[&str]) -> Self {
        let (keys, cluster) = (Keys::new(), Cluster::start(1, &[]));
        cluster.publish(&[], [json!({"id": "first", "headline": "Exclusive"})]);
        let gateway = Gateway::start(&cluster, &keys.host("127.0.0.1"), flags);
        Self {
            keys,
            gateway,
            cluster,
        }
    }

    #[track_caller]
    fn refuses(&self, credential: &str, arguments: &[&str], why: &str) -> Process {
        let before = self.gateway.relay.errors().matches(why).count();
        let mut peer = linked(self.gateway.address, credential, arguments);
        peer.await_told(why);
        self.gateway.relay.await_told_times(why, before + 1);
        peer.kill();
        assert_eq!(peer.count(), 0);
        peer
    }

    #[track_caller]
    fn assert_unchanged(&self) {
        self.cluster
            .publish(&[], [json!({"id": "last", "headline": "Last"})]);
        let sink = self.cluster.run(&["sub", "--json", "--all", "--count=2"]);
        assert_eq!(sink.field("id"), ["first", "last"]);
    }

    /// Connects as other software might, sends one frame, and returns why the connection ended.
    async fn send_by_hand(&self, credential: Option<&str>, frame: &[u8]) -> String {
        let authority = CertificateDer::from_pem_file(self.keys.0.path().join("authority.pem"));
        let mut roots = rustls::RootCertStore::empty();
        roots.add(authority.unwrap()).unwrap();
        #[expect(deprecated, reason = "ring is the only provider in this build")]
        let tls = rustls::ClientConfig::builder().with_root_certificates(roots);
        let mut tls = match credential {
            None => tls.with_no_client_auth(),
            Some(file) => {
                let chain = vec![CertificateDer::from_pem_file(file).unwrap()];
                let key = PrivateKeyDer::from_pem_file(file).unwrap();
                tls.with_client_auth_cert(chain, key).unwrap()
            }
        };
        tls.alpn_protocols = vec![b"revenge/1".to_vec()];
        let config = quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).unwrap()));
        let endpoint = quinn::Endpoint::client("127.0.0.1:0".parse().unwrap()).unwrap();
        let connecting = endpoint.connect_with(config, self.gateway.address, "127.0.0.1");
        let connection = connecting.unwrap().await.unwrap();
        // An empty greeting names no role.
        let _answer = connection.open_bi().await.map(|(_, answer)| answer);
        if let Ok(mut stream) = connection.open_uni().await {
            stream.write_all(frame).await.ok();
        }
        let ended = tokio::time::timeout(TIMEOUT, connection.closed()).await;
        ended.unwrap().to_string()
    }
}

const SUB: &[&str] = &["sub", "--all"];
const PUB: &[&str] = &["pub", "--json", "--headline=Forged"];

#[test]
fn an_expired_credential_and_a_strangers_are_refused() {
    let site = Guarded::start(&[]);
    let every_role = "--role=subscribe,publish,relay";
    let expired = site.keys.issue("old", &[every_role, "--valid=1ms"]);
    let other_keys = Keys::new();
    let stranger = other_keys.issue("stranger", &[every_role]);
    // This one trusts the site, so it is the site that must refuse.
    let trusting = other_keys.issue("trusting", &[every_role]);
    let parts = [
        trusting.clone(),
        format!("{}/authority.pem", site.keys.folder()),
    ];
    std::fs::write(&trusting, parts.map(|f| std::fs::read(f).unwrap()).concat()).unwrap();
    for command in [SUB, PUB] {
        let peer = site.refuses(&stranger, command, "from another authority");
        peer.assert_told("refused by this end");
        let peer = site.refuses(&trusting, command, "from another authority");
        peer.assert_told("refused by the other end");
        site.refuses(&expired, command, "has expired");
    }
    linked(site.gateway.address, &expired, PUB).exits(1);
    site.assert_unchanged();
}

#[test]
fn a_credential_that_expires_ends_its_connection() {
    let site = Guarded::start(&[]);
    let brief = site
        .keys
        .issue("brief", &["--role=subscribe", "--valid=3s"]);
    site.refuses(&brief, &["sub"], "has expired");
}

#[test]
fn a_relay_must_be_the_host_that_was_dialled() {
    let site = Guarded::start(&[]);
    let gateway = Gateway::start(&site.cluster, &site.keys.host("other.example"), &[]);
    let peer = linked(gateway.address, &site.keys.role("publish"), PUB).exits(1);
    peer.assert_told("must name the --host");
    gateway.relay.await_told("must name the --host");
    site.assert_unchanged();
}

#[test]
fn each_command_needs_its_role() {
    let (site, elsewhere) = (Guarded::start(&[]), Cluster::start(1, &[]));
    elsewhere.publish(&[], [json!({"headline": "Smuggled"})]);
    let [reader, writer, relay] = ["subscribe", "publish", "relay"].map(|r| site.keys.role(r));
    site.refuses(&reader, PUB, "may not publish");
    site.refuses(&relay, PUB, "may not publish");
    site.refuses(&writer, SUB, "may not subscribe");
    site.refuses(&reader, &["relay", &elsewhere.flag()], "may not relay");
    site.assert_unchanged();
}

#[test]
fn a_writer_that_may_not_read_kills_only_a_known_story_by_a_local_guid() {
    let site = Guarded::start(&[]);
    let writer = site.keys.role("publish");
    let send = |line| linked(site.gateway.address, &writer, &["pub"]).feed(format!("{line}\n"));
    let kill = || json!({"guid": "1", "pubstatus": "canceled"});
    send(kill()).exits(1).assert_told("is unknown to the wire");
    send(json!({"guid": "1", "headline": "Bare"})).exits(0);
    send(kill()).exits(0);
}

/// The library names no role when it connects, so here each message is judged.
#[tokio::test(flavor = "multi_thread")]
async fn each_message_needs_its_role() {
    let site = Guarded::start(&[]);
    let open = async |role| {
        let options =
            ClientOptions::new().link(site.gateway.address.to_string(), site.keys.role(role));
        Client::open(options.timeout(TIMEOUT / 30)).await.unwrap()
    };
    let (reader, writer) = (open("subscribe").await, open("publish").await);
    let explained = async {
        let says = |error: revenge::Error, why| error.to_string().contains(why);
        while !says(
            reader.publish(Item::new("Forged")).await.unwrap_err(),
            "may not publish",
        ) {}
        while !says(
            writer.subscribe(SinkOptions::new()).await.unwrap_err(),
            "may not subscribe",
        ) {}
    };
    tokio::time::timeout(TIMEOUT, explained).await.unwrap();
    site.gateway.relay.await_told("may not publish");
    site.gateway.relay.await_told("may not subscribe");
    site.assert_unchanged();
}

#[tokio::test]
async fn no_credential_and_bad_messages_are_refused() {
    let site = Guarded::start(&[]);
    let told = site.send_by_hand(None, &[]).await;
    assert!(told.contains("no certificates"), "{told}");
    site.gateway.relay.await_told("no credential was shown");

    let credential = site.keys.issue("all", &["--role=subscribe,publish,relay"]);
    // From node 1 to replica 1: the coordinator's `Assign(1)`.
    let assign = [1, 1, 14, 1].map(u32::to_le_bytes).concat();
    for (frame, why) in [
        (assign, "only a replica may send"),
        (vec![0xff; 40], "malformed"),
        (vec![0; 5 << 20], "over the limit of 4 MiB"),
    ] {
        let told = site.send_by_hand(Some(&credential), &frame).await;
        assert!(told.contains(why), "{told}");
        site.gateway.relay.await_told(why);
    }
    site.assert_unchanged();
}

#[test]
fn connections_are_limited_for_each_peer_and_in_all() {
    let site = Guarded::start(&["--peer-connections=1", "--max-connections=2"]);
    let [one, two, three] = ["a", "b", "c"].map(|n| site.keys.issue(n, &["--role=subscribe"]));
    let first = linked_sink(site.gateway.address, &one, &[]);
    site.refuses(&one, SUB, "--peer-connections 1");
    let _second = linked_sink(site.gateway.address, &two, &[]);
    let waiting = linked(site.gateway.address, &three, SUB);
    waiting.await_told("--max-connections 2");
    first.stop();
    waiting.await_lines(1);
}
