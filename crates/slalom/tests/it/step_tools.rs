//! What reaches into a job from outside: sattach, sbcast, srun without an allocation, and debuggers.

use crate::harness::{Cluster, as_nobody};

#[test]
fn sattach_comes_and_goes_and_carries_input_and_the_exit_status() {
    let mut cluster = Cluster::start();
    cluster.write(
        "task",
        "#!/bin/sh\necho up\nwhile read word; do [ $word = end ] && exit 3; echo got $word; done\n",
    );
    let line = "mkfifo held; exec srun -Q -N2 -l ./task <> held > out 2> /dev/null";
    let mut srun = cluster.command(line).spawn().unwrap();
    cluster.await_output("grep -c up out", "2");

    let mut first = cluster
        .command("exec sattach -l --input-filter=1 1.0 <<< one > first")
        .spawn()
        .unwrap();
    cluster.await_output("sort first", "0: up\n1: got one\n1: up");
    cluster.output(&format!("kill -INT {}", first.id()));
    assert_eq!(first.wait().unwrap().code(), Some(130));

    cluster.kill_daemon(1);
    cluster.start_daemon("slurmd -D -N n1");
    cluster.await_success("sstat -j 1.0 -nP -o NTasks | grep -x 2");
    let second = cluster.run("printf 'two\\nend\\n' | sattach --output-filter=0 1.0");
    assert_eq!(
        (second.status, &*second.stdout),
        (3, "up\ngot two\n"),
        "{second:?}"
    );
    assert_eq!(srun.wait().unwrap().code(), Some(3));
    assert_eq!(cluster.output("grep -c got out"), "3");
}

#[test]
fn a_step_does_not_wait_for_an_sattach_that_is_stuck() {
    let cluster = Cluster::start();
    let task = "echo up; until [ -e go ]; do sleep 0.02; done; head -c 60M /dev/zero";
    let job = cluster.submit(&format!("--wrap \"srun sh -c '{task}' | wc -c > count\""));
    cluster.await_success(&format!("sattach --layout {job}.0"));
    cluster.await_success(&format!("sstat -j {job}.0 -nP -o NTasks | grep -x 1"));
    let mut sattach = cluster
        .command(&format!("exec sattach {job}.0 > seen"))
        .spawn()
        .unwrap();
    cluster.await_output("cat seen", "up");
    cluster.output(&format!("kill -STOP {}; touch go", sattach.id()));
    cluster.await_state(&job, "COMPLETED");
    sattach.kill().and_then(|()| sattach.wait()).unwrap();
    assert_eq!(cluster.read("count"), ((60 << 20) + 3).to_string());
}

#[test]
fn another_user_can_neither_attach_nor_broadcast_nor_run_unallocated() {
    let cluster = Cluster::start();
    let Some(nobody) = as_nobody(&cluster) else {
        return;
    };
    let job = cluster.submit("-o out --wrap \"srun sh -c 'echo secret; sleep 600'\"");
    cluster.await_output("cat out", "secret");
    for line in [
        format!("sattach {job}.0"),
        format!("sbcast -j {job} /bin/sh made"),
        "srun -Z -w n1 touch made".into(),
    ] {
        let ran = cluster.run(&format!("{nobody} {line}"));
        assert!(
            ran.status != 0 && ran.stdout.is_empty() && ran.stderr.contains("denied"),
            "{line}: {ran:?}"
        );
    }
    assert!(!cluster.path("made").exists());
}

#[test]
fn a_copy_is_written_as_the_jobs_owner() {
    let cluster = Cluster::start();
    let Some(nobody) = as_nobody(&cluster) else {
        return;
    };
    cluster.output(&format!(
        "mkdir -m 755 roots; {nobody} salloc -Q --no-shell"
    ));
    assert_eq!(
        cluster.output("sbcast -j 1 /bin/sh copy && stat -c %u copy"),
        "65534"
    );
    let ran = cluster.run("sbcast -j 1 /bin/sh roots/copy");
    assert!(
        ran.status == 1 && ran.stderr.contains("Permission denied"),
        "{ran:?}"
    );
    assert_eq!(cluster.output("ls -A roots"), "");
}

#[test]
fn a_broadcast_is_no_step_and_needs_no_free_cpu() {
    let cluster = Cluster::with_settings("TaskProlog={root}/work/prolog");
    cluster.write(
        "prolog",
        &format!("#!/bin/sh\necho >> {}\n", cluster.path("prologs").display()),
    );
    let job = cluster.submit("-N2 --wrap 'srun sleep 600'");
    cluster.await_output("wc -l < prologs", "3");
    cluster.output(&format!(
        "head -c 20M /dev/urandom > 100%j; sbcast -f -j {job} 100%j copy; cmp 100%j copy"
    ));
    assert_eq!(
        cluster.run(&format!("sbcast -j {job} prolog copy")).status,
        1
    );
    assert_eq!(
        cluster.output("wc -l < prologs; ls -A | grep -c sbcast; true"),
        "3\n0"
    );
    assert_eq!(
        cluster.output(&format!(
            "srun --jobid={job} --overlap -N1 printenv SLURM_STEP_ID"
        )),
        "1"
    );
    assert_eq!(
        cluster.output("sacct -nP -o JobID | xargs"),
        "1 1.batch 1.0 1.1"
    );
}

#[test]
fn srun_runs_the_copy_that_it_has_broadcast() {
    let cluster = Cluster::start();
    cluster.write("program", "#!/bin/sh\necho ${0##*/} $1\n");
    assert_eq!(
        cluster.output("srun -Q -N2 --bcast=mine ./program word"),
        "mine word\nmine word"
    );
    assert_eq!(
        cluster.output("srun -Q -N2 --bcast ./program | sort"),
        "slurm_bcast_2.0_n1\nslurm_bcast_2.0_n2"
    );
    let ran = cluster.run("srun -Q --bcast=absent/ ./program");
    assert!(
        ran.status != 0 && ran.stdout.is_empty() && ran.stderr.contains("n1: cannot write"),
        "{ran:?}"
    );
    cluster.await_output("squeue -h", "");
}

#[test]
fn an_unallocated_run_reaches_nodes_that_are_out_of_service_and_skips_the_sites_hooks() {
    let cluster = Cluster::with_settings("Prolog=/bin/false\nEpilog=/bin/false");
    cluster.output(
        "scontrol update node=n1 state=down reason=a; scontrol update node=n2 state=drain reason=b",
    );
    assert_eq!(
        cluster.output("srun -Z -w n[1-2] -n3 printenv SLURMD_NODENAME | sort | xargs"),
        "n1 n1 n2"
    );
    cluster.await_output("sinfo -hN -o '%T %E'", "down a\ndrained b");
    for line in ["srun -Z true", "srun -Z -w n9 true"] {
        assert_eq!(cluster.run(line).status, 1, "{line}");
    }
}

#[test]
fn gdb_finds_the_tasks_stopped_before_they_start() {
    let cluster = Cluster::start();
    if !cluster
        .run("gdb -nx -batch -ex run /bin/true")
        .stdout
        .contains("exited normally")
    {
        return eprintln!("skipped: gdb is missing, or may not trace");
    }
    let entry = |rank: usize| {
        let at = format!("*(char**)&MPIR_proctable + {rank} * 3 * sizeof(char*)");
        let pid = format!("*(int*)((char**)({at}) + 2)");
        format!(
            "printf \"task %s %s %d\\n\", ((char**)({at}))[0], ((char**)({at}))[1], {pid}\n\
             eval \"shell timeout 30 sh -c 'until grep -q ^State:.T /proc/%d/status; do :; done' && echo stopped\", {pid}\n"
        )
    };
    let script = format!(
        "set language c\nstarti\nset *(int*)&MPIR_being_debugged = 1\nbreak MPIR_Breakpoint\ncontinue\n\
         printf \"table %d %d\\n\", *(int*)&MPIR_debug_state, *(int*)&MPIR_proctable_size\n\
         {}{}shell ls pid.* || echo none ran\ncontinue\n",
        entry(0),
        entry(1)
    );
    cluster.write("script", &script);
    let said =
        cluster.output("gdb -nx -batch -x script --args ../bin/slalom srun -N2 sh -c 'echo $$ > pid.$SLURM_PROCID'");
    let (first, second) = (cluster.read("pid.0"), cluster.read("pid.1"));
    let expected =
        format!("table 1 2\ntask n1 sh {first}\nstopped\ntask n2 sh {second}\nstopped\nnone ran\n");
    assert!(
        said.contains(&expected) && said.contains("exited normally"),
        "{said}"
    );
}

#[test]
fn a_programs_own_libraries_go_along_with_it() {
    let cluster = Cluster::start();
    cluster.write("own.c", "int own(void) { return 7; }");
    cluster.write("main.c", "int own(void); int main(void) { return own(); }");
    cluster.output("mkdir lib; cc -shared -fPIC -o lib/libown.so own.c && cc main.c -Llib -lown");
    let sent = |options: &str| {
        let sbcast = format!("LD_LIBRARY_PATH=$PWD/lib salloc -Q sbcast {options} a.out copy");
        cluster.output(&format!("rm -rf copy*; {sbcast} && echo copy*/*"))
    };
    assert_eq!(sent("--send-libs"), "copy_libs/libown.so");
    assert_eq!(
        [
            sent(""),
            sent("--send-libs --exclude=/lib,/lib64,/usr,$PWD")
        ],
        ["copy*/*"; 2]
    );
    // The tasks do not inherit the path that srun finds the library on.
    let srun = "LD_LIBRARY_PATH=$PWD/lib srun -N2 --export=NONE --bcast";
    let status = |options: &str| cluster.run(&format!("{srun} {options} ./a.out")).status;
    assert_eq!([status("--send-libs"), status("")], [7, 127]);
}

#[test]
fn the_site_says_where_copies_go_and_which_libraries_with_them() {
    let folder = tempfile::tempdir().unwrap();
    let settings = format!(
        "BcastParameters=DestDir={},send_libs\nBcastExclude=NONE",
        folder.path().display()
    );
    Cluster::with_settings(&settings).output("salloc -Q sbcast /bin/sh copy");
    assert!(
        folder.path().join("copy").is_file() && folder.path().join("copy_libs/libc.so.6").is_file()
    );
}

#[test]
fn sattach_names_the_tasks_that_fail() {
    let cluster = Cluster::start();
    cluster.submit(
        "--wrap \"srun sh -c 'echo up; until grep -qs up seen; do sleep 0.02; done; exit 4'\"",
    );
    cluster.await_success("squeue -hs -o %i | grep -qx 1.0 && grep -q up slurm-1.out");
    assert_eq!(
        cluster.run("sattach 1.0 > seen").stderr.trim_end(),
        "sattach: error: n1: task 0: Exited with exit code 4"
    );
}
