//! strigger and scrontab, with real programs.

use crate::harness::{Cluster, as_nobody};

/// Writes a program that logs its user, its arguments and its variables' names in the file `seen`.
fn write_recorder(cluster: &Cluster) {
    let names = "$(tr '\\0' '\\n' < /proc/$$/environ | cut -d= -f1)";
    cluster.write(
        "recorder",
        &format!(
            "#!/bin/sh\necho $(id -u) \"$*\" {names} >> {}\n",
            cluster.path("seen").display()
        ),
    );
}

#[test]
fn triggers_and_crontabs_outlive_the_controller() {
    let mut cluster = Cluster::with_settings("ScronParameters=enable,explicit_scancel");
    write_recorder(&cluster);
    cluster.output("strigger --set --node=n2 --down --program=\"$PWD/recorder a;b\"");
    cluster.write(
        "table",
        "WHO = 'a b'\r\n#SCRON -J greet\r\n# a remark\r\n@yearly echo $WHO >> ran\r\n",
    );
    cluster.output("scrontab table");
    cluster.kill_daemon(0);
    cluster.start_daemon("slurmctld -D");
    cluster.await_output("sinfo -h -o %T", "idle");

    cluster.output("scontrol update NodeName=n[1-2] State=DOWN Reason=test; scontrol update NodeName=n1 State=RESUME");
    cluster.await_output("cut -d' ' -f2- seen", "a;b n2 SLURM_CONF");
    assert_eq!(
        cluster.output(
            "strigger --set --up -p /bin/true; strigger --get -N | xargs | cut -d' ' -f1-4"
        ),
        "2 node * up"
    );

    cluster.output("scontrol update JobId=1 StartTime=now");
    cluster.await_output("cat ~/ran", "a b");
    cluster.await_output(
        "squeue -h -O JobID,Name,Reason,RestartCnt,CronJob | xargs",
        "1 greet BeginTime 1 Yes",
    );
    assert_eq!(
        cluster.output("cd /; scrontab -l | scrontab -; squeue -h -o %i"),
        "1"
    );
    assert!(cluster.run("scancel 1").stderr.contains("without --cron"));
    assert_eq!(
        cluster.output("scancel --cron 1; scrontab -l"),
        "WHO = 'a b'\n#DISABLED: #SCRON -J greet\n# a remark\n#DISABLED: @yearly echo $WHO >> ran"
    );
}

#[test]
fn a_table_with_bad_lines_changes_nothing() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    cluster.output("EDITOR='sed -i \\$a@yearly\\ true' scrontab -e");
    cluster.write(
        "table",
        "61 * * * * true\n#SCRON --array=1-2\n@daily\n#SCRON --time=soon\n@daily true\n",
    );
    let ran = cluster.run("scrontab table");
    let lines = [
        "line 1: \"61\"",
        "line 2: --array",
        "line 3: no command",
        "line 4: --time",
    ];
    assert!(
        ran.status == 1 && lines.iter().all(|line| ran.stderr.contains(line)),
        "{ran:?}"
    );
    let ran = cluster.run("printf '@daily true\\n#SCRON -c 99999\\n@hourly true\\n' | scrontab");
    assert!(
        ran.status == 1 && ran.stderr.contains("line 3: "),
        "{ran:?}"
    );
    let ran = cluster.run("TMPDIR=$PWD EDITOR='sed -i 1ibad' scrontab -e");
    assert!(
        ran.status == 1 && cluster.output("head -n 1 scrontab-*") == "bad",
        "{ran:?}"
    );
    assert_eq!(
        cluster.output("scrontab -l | tail -n 1; squeue -h -t all -o %i"),
        "@yearly true\n1"
    );
    assert_eq!(cluster.output("scrontab -r; squeue -h; ! scrontab -l"), "");
}

#[test]
fn users_reach_only_their_own_triggers_and_tables() {
    let cluster = Cluster::with_settings("ScronParameters=enable");
    let Some(nobody) = as_nobody(&cluster) else {
        return;
    };
    write_recorder(&cluster);
    cluster.output("strigger --set --down -p /bin/true; echo '@yearly true' | scrontab");
    let set = "strigger --set --drained -p $PWD/recorder";
    for line in [
        set,
        "strigger --clear --id=1",
        "scrontab -u root -l",
        "scrontab -u root -r",
    ] {
        let ran = cluster.run(&format!("{nobody} {line}"));
        assert!(
            ran.status == 1 && ran.stderr.contains("permission denied"),
            "{line}: {ran:?}"
        );
    }
    cluster.output(
        "echo SlurmctldParameters=allow_user_triggers >> $SLURM_CONF; scontrol reconfigure",
    );
    cluster.output(&format!(
        "{nobody} {set}; scontrol update NodeName=n1 State=DRAIN Reason=test"
    ));
    cluster.await_output("cat seen", "65534 n1 SLURM_CONF");
    assert_eq!(
        cluster.output("echo '@yearly true' | scrontab -u 65534; squeue -h -o %U | sort | xargs"),
        "0 65534"
    );
    cluster.output("scrontab -u 65534 -r");
}
