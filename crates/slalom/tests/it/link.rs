//! `slalom link`, beside a stand-in for a real Slurm.

use std::os::unix::fs::symlink;

use crate::harness::Cluster;

/// Has the program alone in `own`, and another sbatch in `real`.
fn machine() -> Cluster {
    let cluster = Cluster::without_daemons();
    cluster.output("mkdir own real && { ln -L ../bin/slalom own/ || cp -L ../bin/slalom own/; }");
    cluster.write("real/sbatch", "#!/bin/sh\necho real\n");
    cluster
}

#[test]
fn with_no_folder_the_links_go_beside_the_program_if_that_is_on_path() {
    let cluster = machine();
    assert_eq!(cluster.run("PATH=$PWD/own slalom link").stderr, "");
    assert!(
        cluster
            .output("own/sbatch --help")
            .starts_with("Usage: sbatch")
    );

    let elsewhere = cluster.run("PATH=/nowhere own/slalom link");
    assert!(
        elsewhere.stderr.contains(".local/bin is not on your PATH"),
        "{elsewhere:?}"
    );
    assert!(
        cluster
            .output("~/.local/bin/squeue --help")
            .starts_with("Usage: squeue")
    );
}

#[test]
fn another_slurms_files_are_replaced_only_by_force() {
    let cluster = machine();
    let refused = cluster.run("own/slalom link real");
    assert!(
        refused.status == 1 && refused.stderr.contains("real/sbatch is another program"),
        "{refused:?}"
    );
    assert_eq!(cluster.output("ls real; real/sbatch"), "sbatch\nreal");

    cluster.output("mkdir -p share/man/man1 far && echo real > page");
    symlink(cluster.path("page"), cluster.path("share/man/man1/srun.1")).unwrap();
    symlink("/unmounted/srun", cluster.path("far/srun")).unwrap();
    assert_eq!(cluster.run("own/slalom link far").status, 1);
    assert_eq!(cluster.run("own/slalom link --manuals own").status, 1);
    assert_eq!(cluster.output("ls own far/"), "far/:\nsrun\n\nown:\nslalom");

    cluster.output("own/slalom link --force --manuals real");
    assert!(
        cluster
            .output("real/sbatch --help")
            .starts_with("Usage: sbatch")
    );
    assert!(cluster.read("share/man/man1/srun.1").contains(".TH SRUN"));
    assert_eq!(cluster.read("page"), "real");
}

#[test]
fn it_says_which_slurm_will_run() {
    let cluster = machine();
    let hiding = cluster.run("PATH=$PWD/own:$PWD/real slalom link");
    assert!(
        hiding.status == 0 && hiding.stderr.contains("hide another Slurm's commands"),
        "{hiding:?}"
    );
    let hidden = cluster.run("PATH=$PWD/real:$PWD/own slalom link");
    assert!(
        hidden.status == 0
            && hidden
                .stderr
                .contains("real/sbatch comes earlier on your PATH"),
        "{hidden:?}"
    );
}

#[test]
fn removal_takes_only_what_linking_made() {
    let cluster = machine();
    cluster.output("own/slalom link --manuals own && own/slalom link --manuals own");
    cluster.output("rm own/sbatch && cp real/sbatch own/ && echo real > share/man/man1/srun.1");
    cluster.output("own/slalom link --remove own");
    assert_eq!(
        cluster.output("find own share ! -type d | sort"),
        "own/sbatch\nown/slalom\nshare/man/man1/srun.1"
    );
}
