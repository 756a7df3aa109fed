//! What the daemons keep from other users: their logs, and a cluster that would lack a protection.

use crate::harness::{Cluster, as_nobody};

const LOGS: &str = "SlurmctldLogFile={root}/work/ctld.log\nSlurmdLogFile={root}/work/%n.log";

#[test]
fn every_daemons_log_is_private_and_is_reopened_on_a_signal() {
    let mut cluster = Cluster::with_settings(LOGS);
    cluster.start_daemon("slurmrestd -L rest.log unix:rest.sock");
    cluster.await_success("curl -sf --unix-socket rest.sock http://rest/openapi.json");
    cluster.start_daemon("sackd -D -L sackd.log");
    // The daemon catches SIGUSR2, signal 12, last.
    let caught = format!(
        "0x$(sed -n 's/^SigCgt:\\s*//p' /proc/{}/status)",
        cluster.daemon_pid(4)
    );
    cluster.await_success(&format!("(( {caught} & 1 << 11 ))"));

    for (daemon, log) in [
        (0, "ctld.log"),
        (1, "n1.log"),
        (3, "rest.log"),
        (4, "sackd.log"),
    ] {
        let pid = cluster.daemon_pid(daemon);
        for signal in ["HUP", "USR2"] {
            assert_eq!(cluster.output(&format!("stat -c %a {log}")), "600", "{log}");
            cluster.output(&format!("mv {log} {log}.old; kill -{signal} {pid}"));
            cluster.await_success(&format!("ls -l /proc/{pid}/fd | grep '/{log}$'"));
        }
    }
    cluster.output("scontrol update NodeName=n1 State=DRAIN Reason=fan");
    cluster.await_success("grep fan ctld.log");

    cluster.output("rm ctld.log n2.log; scontrol reconfigure");
    cluster.await_success("test -e ctld.log -a -e n2.log");
}

#[test]
fn logs_that_were_open_to_all_are_closed_at_the_next_start() {
    let mut cluster = Cluster::with_settings(LOGS);
    cluster.kill_daemon(0);
    cluster.output(
        "touch ctld.log.1 ctld.log-20300120.gz ctld.log.2 ctld.log.notes other; ln -s other ctld.log.3
         chmod 644 ctld.log*; chmod 640 ctld.log.2",
    );
    cluster.start_daemon("slurmctld -D");
    cluster.await_success("sinfo");
    let modes = cluster.output(
        "stat -c %a ctld.log ctld.log.1 ctld.log-20300120.gz ctld.log.2 ctld.log.notes other",
    );
    assert_eq!(modes, "600\n600\n600\n640\n644\n644");
}

#[test]
fn a_controller_that_has_given_up_root_can_reopen_its_log() {
    let mut cluster = Cluster::with_settings(LOGS);
    if as_nobody(&cluster).is_none() {
        return;
    }
    cluster.kill_daemon(0);
    cluster
        .output("sed -i 's/^SlurmUser=.*/SlurmUser=nobody/' $SLURM_CONF; chown -R nobody ../state");
    cluster.start_daemon("slurmctld -D");
    cluster.await_success("scontrol reconfigure");
    assert_eq!(cluster.output("stat -c '%U %a' ctld.log"), "nobody 600");
    assert!(!cluster.read("../daemons.log").contains("cannot reopen"));
}

#[test]
fn sigusr2_reads_the_log_level_again() {
    let cluster = Cluster::with_settings(&format!("{LOGS}\nSlurmctldDebug=error"));
    cluster
        .output("sed -i s/SlurmctldDebug=error/SlurmctldDebug=info/ $SLURM_CONF; mv ctld.log old");
    cluster.output(&format!("kill -USR2 {}", cluster.daemon_pid(0)));
    cluster.await_success("test -e ctld.log");
    let job = cluster.submit("--hold --wrap true");
    cluster.await_success(&format!("grep 'submitted job={job} ' ctld.log"));
}

#[test]
fn no_daemon_takes_an_unsupported_protection_until_it_is_accepted() {
    let cluster = Cluster::start();
    cluster.output("echo MCSPlugin=mcs/account >> $SLURM_CONF");
    for line in [
        "slalom check",
        "scontrol reconfigure",
        "slurmctld -D",
        "slurmd -D -N n1",
        "sackd -D",
    ] {
        let ran = cluster.run(line);
        assert!(
            ran.status == 1 && ran.stderr.contains("AcceptUnsupported=MCSPlugin"),
            "{line}: {ran:?}"
        );
    }
    assert!(
        cluster
            .run("slalom check")
            .stdout
            .contains("refused      MCSPlugin: ")
    );
    cluster.output("slalom backup saved");
    cluster.output(
        "echo AcceptUnsupported=MCSPlugin > ../slalom.conf; slalom check && scontrol reconfigure",
    );
    cluster.await_success("grep 'unsupported: MCSPlugin' ../daemons.log");
}
