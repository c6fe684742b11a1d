//! Losses that SQLite takes for an older store, or a new one.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

use super::{assert_served, assert_served_alone, await_caught_up, body, contents, publish, store};
use crate::support::{Cluster, Process, eventually};

const LOSSES: [fn(&Path); 6] = [
    |data| {
        let mut log = fs::read(data.join("store.db-wal")).unwrap();
        let text = body(150);
        let at = log
            .windows(20)
            .position(|bytes| bytes == &text.as_bytes()[..20]);
        log[at.unwrap()] ^= 1;
        fs::write(data.join("store.db-wal"), log).unwrap();
    },
    |data| fs::remove_file(data.join("store.db-wal")).unwrap(),
    |data| fs::write(data.join("store.db"), "").unwrap(),
    |data| fs::remove_file(data.join("store.db")).unwrap(),
    |data| {
        fs::remove_file(data.join("store.db-wal")).unwrap();
        fs::write(data.join("witness"), "").unwrap();
    },
    |data| fs::write(data.join("witness"), [7; 100]).unwrap(),
];

/// Kills the replica once its witness has all the items. Bytes 24 to 31 count them.
fn kill_when_witnessed(cluster: &mut Cluster, id: u32, items: u64) {
    eventually("the witness", || {
        let witness = fs::read(cluster.data(id).join("witness")).unwrap();
        (witness[24..32] == items.to_le_bytes())
            .then_some(())
            .ok_or(witness)
    });
    cluster.kill(id);
}

#[test]
fn a_lone_replica_that_has_lost_news_refuses_to_start_and_says_how_to_go_on() {
    for lose in LOSSES {
        let mut cluster = Cluster::start(1, &[]);
        let (data, backup) = (cluster.path("replica-1"), cluster.path("backup"));
        publish(&cluster, 0..300);
        kill_when_witnessed(&mut cluster, 1, 300);
        lose(Path::new(&data));
        let before = contents(Path::new(&data));
        for arguments in [&["verify", &data][..], &["backup", &data, &backup]] {
            store(arguments).exits(1).assert_told("has lost");
        }
        let refused = Process::spawn(cluster.replica_command(1)).exits(1);
        refused.assert_told(&format!("restore a backup, or remove {data}/witness"));
        assert!(
            contents(Path::new(&data)) == before,
            "the evidence was changed"
        );

        fs::remove_file(format!("{data}/witness")).unwrap();
        cluster.restart(1);
        publish(&cluster, 0..300);
        assert_served(&cluster, 300);
    }
}

#[test]
fn a_member_that_has_lost_news_says_so_and_refills() {
    let mut cluster = Cluster::start(3, &[]);
    publish(&cluster, 0..200);
    for lose in LOSSES {
        await_caught_up(&cluster, 200);
        kill_when_witnessed(&mut cluster, 1, 200);
        lose(&cluster.data(1));
        cluster.restart(1);
        cluster.replicas[&1].await_told("has lost");
    }
    assert_served_alone(&mut cluster, 1, 200);
}

#[test]
fn a_new_witness_can_be_read_by_those_who_can_read_the_store() {
    let mut cluster = crate::released::stopped_on_released_store(&[]);
    let [store, witness] = ["store.db", "witness"].map(|name| cluster.data(1).join(name));
    fs::set_permissions(&store, fs::Permissions::from_mode(0o640)).unwrap();
    // Only root may choose any group.
    chown(&store, None, Some(1)).ok();
    cluster.restart_all();
    let access = |file: &Path| file.metadata().map(|m| (m.mode(), m.gid())).unwrap();
    assert_eq!(access(&witness), access(&store));

    cluster.kill(1);
    fs::remove_file(&witness).unwrap();
    fs::create_dir(&witness).unwrap();
    let verified = super::store(&["verify", &cluster.path("replica-1")]);
    verified.exits(1).assert_told("its witness cannot be read");
}
