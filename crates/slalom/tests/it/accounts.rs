//! sacctmgr and its kin. The files in `dumps` are what Slurm 22.05 printed for one small site,
//! and `site_26.cfg` is a dump by 26.05 with every key.

use crate::harness::Cluster;

const SETTINGS: &str = "AccountingStorageTRES=gres/gpu\nAccountingStorageEnforce=limits,qos\nPriorityWeightFairShare=1000";
const EVERYTHING: &str =
    "sacctmgr -P show assoc; sacctmgr -P show qos; sacctmgr -P show user withcoord";
/// The same flags of a QOS, in the order of each release.
const FLAGS_IN_22: &str = "NoReserve,PartitionMaxNodes,PartitionMinNodes,OverPartQOS,PartitionTimeLimit,RequiresReservation";
const FLAGS_IN_26: &str = "PartitionMinNodes,PartitionMaxNodes,PartitionTimeLimit,RequiresReservation,OverPartQOS,NoReserve";

fn with_site() -> Cluster {
    let cluster = Cluster::with_settings(SETTINGS);
    cluster.write("qos.txt", include_str!("dumps/qos.txt"));
    cluster.write(
        "site.cfg",
        &include_str!("dumps/site.cfg").replace('\n', "\r\n"),
    );
    cluster
}

#[test]
fn a_site_moves_over_with_its_dump_and_its_table_of_qos() {
    let mut cluster = with_site();
    let early = cluster.run("sacctmgr -i load site.cfg cluster=test");
    assert!(
        early.status == 1 && early.stderr.contains("there is no QOS"),
        "{early:?}"
    );
    cluster.output("sacctmgr -i load qos.txt; sacctmgr -i load site.cfg cluster=test");
    assert_eq!(
        cluster.output("sacctmgr -P show assoc"),
        include_str!("dumps/associations.txt")
            .replace("kit|", "test|")
            .trim_end()
    );
    let titles = include_str!("dumps/qos.txt")
        .lines()
        .next()
        .unwrap()
        .replace('|', ",");
    assert_eq!(
        cluster.output(&format!("sacctmgr -P show qos format={titles}")),
        include_str!("dumps/qos.txt")
            .replace(FLAGS_IN_22, FLAGS_IN_26)
            .trim_end()
    );
    assert_eq!(
        cluster.output("sacctmgr -nP show user nobody withcoord"),
        "nobody|teaching|Operator|physics,theory"
    );

    let loaded = cluster.output(EVERYTHING);
    cluster.output("sacctmgr dump test file=ours.cfg; sacctmgr -i add account extra; sacctmgr -i modify account theory set MaxJobs=1");
    cluster.output("sacctmgr -i delete user nobody && sacctmgr -i delete qos q3 && sacctmgr -i load ours.cfg clean");
    cluster.kill_daemon(0);
    cluster.start_daemon("slurmctld -D");
    assert_eq!(cluster.output(EVERYTHING), loaded);
}

#[test]
fn a_dump_with_every_key_is_dumped_again_as_it_was() {
    let cluster = Cluster::with_settings(SETTINGS);
    let dump = include_str!("dumps/site_26.cfg");
    cluster.write("site.cfg", dump);
    cluster.output("sacctmgr -i load site.cfg cluster=test && sacctmgr dump test file=ours.cfg");
    // Slurm leaves out the description and the organization of these two.
    let expected = dump
        .replace("'kit'", "'test'")
        .replace("Time=300", "Time='00:05:00'")
        .replace(
            "Account - 'art'",
            "Account - 'art':Description='art':Organization='art'",
        )
        .replace(
            "Account - 'sci'",
            "Account - 'sci':Description='sci':Organization='sci'",
        );
    assert_eq!(cluster.output("grep -v '^#' ours.cfg"), expected.trim_end());
}

#[test]
fn a_table_of_qos_loads_with_every_field_in_any_order() {
    const TABLE: &str = "sacctmgr -P show qos format=Description,Name,Flags,GraceTime,GrpJobs,GrpJobsAccrue,GrpSubmit,GrpTRES,\
        GrpTRESMins,GrpTRESRunMins,GrpWall,LimitFactor,MaxJobsAccruePA,MaxJobsAccruePU,MaxJobsPA,MaxJobsPU,MaxSubmitJobsPA,\
        MaxSubmitJobsPU,MaxTRES,MaxTRESMins,MaxTRESPA,MaxTRESPN,MaxTRESPU,MaxTRESRunMinsPA,MaxTRESRunMinsPU,MaxWall,\
        MinPrioThreshold,MinTRES,Preempt,PreemptExemptTime,PreemptMode,Priority,UsageFactor,UsageThreshold";
    let cluster = Cluster::with_settings(SETTINGS);
    cluster.write("site.cfg", include_str!("dumps/site_26.cfg"));
    cluster.output("sacctmgr -i load site.cfg cluster=test && sacctmgr -i modify qos big set Description='a|b'");
    let table = cluster.output(TABLE);
    cluster.write("qos.txt", &table);
    cluster.write(
        "empty.cfg",
        "# Old line ends.\rCluster - 'test':QOS='normal'\r",
    );
    cluster.output("sacctmgr -i load empty.cfg clean=qos");
    assert_eq!(
        cluster.output("sacctmgr -nP show qos format=Name"),
        "normal"
    );
    cluster.output("sacctmgr -i load qos.txt");
    assert_eq!(cluster.output(TABLE), table);
}

#[test]
fn a_job_that_only_history_has_is_amended_for_good() {
    let mut cluster = Cluster::with_settings("MinJobAge=2");
    let array = cluster.submit("--array=1-2 --wait --comment=old --wrap true");
    cluster.await_output("squeue -h -t all", "");
    cluster.output(&format!("sacctmgr -i modify job {array}_1 set Comment='a|b' DerivedExitCode=512 NewWCKey=Key TRES=billing=7"));
    cluster.kill_daemon(0);
    cluster.start_daemon("slurmctld -D");
    let listed = |task: u32| {
        cluster.output(&format!(
            "sacct -XnP -j {array}_{task} -o Comment,DerivedExitCode,WCKey,AllocTRES | cut -d, -f1"
        ))
    };
    assert_eq!(listed(1), "a|b|2:0|key|billing=7");
    assert_eq!(listed(2), "old|0:0||billing=1");
}

#[test]
fn a_bad_line_is_named_and_nothing_of_its_file_is_loaded() {
    let cluster = Cluster::start();
    let cases = [
        ("Account - 'b':MaxJobs=many", "not a whole number"),
        ("Account - 'b':GrpTRES=gres/fpga=1", "AccountingStorageTRES"),
        ("Account - 'b':MaxJbos=1", "did you mean MaxJobs"),
        ("Parent - 'nowhere'", "must be added before"),
        ("Account - 'b", "not closed"),
    ];
    for (line, cause) in cases {
        cluster.write(
            "bad.cfg",
            &format!("Cluster - 'test'\nAccount - 'a'\n{line}\n"),
        );
        let ran = cluster.run("sacctmgr -i load bad.cfg");
        assert!(
            ran.status == 1 && ran.stderr.contains("bad.cfg:3: ") && ran.stderr.contains(cause),
            "{ran:?}"
        );
    }
    assert_eq!(
        cluster.output("sacctmgr -nP show account format=Account"),
        "root"
    );
}

#[test]
fn private_jobs_are_seen_only_by_their_owners_and_coordinators() {
    let cluster = Cluster::with_settings("PrivateData=jobs,users");
    if cluster.output("id -u") != "0" {
        return eprintln!("skipped: acting as another user needs root");
    }
    cluster.output("chmod a+rx .. . && mkdir -m 755 bin && cp $(command -v slalom) bin/");
    let as_nobody = |line: &str| {
        cluster.run(&format!(
            "setpriv --reuid=nobody --regid=nogroup --clear-groups bin/slalom {line}"
        ))
    };
    cluster.output("sacctmgr -i add account lab; sacctmgr -i add user root,nobody account=lab");
    let job = cluster.submit("--hold -A lab --wrap true");
    assert_eq!(
        as_nobody("sacctmgr -nP show user format=User").stdout,
        "nobody\n"
    );
    for line in ["squeue -h", "sacct -an", "sprio -h"] {
        assert_eq!(as_nobody(line).stdout, "", "{line}");
    }
    assert!(
        as_nobody(&format!("scontrol show job {job}"))
            .stderr
            .contains("Invalid job id specified")
    );
    cluster.output("sacctmgr -i add coordinator account=lab names=nobody");
    assert_eq!(as_nobody("squeue -h -o %i").stdout.trim(), job);
}

#[test]
fn a_change_is_made_only_on_a_yes() {
    let cluster = Cluster::start();
    cluster
        .output("echo n | sacctmgr add account no; sacctmgr add account unanswered; echo y | sacctmgr add account yes");
    cluster.output("printf 'add account typed\\ny\\nquit\\n' | sacctmgr");
    assert_eq!(cluster.run("sacctmgr -ir add account readonly").status, 1);
    assert_eq!(
        cluster.output("sacctmgr -nP show account format=Account"),
        "root\ntyped\nyes"
    );
}

#[test]
fn a_waiting_job_is_explained_and_what_ran_is_reported() {
    let cluster = Cluster::with_settings(SETTINGS);
    cluster.output(
        "sacctmgr -i add account lab GrpTRES=cpu=4; sacctmgr -i add user $(id -un) account=lab",
    );
    let first = cluster.submit("-A lab -c 4 --wrap 'sleep 600'");
    let second = cluster.submit("-A lab --wrap true");
    assert_eq!(cluster.field(&second, "Reason"), "AssocGrpCpuLimit");
    let why = cluster.output(&format!("slalom why {second}"));
    assert!(
        why.contains("GrpTRES of account lab") && why.contains("4 CPUs in use"),
        "{why}"
    );
    assert!(
        cluster
            .output("scontrol show assoc_mgr accounts=lab flags=assoc")
            .contains("GrpTRES=cpu=4(4),")
    );
    assert_eq!(
        cluster.output("sprio -h -o '%i %o'"),
        format!("{second} lab")
    );
    assert_eq!(cluster.run("sacctmgr -i delete account lab").status, 1);
    cluster.await_success("test $(sshare -nP -U -A lab -o RawUsage) -ge 4");
    cluster.output(&format!("scancel {first}"));
    cluster.await_state(&second, "COMPLETED");

    let seconds: u64 = cluster
        .output(&format!("sacct -nPX -j {first},{second} -o CPUTimeRaw"))
        .lines()
        .map(|number| number.parse::<u64>().unwrap())
        .sum();
    let report = |words: &str| {
        cluster.output(&format!(
            "sreport -nP -t seconds {words} start=now-2hours end=now"
        ))
    };
    assert_eq!(
        report("cluster AccountUtilizationByUser format=Account,Used"),
        format!("root|{seconds}\nlab|{seconds}\nlab|{seconds}")
    );
    assert_eq!(
        report("user top format=Account,Used"),
        format!("lab|{seconds}")
    );
    assert_eq!(
        report("cluster utilization format=Allocated"),
        seconds.to_string()
    );
    assert_eq!(
        report("job sizes flatview printjobcount grouping=2"),
        "test|lab|1|1|2|100.00%"
    );
}

#[test]
fn moving_or_removing_accounts_changes_no_past_report() {
    let mut cluster = Cluster::start();
    cluster.output(
        "set -e; sacctmgr -i add account science,arts; sacctmgr -i add account physics parent=science
         sacctmgr -i add account optics,lasers parent=physics; sacctmgr -i add user $(id -un) account=arts
         sacctmgr -i add user $(id -un) account=optics,lasers
         sbatch -W -A optics --wrap 'sleep 1' & sbatch -W -A lasers --wrap 'sleep 1'; wait",
    );
    let report = |cluster: &Cluster, words: &str| {
        cluster.output(&format!(
            "sreport -nP -t seconds {words} start=now-2hours end=now+1hour"
        ))
    };
    let reports = |cluster: &Cluster| {
        [
            "cluster AccountUtilizationByUser Tree",
            "user top accounts=optics,lasers",
            "job sizes accounts=science printjobcount",
        ]
        .map(|words| report(cluster, words))
    };
    let before = reports(&cluster);
    assert!(
        before[0].contains("| science|") && before[2].contains("science|2|"),
        "{before:?}"
    );
    for change in [
        "delete user $(id -un) account=optics",
        "delete account optics",
        "modify account physics set parent=arts",
        "add account optics parent=arts",
        "delete account science",
    ] {
        cluster.output(&format!("sacctmgr -i {change}"));
        assert_eq!(reports(&cluster), before, "{change}");
    }
    cluster.kill_daemon(0);
    cluster.start_daemon("slurmctld -D");
    assert_eq!(reports(&cluster), before);

    cluster.output("sbatch -W -A lasers --wrap 'sleep 1'");
    assert_eq!(
        report(&cluster, "job sizes printjobcount grouping=9 accounts=arts"),
        "test|arts|1|0|1|100.00%"
    );
}
