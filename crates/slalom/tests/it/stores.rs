//! Backups, PostgreSQL and damage, with one controller. Takeovers need hosts, and are in tests/kit/failover.py.

use std::process::{Child, Command, Stdio};

use slalom_model::{HistoryFilter, JobState};
use slalom_store::{Commit, Store};
use tempfile::TempDir;

use crate::harness::Cluster;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/kit/postgres.sh");
const HISTORY: &str = "sacct -nPX -o JobID,JobName,State | xargs";

pub struct Postgres {
    folder: TempDir,
    /// Only part of its socket's name, unless the options say to listen.
    port: u16,
    options: String,
    process: Option<Child>,
}

impl Postgres {
    /// Not yet started. `None` if it is not installed.
    pub fn new() -> Option<Self> {
        let is_installed = Command::new(SCRIPT).status().unwrap().success();
        if !is_installed {
            eprintln!("skipped: PostgreSQL is not installed");
        }
        is_installed.then(|| Self {
            folder: tempfile::tempdir().unwrap(),
            port: 5432,
            options: String::new(),
            process: None,
        })
    }

    fn folder(&self) -> String {
        self.folder.path().display().to_string()
    }

    /// Also makes it the cluster's store.
    pub fn start(&mut self, cluster: &Cluster) {
        let (folder, port) = (self.folder(), self.port);
        let line = format!("exec {SCRIPT} {folder} -p {port} {}", self.options);
        self.process = Some(
            cluster
                .command(&line)
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        cluster.await_success(&format!(
            "psql -X -U slalom -h {folder} -p {port} postgres -c SELECT"
        ));
        cluster.write(
            "../slalom.conf",
            &format!("StoreUrl=postgresql://slalom@/postgres?host={folder}&port={port}\n"),
        );
    }

    /// A line that runs the statement as the server's administrator.
    pub fn query(&self, statement: &str) -> String {
        format!(
            "psql -XAt -U admin -h {} -p {} postgres -c \"{statement}\"",
            self.folder(),
            self.port
        )
    }

    pub fn crash(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = Command::new("sh")
                .arg("-c")
                .arg(format!("kill -QUIT {}", process.id()))
                .status();
            let _ = process.wait();
        }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}

#[track_caller]
fn assert_refused(cluster: &Cluster, line: &str, words: &str) {
    let ran = cluster.run(line);
    assert!(
        ran.status == 1 && ran.stderr.contains(words) && !ran.stderr.contains("sesame"),
        "{line}: {ran:?}"
    );
}

#[test]
fn a_backup_alone_replaces_a_damaged_store_or_a_lost_folder() {
    let mut cluster = Cluster::start();
    cluster.output(
        "sbatch --wait -J before --wrap true; sbatch --hold -J held --wrap 'echo ran > ran'",
    );
    assert_eq!(
        cluster.output("slalom backup saved; stat -c %a saved"),
        "600"
    );
    assert_refused(&cluster, "slalom backup saved", "exists");
    assert_refused(
        &cluster,
        "slalom restore saved",
        "another controller is using",
    );
    cluster.submit("--hold -J after --wrap true");
    cluster.kill_daemon(0);

    cluster.output("rm ../state/slalom.db-wal; seq 9999 > ../state/slalom.db");
    assert_refused(&cluster, "slurmctld -D", "slalom restore");
    assert_refused(&cluster, "slalom restore $SLURM_CONF", "damaged");
    assert_eq!(
        cluster.output("slalom restore saved > /dev/null; wc -l < ../state/slalom.db.old1"),
        "9999"
    );
    assert_refused(
        &cluster,
        "rm ../state/slalom.db; slurmctld -D",
        "missing or empty",
    );

    // The agents' certificates are good only if the authority comes back too.
    cluster.output("slalom join-file > join; rm -r ../state; slalom restore saved");
    cluster.start_daemon("slurmctld -D");
    cluster.output("scontrol release 2");
    cluster.await_output(HISTORY, "1|before|COMPLETED 2|held|COMPLETED");
    assert_eq!(
        cluster.output("slalom join-file | cmp - join; cat ran"),
        "ran"
    );
}

#[test]
fn a_store_that_is_deleted_under_its_controller_is_written_anew_and_loses_no_job() {
    let mut cluster = Cluster::start();
    let mut controller = 0;
    for (index, files) in ["slalom.db*", "slalom.db-wal", "slalom.db", "*"]
        .into_iter()
        .enumerate()
    {
        cluster.output(&format!(
            "sbatch --wait --wrap true; sacct; rm ../state/{files}; sbatch --wait --wrap true"
        ));
        let count = "sacct -nPX -o State | grep -c COMPLETED";
        assert_eq!(
            cluster.output(count),
            (2 * index + 2).to_string(),
            "{files}"
        );
        cluster.kill_daemon(controller);
        cluster.start_daemon("slurmctld -D");
        controller = 3 + index;
        assert_eq!(
            cluster.output(count),
            (2 * index + 2).to_string(),
            "{files}"
        );
    }
}

#[test]
fn a_log_that_is_deleted_while_the_controller_idles_is_never_silently_lost() {
    let mut cluster = Cluster::start();
    (0..3).for_each(|daemon| cluster.kill_daemon(daemon));
    cluster.start_daemon("sh -c 'echo $$ > controller; exec slurmctld -D'");
    let job = cluster.submit("--hold --wrap true");
    cluster.output(
        "rm ../state/slalom.db-wal; kill $(cat controller); flock ../state/slalom.lock true",
    );
    cluster.start_daemon("slurmctld -D");
    assert_eq!(cluster.output("squeue -h -o %i"), job);

    // A controller that is killed gets no chance to write the store anew.
    cluster.kill_daemon(4);
    assert_refused(
        &cluster,
        "mv ../state/slalom.db-wal log; slurmctld -D",
        "slalom.db-wal was deleted",
    );
    cluster.output("mv log ../state/slalom.db-wal");
    cluster.start_daemon("slurmctld -D");
    assert_eq!(cluster.output("squeue -h -o %i"), job);
}

#[test]
fn a_controller_whose_folder_is_deleted_accepts_no_job_and_stops() {
    let cluster = Cluster::start();
    cluster.output("mkdir hasty; cp ../*.conf hasty; echo MessageTimeout=1 >> hasty/slurm.conf; rm -r ../state");
    let mut sbatch = cluster
        .command("SLURM_CONF=$PWD/hasty/slurm.conf exec sbatch --wrap true > printed")
        .spawn()
        .unwrap();
    cluster.await_success("grep 'fatal.*its folder was deleted or moved' ../daemons.log");
    sbatch.kill().unwrap();
    sbatch.wait().unwrap();
    assert_eq!(cluster.read("printed"), "");
    cluster.abandon();
}

#[test]
fn deleting_the_join_file_changes_its_token() {
    let mut cluster = Cluster::start();
    cluster.kill_daemon(0);
    cluster.output("mv ../state/slalom.join old");
    cluster.start_daemon("slurmctld -D");
    cluster.output("sbatch --wait --wrap true; slalom join-file > new; ! cmp -s old new");
}

#[test]
fn history_is_purged_only_once_that_is_configured() {
    let mut cluster = Cluster::start();
    cluster
        .output("sbatch --wait -J old --wrap 'echo old'; sbatch --wait -J new --wrap 'echo new'");
    cluster.kill_daemon(0);
    let mut store = Store::open(&cluster.path("../state")).unwrap();
    store.take_epoch(0).unwrap();
    let mut scan = slalom_store::HistoryScan::new(HistoryFilter::default());
    let mut old = scan.next_page(&store.reader).unwrap().remove(0);
    let JobState::Ended { outcome, .. } = &mut old.edit().state else {
        panic!("it has ended")
    };
    outcome.at = outcome.at.plus_seconds(-3 * 24 * 3600);
    let mut commit = Commit::default();
    commit.changes.finished.push(old);
    store.commit(&commit).unwrap();
    drop(store);

    cluster.start_daemon("slurmctld -D");
    let names = "sacct -nPX -j 1,2 -o JobName | xargs";
    assert_eq!(
        cluster.output(&format!("sbatch -Q --wait --wrap true; {names}")),
        "old new"
    );
    assert_refused(
        &cluster,
        "echo PurgeJobAfter=2weeks > ../slalom.conf; scontrol reconfigure",
        "90days",
    );
    cluster.output("echo PurgeJobAfter=2Days > ../slalom.conf; scontrol reconfigure");
    cluster.await_output(names, "new");
    assert!(
        cluster
            .output("scontrol write batch_script 2 -")
            .ends_with("echo new")
    );
}

#[test]
fn a_cluster_moves_to_postgresql_with_a_job_running_and_rides_out_its_crash() {
    let Some(mut postgres) = Postgres::new() else {
        return;
    };
    let mut cluster = Cluster::start();
    cluster.submit(
        "-J long --wrap 'echo >> ran; until [ -e go ]; do sleep 0.05; done; srun true; exit 3'",
    );
    cluster.await_success("test -e ran");
    postgres.start(&cluster);
    assert_refused(&cluster, "scontrol reconfigure", "restart");
    cluster.kill_daemon(0);
    assert_refused(&cluster, "slurmctld -D", "slalom restore");
    cluster.output("slalom restore ../state/slalom.db");
    cluster.start_daemon("slurmctld -D");
    cluster.output("sbatch --wait -J moved --wrap true");

    postgres.crash();
    cluster.await_success("grep 'waiting for the database' ../daemons.log");
    let health = "exec 3<> /dev/tcp/127.0.0.1/$(sed -n 's/^SlurmctldPort=//p' ../slurm.conf)
        printf 'GET /healthz HTTP/1.0\\r\\n\\r\\n' >&3; grep -oE '^store: .*|20. No Content' <&3";
    cluster.await_output(health, "store: unknown");
    cluster.output("touch go");
    postgres.start(&cluster);
    cluster.output("sbatch --wait -J later --wrap true");
    assert_eq!(cluster.output(health), "204 No Content");
    cluster.await_output(HISTORY, "1|long|FAILED 2|moved|COMPLETED 3|later|COMPLETED");
    assert_eq!(cluster.output("wc -l < ran"), "1");

    let other = "mkdir -p other; cp ../slalom.conf other; export SLURM_CONF=$PWD/other/slurm.conf
        sed 's/^ClusterName=.*/ClusterName=other/; s/^SlurmctldPort=.*/SlurmctldPort=0/; s|/state$|/other|' \
            ../slurm.conf > $SLURM_CONF; cp ../gres.conf other";
    assert_refused(
        &cluster,
        &format!("{other}; slurmctld -D"),
        "belongs to the cluster \"test\"",
    );
    cluster.output("slalom backup saved");
    assert_refused(
        &cluster,
        &format!("{other}; slalom restore --force saved"),
        "another controller is using",
    );

    cluster.output("scontrol shutdown slurmctld; flock ../state/slalom.lock rm ../slalom.conf");
    assert_refused(&cluster, "slurmctld -D", "slalom restore");
    cluster.output("slalom restore saved");
    cluster.start_daemon("slurmctld -D");
    assert_eq!(
        cluster.output(HISTORY),
        "1|long|FAILED 2|moved|COMPLETED 3|later|COMPLETED"
    );
}

#[test]
fn the_database_is_reached_over_tls_with_a_password_that_is_never_shown() {
    let Some(mut postgres) = Postgres::new() else {
        return;
    };
    let mut cluster = Cluster::start();
    let (folder, port) = (postgres.folder(), crate::harness::free_port());
    for name in [format!("{folder}/server"), "stranger".to_owned()] {
        cluster.output(&format!(
            "umask 077; openssl req -x509 -newkey ed25519 -nodes -subj /CN=db -addext subjectAltName=IP:127.0.0.1 \
             -addext basicConstraints=CA:FALSE -keyout {name}.key -out {name}.crt"
        ));
    }
    postgres.options =
        "-c listen_addresses=127.0.0.1 -c ssl=on -c ssl_cert_file=../server.crt -c ssl_key_file=../server.key".into();
    postgres.port = port;
    postgres.start(&cluster);
    cluster.kill_daemon(0);
    let configure = |user: &str, rest: &str| {
        format!(
            "echo -e \"StoreUrl=postgresql://{user}@127.0.0.1:{port}/postgres{rest}\" > ../slalom.conf"
        )
    };
    let restoring = |user, rest: &str| {
        format!(
            "{}; slalom restore ../state/slalom.db",
            configure(user, rest)
        )
    };
    let secure = format!("?sslmode=require\\nStoreCAFile={folder}/server.crt");
    assert_refused(
        &cluster,
        &restoring("slalom:sesame", "?sslmode=verify"),
        "sslmode is one of",
    );
    assert_refused(
        &cluster,
        &restoring("slalom:sesame", "?sslmode=verify-ca"),
        "needs StoreCAFile",
    );
    assert_refused(
        &cluster,
        &restoring("slalom:sesame", "?sslmode=verify-full"),
        "certificate",
    );
    assert_refused(
        &cluster,
        &restoring("slalom:sesame", "\\nStoreCAFile=$PWD/stranger.crt"),
        "certificate",
    );
    assert_refused(
        &cluster,
        &restoring("slalom:sesame2", &secure),
        "password authentication failed",
    );
    assert_refused(
        &cluster,
        "echo StoreUrl=mysql://a:sesame@b > ../slalom.conf; slurmctld -D",
        "postgresql://",
    );
    cluster.write("password", "sesame\r\n");
    let with_file = restoring(
        "slalom",
        &format!("{secure}\\nStorePasswordFile=$PWD/password"),
    );
    assert_refused(&cluster, &with_file, "open to every user");
    cluster.output(&format!("chmod 600 password; {with_file}"));

    cluster.output(&configure("slalom:sesame", &secure));
    cluster.start_daemon("slurmctld -D -v");
    cluster.output("sbatch --wait --wrap true");
    let shown = cluster.output(
        "scontrol show config; slalom status; slalom check $SLURM_CONF; cat ../daemons.log",
    );
    assert!(
        !shown.contains("sesame") && shown.contains("move it to a StorePasswordFile"),
        "{shown}"
    );

    // With no setting at all it is encrypted too.
    cluster.kill_daemon(3);
    let sessions = "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE client_port > 0";
    cluster.await_output(&postgres.query(sessions), "");
    cluster.output(&configure("slalom:sesame", ""));
    cluster.start_daemon("slurmctld -D");
    cluster.output("sbatch --wait --wrap true");
    assert_eq!(cluster.output(&postgres.query(sessions)), "t");

    // The certificate is for the address, and not for the name.
    let backing_up = |host: &str, parameters: &str| {
        let url = format!(
            "postgresql://slalom:sesame@{host}:{port}/postgres?hostaddr=127.0.0.1&{parameters}"
        );
        format!("echo 'StoreUrl={url}' > ../slalom.conf; rm -f saved; slalom backup saved")
    };
    let trusting = |mode: &str| format!("sslmode={mode}&sslrootcert={folder}/server.crt");
    cluster.output(&backing_up("127.0.0.1", &trusting("verify-full")));
    assert_refused(
        &cluster,
        &backing_up("localhost", &trusting("verify-full")),
        "not valid for name",
    );
    cluster.output(&backing_up("localhost", &trusting("verify-ca")));
    cluster.output(&backing_up("localhost", "sslmode=require"));
    cluster.output(&format!(
        "export SSL_CERT_FILE={folder}/server.crt; {}",
        backing_up("127.0.0.1", "sslmode=verify-full")
    ));

    // The default mode still reaches a server that admits only plain sessions.
    let plain_only = "local all all trust\\nhostnossl all all all scram-sha-256";
    cluster.output(&format!(
        "echo -e '{plain_only}' > {folder}/data/pg_hba.conf"
    ));
    cluster.output(&postgres.query("SELECT pg_reload_conf()"));
    cluster.await_success(&format!(
        "! ({})",
        backing_up("127.0.0.1", "sslmode=require")
    ));
    cluster.output(&backing_up("127.0.0.1", "connect_timeout=30"));
}

#[test]
fn an_old_certificate_or_tls_1_2_does_not_make_the_default_connection_plain() {
    let Some(mut postgres) = Postgres::new() else {
        return;
    };
    let mut cluster = Cluster::start();
    cluster.output("slalom backup saved");
    cluster.kill_daemon(0);
    postgres.port = crate::harness::free_port();
    // `require` shakes hands as the default does, but fails where that would fall back.
    let url = format!(
        "postgresql://slalom:sesame@127.0.0.1:{}/postgres?sslmode=require",
        postgres.port
    );
    // With no extensions, OpenSSL 3.0 makes a certificate of X.509's first version.
    let server = format!("{}/server", postgres.folder());
    cluster.output(&format!(
        "umask 077; openssl req -new -newkey rsa:2048 -nodes -subj /CN=db -keyout {server}.key -out request &&
         openssl x509 -req -in request -signkey {server}.key -out {server}.crt"
    ));
    for version in ["TLSv1.2", "TLSv1.3"] {
        postgres.options = format!(
            "-c listen_addresses=127.0.0.1 -c ssl=on -c ssl_cert_file=../server.crt -c ssl_key_file=../server.key \
             -c ssl_max_protocol_version={version}"
        );
        postgres.start(&cluster);
        cluster.output(&format!(
            "echo 'StoreUrl={url}' > ../slalom.conf; slalom restore --force saved"
        ));
        postgres.crash();
    }
    cluster.abandon();
}

#[test]
fn a_database_host_that_accepts_and_never_answers_is_given_up_for_the_next() {
    let Some(mut postgres) = Postgres::new() else {
        return;
    };
    let mut cluster = Cluster::start();
    postgres.options = "-c listen_addresses=127.0.0.1".into();
    postgres.port = crate::harness::free_port();
    postgres.start(&cluster);
    cluster.kill_daemon(0);
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let silent_address = silent.local_addr().unwrap().to_string();
    let restoring = |hosts: &str| {
        let url = format!("postgresql://slalom:sesame@{hosts}/postgres");
        format!("echo StoreUrl={url} > ../slalom.conf; slalom restore ../state/slalom.db")
    };
    assert_refused(&cluster, &restoring(&silent_address), "no answer within 5s");
    cluster.output(&restoring(&format!(
        "{silent_address},127.0.0.1:{}",
        postgres.port
    )));
    cluster.abandon();
}

#[test]
fn a_database_that_does_not_sync_is_refused_at_the_start_and_later() {
    let Some(mut postgres) = Postgres::new() else {
        return;
    };
    let mut cluster = Cluster::start();
    cluster.kill_daemon(0);
    postgres.start(&cluster);
    cluster.output("slalom restore ../state/slalom.db");
    let set_fsync = |cluster: &Cluster, value: &str| {
        cluster.output(&postgres.query(&format!("ALTER SYSTEM SET fsync = {value}")));
        cluster.output(&postgres.query("SELECT pg_reload_conf()"));
        cluster.await_output(&postgres.query("SHOW fsync"), value);
    };
    set_fsync(&cluster, "off");
    assert_refused(&cluster, "slurmctld -D", "fsync=off");
    set_fsync(&cluster, "on");
    cluster.start_daemon("slurmctld -D");
    cluster.output("sbatch --wait --wrap true");
    set_fsync(&cluster, "off");
    cluster.await_success("grep 'no longer leading.*fsync=off' ../daemons.log");
    set_fsync(&cluster, "on");
    cluster.output("sbatch --wait --wrap true");
}

/// Makes everything with `/nfs` in its path look as if it were on NFS, to the programs that load it.
const NFS_STAND_IN: &str = r#"
#define _GNU_SOURCE
#include <string.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>
int statfs64(const char *path, struct statfs64 *found) {
    int status = syscall(SYS_statfs, path, found);
    if (status == 0 && strstr(path, "/nfs")) found->f_type = 0x6969;
    return status;
}
int statfs(const char *path, struct statfs *found) { return statfs64(path, (struct statfs64 *)found); }
"#;

#[test]
fn a_sqlite_store_on_a_network_file_system_is_refused_and_can_be_moved_whole() {
    let mut cluster = Cluster::start();
    cluster.submit("--hold -J kept --wrap true");
    cluster.kill_daemon(0);
    cluster.write("nfs.c", NFS_STAND_IN);
    cluster.output("cc -shared -fPIC -o stand-in.so nfs.c");
    let move_state = |from: &str, to: &str| {
        format!("mv ../{from} ../{to}; sed -i 's|/{from}$|/{to}|' $SLURM_CONF")
    };
    cluster.output(&move_state("state", "nfs"));
    let on_nfs = "export LD_PRELOAD=$PWD/stand-in.so";
    assert_refused(
        &cluster,
        &format!("{on_nfs}; slurmctld -D"),
        "network file system (NFS)",
    );
    assert_refused(
        &cluster,
        &format!("{on_nfs}; slalom check"),
        "network file system (NFS)",
    );
    cluster.output(&format!("{on_nfs}; slalom backup saved"));
    assert_refused(
        &cluster,
        &format!("{on_nfs}; slalom restore saved"),
        "network file system (NFS)",
    );
    cluster.output(&move_state("nfs", "state"));
    cluster.start_daemon("env LD_PRELOAD=$PWD/stand-in.so slurmctld -D");
    assert_eq!(cluster.output("squeue -h -o %j"), "kept");
}

#[test]
fn a_personal_cluster_keeps_off_a_network_home_and_does_not_hide_a_store_that_is_there() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    if cluster.run("unshare --mount mount -t tmpfs tmpfs .").status != 0 {
        return eprintln!("skipped: a /var/tmp of its own needs root");
    }
    cluster.write("nfs.c", NFS_STAND_IN);
    cluster.output("cc -shared -fPIC -o stand-in.so nfs.c; cp -L ../bin/slalom slalom; mkdir nfs");
    cluster.write(
        "session",
        "set -e; mount -t tmpfs tmpfs /var/tmp; export XDG_STATE_HOME=$PWD/nfs; trap './slalom stop >&2' EXIT
         ./slalom sbatch -Q --hold -J earlier --wrap true; ./slalom stop >&2
         export LD_PRELOAD=$PWD/stand-in.so
         ./slalom squeue 2>&1 | grep -o -m1 'network file system'
         mv nfs/slalom /var/tmp/slalom-0; ./slalom squeue -h -o %j; ./slalom stop >&2
         rm -r /var/tmp/slalom-0; ./slalom srun echo afresh; ls nfs",
    );
    assert_eq!(
        cluster.output("unshare --mount bash session"),
        "network file system\nearlier\nafresh"
    );
}
