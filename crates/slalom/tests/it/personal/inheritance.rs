//! The command that happens to start the daemon leaves no mark on later jobs.

use super::{DAEMON, start_lasting_job};
use crate::harness::Cluster;

/// Prints what its process has inherited.
const PROBE: &str = "#!/bin/bash
nice; ulimit -Ha; ulimit -Sa; umask; chrt -p $$ | cut -d: -f2; ionice
grep -E '^(Cpus_allowed_list|NoNewPrivs)' /proc/self/status
";

#[test]
fn a_later_job_has_what_its_own_shell_has() {
    let first_commands = [
        "nice -n 15 squeue",
        "ulimit -n 256 -v 8000000 -t 600; squeue",
        "chrt --idle 0 squeue",
        "setpriv --no-new-privs squeue",
        "umask 777; ulimit -Si 100; taskset -c $(grep -Po 'Cpus_allowed_list:\\s*\\K\\d+' /proc/self/status) ionice -c3 squeue",
    ];
    for first in first_commands {
        let Some(cluster) = Cluster::personal() else {
            return;
        };
        cluster.write("probe", PROBE);
        cluster.output(first);
        cluster.output("sbatch --wait -o out probe");
        assert_eq!(
            cluster.read("out"),
            cluster.output("./probe"),
            "after {first}"
        );
        assert_eq!(
            cluster.output("sinfo -h -o %c"),
            cluster.output("nproc"),
            "after {first}"
        );
    }
}

#[test]
fn a_restricted_daemon_is_replaced_once_and_its_jobs_go_on() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    cluster.write(
        "job",
        "#!/bin/sh\necho $SLURM_JOB_ID >> started\nuntil [ -e go ]; do sleep 0.02; done\n",
    );
    // Root can lower its nice value, but a hard limit is never raised.
    let mut waiter = cluster
        .command("ulimit -n 256; sbatch -Q --wait job")
        .spawn()
        .unwrap();
    cluster.await_success("test -s started");
    let restricted = cluster.output(DAEMON);
    cluster.output("for _ in 1 2 3 4; do sbatch -Q --hold job & done; wait");
    let free = cluster.output(DAEMON);
    assert_ne!(free, restricted);
    cluster.output("nice sbatch -Q --hold job; (ulimit -n 256; squeue); squeue; touch go");
    assert!(waiter.wait().unwrap().success());
    assert_eq!(
        (cluster.output(DAEMON), cluster.read("started")),
        (free, "1".into())
    );
    assert_eq!(cluster.output("squeue -h | wc -l"), "5");
}

#[test]
fn crontab_times_are_in_the_machines_zone_whatever_the_first_commands_was() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    cluster.output("TZ=ODD-5:17 squeue; echo '0 12 * * * true' | scrontab -");
    assert_eq!(
        cluster.output("env -u TZ SLURM_TIME_FORMAT=%H:%M squeue -h -o %S"),
        "12:00"
    );
}

#[test]
fn a_daemon_keeps_no_blocked_or_ignored_signal_of_the_first_command() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    cluster.output("env --block-signal --ignore-signal=CHLD,QUIT squeue");
    start_lasting_job(&cluster);
    let masks = cluster.output(&format!(
        "grep -E '^Sig(Blk|Ign)' /proc/$({DAEMON})/status | cut -f2"
    ));
    let masks: Vec<u64> = masks
        .lines()
        .map(|mask| u64::from_str_radix(mask, 16).unwrap())
        .collect();
    let has = |mask: u64, name: &str| {
        mask >> (cluster
            .output(&format!("kill -l {name}"))
            .parse::<u8>()
            .unwrap()
            - 1)
            & 1
            == 1
    };
    assert!(
        !has(masks[0], "TERM") && !has(masks[1], "CHLD") && !has(masks[1], "QUIT"),
        "{masks:x?}"
    );
}

#[test]
fn a_job_with_a_login_environment_finds_the_commands() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    // It looks before it runs, since the machine may have another Slurm.
    let script = format!(
        "[ $(command -v srun) -ef {} ] && srun echo found",
        env!("CARGO_BIN_EXE_slalom")
    );
    cluster.write("job", &format!("#!/bin/bash\n{script}\n"));
    cluster.output("sbatch --wait --export=NONE -o out job");
    assert_eq!(cluster.read("out"), "found");

    cluster.output("echo \"@yearly $PWD/job > $PWD/recurring\" | scrontab -; scontrol update JobId=2 StartTime=now");
    cluster.await_output("cat recurring", "found");
    assert_eq!(cluster.output("srun -Q --export=NONE ./job"), "found");
}
