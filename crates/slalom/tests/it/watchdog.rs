//! What the daemons tell systemd, and what a leader does when its engine is stuck.

use std::os::unix::net::UnixDatagram;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use crate::harness::{Cluster, free_port};
use crate::stores::Postgres;

const TIMEOUT: Duration = Duration::from_secs(60);

/// Stands in for systemd's notification socket.
struct Manager {
    /// To put before a daemon's command line.
    prefix: String,
    messages: Receiver<String>,
}

impl Manager {
    fn new(cluster: &Cluster) -> Self {
        let path = cluster.path("notify");
        let socket = UnixDatagram::bind(&path).unwrap();
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        let (sender, messages) = mpsc::channel();
        std::thread::spawn(move || {
            let mut bytes = [0; 256];
            while let Ok(length) = socket.recv(&mut bytes) {
                let _ = sender.send(String::from_utf8_lossy(&bytes[..length]).trim().to_owned());
            }
        });
        Self {
            prefix: format!("env NOTIFY_SOCKET={} WATCHDOG_USEC=400000", path.display()),
            messages,
        }
    }

    #[track_caller]
    fn await_message(&self, wanted: &str) {
        while self.messages.recv_timeout(TIMEOUT).expect(wanted) != wanted {}
    }
}

/// Kills the controller. Gives the line for another, whose engine hangs while there is a file
/// `stuck`.
fn controller_that_can_stick(cluster: &mut Cluster) -> &'static str {
    cluster.write("stuck.c", include_str!("stuck_engine.c"));
    cluster.output("cc -shared -fPIC -o stuck.so stuck.c");
    cluster.kill_daemon(0);
    "env LD_PRELOAD=$PWD/stuck.so slurmctld -D"
}

#[test]
fn each_daemon_says_when_it_is_ready_and_no_job_can_speak_for_it() {
    let mut cluster = Cluster::start();
    let manager = Manager::new(&cluster);
    cluster.kill_daemon(0);
    cluster.kill_daemon(1);
    for daemon in [
        "slurmctld -D",
        "slurmd -D -N n1",
        "slurmrestd unix:rest",
        "sackd -D",
    ] {
        cluster.start_daemon(&format!("{} {daemon}", manager.prefix));
        manager.await_message("READY=1");
    }
    cluster.output("sbatch -W -w n1 -o all --wrap 'env; srun env'; sbatch -W -w n1 -o bare --export=NONE --wrap env");
    let seen = cluster.output("cat all bare");
    assert!(
        seen.contains("SLURM_JOB_ID=2") && !seen.contains("NOTIFY_") && !seen.contains("WATCHDOG_"),
        "{seen}"
    );

    let failed = cluster.run(&format!("{} slurmctld -D", manager.prefix));
    assert!(failed.stderr.contains("another controller"), "{failed:?}");
    assert!(
        manager
            .messages
            .try_iter()
            .all(|message| message != "READY=1")
    );
}

#[test]
fn the_watchdog_is_pinged_except_while_the_engine_is_stuck() {
    let mut cluster = Cluster::start();
    let manager = Manager::new(&cluster);
    let controller = controller_that_can_stick(&mut cluster);
    cluster.write("../slalom.conf", "WatchdogTime=1\n");
    cluster.start_daemon(&format!("{} {controller}", manager.prefix));
    // Idle for longer than WatchdogTime.
    for _ in 0..20 {
        manager.await_message("WATCHDOG=1");
    }
    cluster.output(": > ../daemons.log; touch stuck");
    let mut sbatch = cluster.command("sbatch -Q --wrap true").spawn().unwrap();
    cluster.await_success("grep 'scheduler is stuck' ../daemons.log");
    let pings = std::iter::from_fn(|| manager.messages.recv_timeout(Duration::from_secs(1)).ok());
    assert!(pings.take(1000).count() < 1000, "the pings go on");

    cluster.output("rm stuck");
    manager.await_message("WATCHDOG=1");
    assert!(sbatch.wait().unwrap().success());
}

#[test]
fn a_leader_keeps_its_lease_while_it_is_slow_and_loses_it_when_it_is_stuck() {
    let Some(mut postgres) = Postgres::new() else {
        return;
    };
    let mut cluster = Cluster::start();
    let controller = controller_that_can_stick(&mut cluster);
    postgres.start(&cluster);
    cluster.output("echo -e 'WatchdogTime=3\\nLeaseTime=3' >> ../slalom.conf; slalom restore ../state/slalom.db");
    cluster.start_daemon(controller);
    cluster.output("for job in {1..40}; do sbatch -Q --hold --wrap true; done");
    // A standby on this host, under another name.
    cluster.output(&format!(
        "mkdir other; cp ../*.conf other
         sed -i 's/(127/.other&/; s/^SlurmctldPort=.*/SlurmctldPort={}/; s|/state$|/other|' other/slurm.conf",
        free_port()
    ));
    cluster.start_daemon("slurmctld -D -f other/slurm.conf");
    cluster.await_success("grep 'standing by' ../daemons.log");

    // One commit that takes 8 seconds.
    cluster.output(&postgres.query(
        "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.2); RETURN NULL; END';
         CREATE TRIGGER slow AFTER INSERT ON job_history FOR EACH ROW EXECUTE FUNCTION dawdle()",
    ));
    cluster.output("scancel -u $(id -un)");
    cluster.await_success("grep 'a commit was slow' ../daemons.log");
    cluster.output("! grep -e 'is stuck' -e 'taking over' ../daemons.log");

    cluster.output("touch stuck; timeout 1 sbatch --hold --wrap true; true");
    cluster.await_success(
        "grep 'no longer leading: another controller has taken over' ../daemons.log",
    );
    cluster.output("SLURM_CONF=$PWD/other/slurm.conf sbatch --hold --wrap true");
    cluster.abandon();
}
