//! sbcast and `srun --bcast`: whose the copies are, where they go, and which libraries go with
//! them.

use crate::harness::{Cluster, as_nobody};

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
        ran.status == 13
            && ran
                .stderr
                .contains("REQUEST_FILE_BCAST(n1): Permission denied"),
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
        17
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
fn no_library_goes_into_a_folder_that_another_user_has_made() {
    let cluster = Cluster::start();
    let Some(nobody) = as_nobody(&cluster) else {
        return;
    };
    cluster.output(&format!(
        "mkdir -m 777 copy_libs; {nobody} salloc -Q --no-shell"
    ));
    let ran = cluster.run("sbcast -j 1 --send-libs --exclude=NONE /bin/sh copy");
    assert!(ran.stderr.contains("Permission denied"), "{ran:?}");
    assert_eq!(cluster.output("ls -A copy_libs"), "");
}
