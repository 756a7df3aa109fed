//! How long jobs' environments, with their secrets, stay in the store.

use crate::harness::Cluster;

/// Which of the secrets are anywhere in the state folder's files.
const STORED: &str =
    "cat ../state/slalom.db* | grep -aoh 'hush-[a-z]*-' | sort -u | cut -d- -f2 | xargs";

fn shown(cluster: &Cluster, job: &str) -> String {
    cluster.output(&format!(
        "sacct -j {job} --env-vars | grep -e SECRET -e ^NONE"
    ))
}

#[test]
fn an_environment_leaves_the_store_once_no_failed_or_live_job_has_it() {
    let cluster = Cluster::with_settings("MinJobAge=2");
    cluster.output(
        "SECRET=hush-failed- sbatch -W --wrap false
         SECRET=hush-shared- sbatch -W --wrap true
         SECRET=hush-shared- sbatch -H --wrap 'echo $SECRET > seen'
         SECRET=hush-step- srun true
         SECRET=hush-success- sbatch -W --wrap 'srun true'
         SECRET=hush-array- sbatch -W -a 0-3 --wrap 'test $SLURM_ARRAY_TASK_ID != 2' || true",
    );
    cluster.await_output(STORED, "array failed shared");
    let all = ["1", "2", "3", "5", "6"].map(|job| shown(&cluster, job));
    assert_eq!(
        all,
        [
            "SECRET=hush-failed-",
            "NONE",
            "SECRET=hush-shared-",
            "NONE",
            &["SECRET=hush-array-"; 4].join("\n")
        ]
    );
    assert!(
        cluster
            .output("sacct -j 5 --batch-script")
            .ends_with("srun true")
    );

    cluster.output("scontrol release 3");
    cluster.await_output(STORED, "array failed");
    assert_eq!(cluster.read("seen"), "hush-shared-");
}

#[test]
fn a_deadline_outlasts_a_restart_and_a_job_without_its_environment_is_not_requeued() {
    let mut cluster = Cluster::with_settings("MinJobAge=3");
    cluster.output("SECRET=hush-success- sbatch -W -a 0-1 --wrap true; ! SECRET=hush-failed- sbatch -W --wrap false");
    cluster.kill_daemon(0);
    // With this the scheduler knows the jobs for longer than the store keeps the first environment.
    cluster.output("sed -i s/MinJobAge=3/MinJobAge=3600/ $SLURM_CONF; sleep 3");
    cluster.start_daemon("slurmctld -D");
    cluster.await_output(STORED, "failed");
    let waiting = cluster.submit("--begin=now+1hour --wrap true");
    for job in ["1", "1_0"] {
        let ran = cluster.run(&format!("scontrol requeuehold {job}"));
        assert!(
            ran.status == 1 && ran.stderr.contains("environment is no longer kept"),
            "{ran:?}"
        );
    }
    assert_eq!(cluster.field(&waiting, "Reason"), "BeginTime");
    assert_eq!(cluster.run("scontrol requeuehold 1,3").status, 1);
    assert_eq!(
        cluster.output("squeue -h -o %i | sort | xargs"),
        format!("3 {waiting}")
    );
}

#[test]
fn what_job_env_kept_stays_until_an_administrator_purges_it() {
    let cluster = Cluster::with_settings("MinJobAge=2\nAccountingStoreFlags=job_comment,job_env");
    cluster.output("SECRET=hush-kept- sbatch -W --wrap true; SECRET=hush-live- sbatch -H --wrap 'echo $SECRET > seen'");
    cluster.output("sed -i s/,job_env// $SLURM_CONF; scontrol reconfigure");
    cluster.output(
        "SECRET=hush-kept- sbatch -W --wrap true; SECRET=hush-later- sbatch -W --wrap true",
    );
    cluster.await_output(STORED, "kept live");
    assert_eq!(
        ["1", "3"].map(|job| shown(&cluster, job)),
        ["SECRET=hush-kept-", "NONE"]
    );

    cluster.output("slalom purge-environments");
    assert_eq!(
        (cluster.output(STORED), shown(&cluster, "1")),
        ("live".into(), "NONE".into())
    );
    cluster.output("scontrol release 2");
    cluster.await_output("cat seen", "hush-live-");
    cluster.await_output("sacct -nPX -o State | uniq -c | xargs", "4 COMPLETED");
}

#[test]
fn a_crontab_keeps_its_environment_and_a_heterogeneous_or_requeued_job_does_not() {
    let cluster = Cluster::with_settings("MinJobAge=2\nScronParameters=enable");
    cluster.output(
        "set -e; printf 'SECRET=hush-cron-\\n@yearly echo ${SECRET%%-}+ran >> %s\\n' $PWD/seen | scrontab -
         scontrol update JobId=1 StartTime=now
         SECRET=hush-parts- sbatch -W -n1 : -n1 --wrap true
         SECRET=hush-again- sbatch -W --wrap '[ $SLURM_RESTART_COUNT ] || { scontrol requeue $SLURM_JOB_ID; sleep 60; }'",
    );
    cluster.await_output("sacct -nPXD -j 1 -o State | head -1", "COMPLETED");
    // It ends last, so its deadline passes after that of the crontab's run.
    cluster.output("SECRET=hush-last- sbatch -W --wrap true");
    cluster.await_output(STORED, "cron");
    cluster.output("scontrol update JobId=1 StartTime=now");
    cluster.await_output("cat seen", "hush-cron+ran\nhush-cron+ran");
}
