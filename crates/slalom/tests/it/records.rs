//! sreport and the site's records, and the completion log.

use slalom_model::accounting::{Amounts, AssociationKey};
use slalom_model::*;
use slalom_store::{Commit, HistoryScan, Store};

use crate::harness::Cluster;

/// 2020-01-01T00:00:00 UTC.
const PAST: i64 = 1_577_836_800;

fn restart(cluster: &mut Cluster) {
    cluster.kill_controller();
    cluster.start_daemon("slurmctld -D");
    cluster.await_success("sinfo");
}

/// Changes the store behind the controller's back.
fn with_store(cluster: &mut Cluster, change: impl FnOnce(&Store) -> Commit) {
    cluster.kill_controller();
    let mut store = Store::open(&cluster.path("../state")).unwrap();
    store.take_epoch(0).unwrap();
    let commit = change(&store);
    store.commit(&commit).unwrap();
    drop(store);
    cluster.start_daemon("slurmctld -D");
    cluster.await_success("sinfo");
}

fn past_minutes(start: i64, end: i64) -> Period {
    let at = |minute: i64| Timestamp::from_seconds(PAST + minute * 60);
    Period {
        start: at(start),
        end: at(end),
    }
}

/// Rewrites each finished job's times: when it became eligible, started and ended, in minutes.
fn moved_into_the_past(store: &Store, minutes: &[[i64; 3]]) -> Commit {
    let mut scan = HistoryScan::new(HistoryFilter::default());
    let mut jobs = scan.next_page(&store.reader).unwrap();
    assert_eq!(jobs.len(), minutes.len());
    for (job, [eligible, start, end]) in jobs.iter_mut().zip(minutes) {
        let job = job.edit();
        job.submitted_at = past_minutes(*eligible, *start).start;
        job.eligible_at = Some(job.submitted_at);
        let JobState::Ended {
            run: Some(run),
            outcome,
        } = &mut job.state
        else {
            panic!("it has run");
        };
        run.started_at = past_minutes(*start, *end).start;
        outcome.at = past_minutes(*start, *end).end;
    }
    let mut commit = Commit::default();
    commit.changes.finished = jobs;
    commit
}

fn cpus(count: u64) -> Amounts {
    Amounts([("cpu".to_owned(), count)].into())
}

fn past_report(cluster: &Cluster, words: &str) -> String {
    cluster.output(&format!(
        "TZ=UTC sreport -nP {words} start=2020-01-01T00:00 end=2020-01-01T02:00"
    ))
}

#[test]
fn each_second_of_the_cluster_is_counted_once() {
    let mut cluster = Cluster::start();
    cluster.output(
        "sacctmgr -i add account lab; sacctmgr -i add user $(id -un) account=lab
        scontrol create reservation=r Nodes=n1 Accounts=lab StartTime=now Duration=5
        sbatch -W -A lab -c2 --reservation=r --wrap true; sbatch -W -A lab -c4 --wrap true",
    );
    with_store(&mut cluster, |store| {
        let size = |count| {
            Fact::ClusterSize(ClusterSize {
                nodes: String::new(),
                resources: cpus(count),
            })
        };
        let outage = |node: &str| {
            Fact::Outage(Outage {
                node: node.to_owned(),
                resources: cpus(4),
                ..Outage::default()
            })
        };
        let reservation = |name: &str, node: &str, flags: &str, account: &str| {
            Fact::Reservation(ReservationTerms {
                name: name.to_owned(),
                nodes: node.to_owned(),
                resources: cpus(4),
                flags: vec![flags.to_owned()],
                associations: vec![NamedAssociation {
                    id: 0,
                    key: AssociationKey::of_account(account),
                }],
                ..ReservationTerms::default()
            })
        };
        let mut commit = moved_into_the_past(store, &[[0, 0, 10], [50, 100, 110]]);
        for (start, end, fact) in [
            (-10, 60, size(8)),
            (60, 500, size(4)),
            (0, 30, reservation("r", "n1", "SPEC_NODES", "lab")),
            (25, 35, outage("n1")),
            (10, 20, reservation("m", "n2", "MAINT", "root")),
            (15, 22, outage("n2")),
            // Others have these nodes meanwhile, so they add nothing.
            (5, 28, reservation("second", "n1", "OVERLAP", "lab")),
            (20, 30, reservation("third", "n1", "OVERLAP", "lab")),
            (12, 18, reservation("under", "n2", "SPEC_NODES", "lab")),
            (60, 95, outage("n1")),
        ] {
            let period = past_minutes(start, end);
            commit
                .foreign_site_records
                .push(SiteRecord { period, fact });
        }
        commit
    });

    // Allocated: 25 minutes of r and 10 of the second job. Down: 10, 2 and 35 minutes. The job
    // waits for 10 minutes of the first hour, and 40 of the second, in which only 15 are idle.
    let columns = "format=Allocated,Down,PlannedDown,Idle,Planned,OverCommitted,Reported";
    assert_eq!(
        past_report(&cluster, &format!("cluster utilization {columns}")),
        "140|188|40|252|100|100|720"
    );
    assert_eq!(
        past_report(
            &cluster,
            "reservation utilization format=Name,Allocated,Idle"
        ),
        "r|20|100\nsecond|0|92\nm|0|40\nunder|0|24\nthird|0|40"
    );
    // The account has its user's 60, and 80 for the idle time of r.
    assert_eq!(
        past_report(
            &cluster,
            "cluster AccountUtilizationByUser accounts=lab format=Used"
        ),
        "140\n60"
    );

    let events = "sacctmgr -nP show event node All_Time format=NodeName | xargs";
    assert_eq!(cluster.output(events), "n2 n1 n1");
    cluster.output("echo PurgeEventAfter=2days > ../slalom.conf; scontrol reconfigure");
    cluster.await_output(events, "");
    let kept = "sacctmgr -nP show reservation Start=2020-01-01 End=2020-01-02 format=Name | xargs";
    assert_eq!(cluster.output(kept), "r second m under third");
    let reported = past_report(&cluster, "cluster utilization format=Reported");
    assert_eq!(reported, "720");
}

const REMOVE_N2: &str =
    "sed -i '/^NodeName=n2/d; s/Nodes=n\\[1-2\\]/Nodes=n1/' $SLURM_CONF; : > ../gres.conf";

#[test]
fn jobs_from_before_the_first_event_count_against_the_first_size() {
    let mut cluster = Cluster::start();
    cluster.output("sbatch -W -c2 --wrap true");
    with_store(&mut cluster, |store| {
        moved_into_the_past(store, &[[60, 60, 90]])
    });
    let words = "cluster utilization format=Allocated,Idle,Reported";
    assert_eq!(past_report(&cluster, words), "60|420|480");
    cluster.output(&format!("{REMOVE_N2}; scontrol reconfigure"));
    assert_eq!(past_report(&cluster, words), "60|420|480");
}

#[test]
fn a_past_periods_reports_never_change() {
    let mut cluster = Cluster::start();
    cluster.output(
        "sbatch -W -A later --wrap 'sleep 1'
        sacctmgr -i add account science,arts; sacctmgr -i add account lab parent=science
        sacctmgr -i add user $(id -un) account=lab; sacctmgr -i add user nobody account=lab
        scontrol create reservation=r Nodes=n1 CoreCnt=1 Users=nobody StartTime=now Duration=60
        scontrol update NodeName=n2 State=DOWN Reason=fan
        sbatch -w n1 -A arts --wrap 'sleep 600'
        sbatch -W -A lab --wckey=w --wrap 'sleep 2'",
    );
    // Reports are of whole hours, so this is a time zone in which one is about to end.
    let end: i64 = cluster.output("date +%s").parse::<i64>().unwrap() + 1;
    let zone = format!("TZ=OWN0:{:02}:{:02}", end % 3600 / 60, end % 60);
    cluster.await_success(&format!("[ $(date +%s) -gt {end} ]"));
    let times = format!(
        "start=$(date -d @{} +%FT%T) end=$(date -d @{end} +%FT%T)",
        end - 3600
    );
    let reports = |cluster: &Cluster| {
        [
            "-T all cluster Utilization",
            "-t secper cluster AccountUtilizationByUser Tree",
            "cluster AccountUtilizationByQOS",
            "cluster UserUtilizationByWckey",
            "user TopUsage Users=nobody",
            "job SizesByAccount AcctAsParent",
        ]
        .map(|words| {
            cluster.output(&format!(
                "export {zone}; sreport -nP -t sec {words} {times}"
            ))
        })
    };
    let before = reports(&cluster);
    assert!(before.iter().all(|report| !report.is_empty()), "{before:?}");
    assert!(before[1].contains("| later|"), "{before:?}");
    let down = before[0].split('|').nth(3).unwrap();
    assert!(down.parse::<u64>().unwrap() >= 8, "{before:?}");

    for change in [
        "scontrol suspend 2; sleep 2; scontrol resume 2; scontrol suspend 2; sleep 1",
        "scancel 2",
        "scontrol delete reservation=r; scontrol update NodeName=n2 State=RESUME",
        "sacctmgr -i modify account lab set parent=arts",
        "sacctmgr -i add account later parent=science",
        "sacctmgr -i delete user nobody",
        "sacctmgr -i add user $(id -un) account=arts; sacctmgr -i modify user $(id -un) set DefaultAccount=arts",
        "sacctmgr -i delete account lab,later; sacctmgr -i delete account science",
        &format!("{REMOVE_N2}; scontrol reconfigure"),
        "echo 'NodeName=n[3-9]' >> $SLURM_CONF; scontrol reconfigure",
    ] {
        cluster.output(&format!("set -e; {change}"));
        assert_eq!(reports(&cluster), before, "{change}");
    }
    restart(&mut cluster);
    assert_eq!(reports(&cluster), before);
}

#[test]
fn no_job_is_lost_from_the_completion_file_or_written_twice() {
    let mut cluster =
        Cluster::with_settings("JobCompType=jobcomp/filetxt\nJobCompLoc={root}/work/logs/jobs");
    // The folder is missing, so these wait.
    cluster.output("sbatch -W --wrap true; sbatch -W -J $'two\\nJobId=9' --wrap 'exit 3'; true");
    cluster.kill_controller();
    cluster.output("cp -r ../state unlogged; mkdir logs");
    cluster.start_daemon("slurmctld -D");
    let ends = "sed -E 's/ .*JobState=([A-Z]+) .* (ExitCode=.*) $/ \\1 \\2/' logs/jobs";
    let both = "JobId=1 COMPLETED ExitCode=0:0\nJobId=2 FAILED ExitCode=3:0";
    cluster.await_output(ends, both);

    // As after a crash between writing the lines and noting that.
    cluster.kill_controller();
    cluster.output("rm ../state/slalom.db*; cp unlogged/slalom.db* ../state");
    cluster.start_daemon("slurmctld -D");
    cluster.await_success("sinfo");
    cluster.output("scancel $(sbatch --parsable -H --wrap true)");
    cluster.await_output(ends, &format!("{both}\nJobId=3 CANCELLED ExitCode=0:0"));
}

#[test]
fn the_completion_script_gets_a_job_again_if_the_controller_died_meanwhile() {
    let mut cluster =
        Cluster::with_settings("JobCompType=jobcomp/script\nJobCompLoc={root}/work/log");
    let folder = cluster.path("");
    let script = format!(
        "#!/bin/sh\ncd {}\nif mkdir first; then until [ -e go ]; do sleep 0.02; done; exit; fi
        echo \"$JOBID $JOBNAME $JOBSTATE $EXITCODE $NODES $PROCS $LIMIT $BATCH\" >> seen; exit 1\n",
        folder.display()
    );
    cluster.write("new", &script);
    cluster.output("mv new log; sbatch -W -J '$(a b)' -w n2 -c2 -t5 --wrap true");
    cluster.await_success("[ -d first ]");
    restart(&mut cluster);
    cluster.output("touch go; srun -w n1 false; true");
    cluster.await_output(
        "cat seen",
        "1 $(a b) COMPLETED 0:0 n2 2 00:05:00 yes\n2 false FAILED 1:0 n1 1 UNLIMITED no",
    );
}
