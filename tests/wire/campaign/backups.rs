//! `store verify` and `store backup` beside a replica, and who may read what they and it write.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::{assert_served, contents, may_mount, publish, store, wrapped};
use crate::support::{Cluster, Process, revenge};

#[test]
fn a_backup_refuses_a_folder_with_part_of_another_store() {
    let cluster = Cluster::start(1, &[]);
    let (data, backup) = (cluster.path("replica-1"), cluster.path("backup"));
    publish(&cluster, 0..10);
    fs::create_dir(&backup).unwrap();
    fs::copy(
        format!("{data}/store.db-wal"),
        format!("{backup}/store.db-wal"),
    )
    .unwrap();
    store(&["backup", &data, &backup])
        .exits(1)
        .assert_told("store.db-wal exists");
    assert_eq!(contents(Path::new(&backup)).len(), 1);
}

#[test]
fn a_store_is_verified_and_backed_up_without_a_write_in_its_folder() {
    if !may_mount() {
        return;
    }
    let states: [fn(&mut Cluster); 4] = [
        |_| {},
        |cluster| drop(cluster.replicas.remove(&1).unwrap().stop()),
        |cluster| cluster.kill(1),
        |cluster| {
            cluster.kill(1);
            fs::remove_file(cluster.data(1).join("store.db-shm")).unwrap();
        },
    ];
    for leave in states {
        let mut cluster = Cluster::start(1, &[]);
        let (data, backup) = (cluster.path("replica-1"), cluster.path("a backup?#%20"));
        publish(&cluster, 0..50);
        leave(&mut cluster);
        let before = contents(Path::new(&data));
        store(&["verify", &data]).exits(0);
        assert!(!cluster.replicas.is_empty() || contents(Path::new(&data)) == before);

        let script = r#"mount --bind -o ro "$0" "$0" && exec "$@""#;
        let read_only = ["unshare", "--mount", "sh", "-c", script, &data];
        for arguments in [
            &["store", "verify", &data][..],
            &["store", "backup", &data, &backup],
        ] {
            let done = Process::spawn(wrapped(&read_only, &revenge(arguments))).exits(0);
            assert!(done.lines()[0].contains("is sound: 50 items"));
        }
        store(&["verify", &backup]).exits(0);
        let files: Vec<_> = contents(Path::new(&backup)).into_keys().collect();
        assert_eq!(files, ["members", "store.db", "witness"]);
        cluster.wipe(1);
        fs::rename(backup, data).unwrap();
        cluster.restart(1);
        assert_served(&cluster, 50);
    }
}

fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn stores_and_backups_are_for_their_owner_and_keep_a_mode_that_was_set() {
    let mut cluster = Cluster::start(1, &[]);
    let (data, backup) = (cluster.path("replica-1"), cluster.path("backups/monday"));
    publish(&cluster, 0..10);
    store(&["backup", &data, &backup]).exits(0);
    for folder in [&data, &backup] {
        assert_eq!(mode(folder), 0o700);
        for name in contents(Path::new(folder)).keys() {
            assert_eq!(mode(format!("{folder}/{name}")), 0o600, "{name}");
        }
    }

    cluster.replicas.remove(&1).unwrap().stop();
    let files = ["store.db", "members", "witness"].map(|name| format!("{data}/{name}"));
    for file in &files {
        fs::set_permissions(file, Permissions::from_mode(0o640)).unwrap();
    }
    cluster.size = 2;
    cluster.restart_all();
    publish(&cluster, 10..20);
    assert_eq!(fs::read_to_string(&files[1]).unwrap(), "1,2\n");
    assert_eq!(files.map(mode), [0o640; 3]);
    assert_eq!(mode(format!("{data}/store.db-wal")), 0o640);
}
