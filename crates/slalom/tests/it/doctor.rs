//! `slalom doctor`, and what `slalom init` can show without root. tests/kit/guide.py has the rest,
//! on separate hosts.

use crate::harness::Cluster;

/// Sets the clock of one program ahead by `AHEAD` seconds.
const FAST_CLOCK: &str = "
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec *time) {
    int status = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME) time->tv_sec += atol(getenv(\"AHEAD\"));
    return status;
}";

/// Its status, and that it has a line with that grade and text.
#[track_caller]
fn expect(cluster: &Cluster, line: &str, status: i32, grade: &str, text: &str) {
    let ran = cluster.run(line);
    let is_said = ran
        .stdout
        .lines()
        .any(|line| line.starts_with(grade) && line.contains(text));
    assert!(
        ran.status == status && is_said,
        "{line}: {}{}",
        ran.stdout,
        ran.stderr
    );
}

#[test]
fn a_personal_cluster_is_examined_without_being_started() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    expect(
        &cluster,
        "slalom doctor",
        0,
        "ok",
        "starts with your next command",
    );
    assert_eq!(cluster.output("ls ~"), "");
    expect(&cluster, "sinfo; slalom doctor", 0, "ok", "takes jobs");
}

#[test]
fn each_fault_of_a_cluster_is_named() {
    let mut cluster = Cluster::start();
    expect(&cluster, "slalom doctor", 0, "ok", "is this cluster's");

    cluster.write("clock.c", FAST_CLOCK);
    cluster.output("cc -shared -fPIC -o clock.so clock.c");
    expect(
        &cluster,
        "AHEAD=600 LD_PRELOAD=./clock.so slalom doctor",
        1,
        "FAULT",
        "s ahead of the controller's",
    );
    expect(
        &cluster,
        "AHEAD=-20 LD_PRELOAD=./clock.so slalom doctor",
        0,
        "warning",
        "s behind the controller's",
    );

    let other = Cluster::start();
    let foreign = format!(
        "install -m 600 {} ..",
        other.path("../state/slalom.join").display()
    );
    expect(
        &cluster,
        &format!("{foreign}; slalom doctor"),
        1,
        "FAULT",
        "is not that of the controller",
    );
    expect(
        &cluster,
        "echo nonsense > ../slalom.join; slalom doctor",
        1,
        "FAULT",
        "not a whole join file",
    );
    expect(
        &cluster,
        "chmod 644 ../slalom.join; slalom doctor; rm ../slalom.join",
        0,
        "FAULT",
        "other users can get at",
    );

    let with = |file: &str, text: &str| {
        format!("echo '{text}' > ../{file}; slalom doctor -N n2; s=$?; rm ../{file}; exit $s")
    };
    expect(
        &cluster,
        &with("slalom.conf", "PmixLibrary=/absent.so"),
        1,
        "FAULT",
        "PmixLibrary does not load",
    );
    expect(
        &cluster,
        &with("gres.conf", "Name=gpu File=/dev/absent[0-1]"),
        1,
        "FAULT",
        "/dev/absent0, which is not there",
    );
    cluster.output("echo TaskPlugin=task/cgroup >> $SLURM_CONF");
    let no_cgroups = with(
        "cgroup.conf",
        "ConstrainRAMSpace=yes\nCgroupMountpoint=/absent",
    );
    expect(
        &cluster,
        &no_cgroups,
        1,
        "FAULT",
        "/absent has no memory controller",
    );

    cluster.write("../bin/systemctl", "#!/bin/sh\necho running\n");
    for (removes_ipc, grade, text) in [
        ("yes", "warning", "RemoveIPC=yes"),
        ("no", "ok", "shared memory alone"),
    ] {
        cluster.write(
            "../bin/loginctl",
            &format!("#!/bin/sh\necho {removes_ipc}\n"),
        );
        expect(
            &cluster,
            "slalom doctor -N n1 | grep logouts",
            0,
            grade,
            text,
        );
    }

    cluster.kill_daemon(1);
    cluster.await_success("slalom doctor -N n1 | grep -q 'FAULT.*agent of n1 is not connected'");
    cluster.kill_daemon(0);
    expect(
        &cluster,
        "slalom doctor",
        1,
        "FAULT",
        "nothing listens at 127.0.0.1",
    );
    cluster.abandon();
}

#[test]
fn what_init_prints_passes_check() {
    let cluster = Cluster::without_daemons();
    for options in ["", "--no-cgroups --name=lab"] {
        let split = r#"awk '/^# ==> / { file = $3; sub(".*/", "", file) } { print > file }'"#;
        cluster.output(&format!(
            "rm -f *.conf; slalom init --print --address=127.0.0.1 {options} | {split}"
        ));
        let checked = cluster.output("slalom check --quiet slurm.conf");
        assert!(
            checked
                .trim_start()
                .starts_with("Slalom can run this cluster"),
            "{checked}"
        );
    }
    assert_eq!(
        cluster
            .run("slalom init --print --name=$'a\\nProlog=/b'")
            .status,
        1
    );
}

#[test]
fn a_new_user_gets_an_account_with_their_first_job() {
    let cluster = Cluster::with_settings("AccountingStorageEnforce=limits");
    let Some(nobody) = crate::harness::as_nobody(&cluster) else {
        return;
    };
    let submit = format!("{nobody} sbatch --parsable -H --wrap true");
    assert!(cluster.run(&submit).stderr.contains("is in no account"));
    cluster.output("echo NewUserAccount=Guests > ../slalom.conf; scontrol reconfigure");
    assert_eq!(cluster.field(&cluster.output(&submit), "Account"), "guests");
    assert_eq!(
        cluster.output("sacctmgr -nP show assoc Account=guests format=User | xargs"),
        "nobody"
    );
}

#[test]
fn a_new_users_first_job_can_be_tried_out() {
    let cluster = Cluster::with_settings("AccountingStorageEnforce=limits");
    let Some(nobody) = crate::harness::as_nobody(&cluster) else {
        return;
    };
    cluster.output("echo NewUserAccount=Guests > ../slalom.conf; scontrol reconfigure");
    let tried = cluster.run(&format!("{nobody} sbatch --test-only --wrap true"));
    assert!(tried.stderr.contains("to start at"), "{}", tried.stderr);
}
