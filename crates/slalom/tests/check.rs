//! `slalom check`, as a process.

use std::process::Command;

/// The exit status, standard output and standard error for a file of this name and text.
fn check(name: &str, text: &str, options: &[&str]) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), text).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_slalom"));
    let output = command
        .arg("check")
        .args(options)
        .arg(name)
        .env_clear()
        .current_dir(&folder)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code().unwrap(),
        text(output.stdout),
        text(output.stderr),
    )
}

const USABLE: &str = "ClusterName=a\nSlurmctldHost=head\nSelectTypeParameters=CR_CPU,CR_LLN\nResvProlog=/opt/begin\n\
                      NodeName=n[1-4] CPUs=8 Gres=gpu:2\nPartitionName=work Nodes=ALL\n";

#[test]
fn a_usable_configuration_is_listed_by_line_and_ends_with_its_totals() {
    let expected = "\
slurm.conf:1  honoured     ClusterName
slurm.conf:2  honoured     SlurmctldHost
slurm.conf:3  honoured     SelectTypeParameters=CR_CPU,CR_LLN
slurm.conf:4  unsupported  ResvProlog: nothing is run as a reservation begins or ends
slurm.conf:5  honoured     NodeName, CPUs, Gres
slurm.conf:6  honoured     PartitionName, Nodes

Slalom can run this cluster: 9 honoured, 1 unsupported.
nodes=4 cpus=32 gpus=8 partitions=work
";
    assert_eq!(
        check("slurm.conf", USABLE, &[]),
        (0, expected.to_owned(), String::new())
    );
}

#[test]
fn a_wrong_line_fails_the_check_and_cannot_move_the_cursor() {
    let (status, listing, errors) = check(
        "slurm.conf",
        &format!("{USABLE}KilWait=3\nMailProg=\x1b[2J"),
        &["--quiet"],
    );
    assert_eq!((status, listing.lines().count()), (1, 3), "{listing}");
    assert!(
        errors.starts_with("slalom: hint: slurm.conf line 7: ")
            && errors.contains("did you mean KillWait?")
    );
    assert!(!(listing + &errors).contains('\x1b'));
}

#[test]
fn a_job_script_is_judged_as_sbatch_would() {
    assert_eq!(
        check("job.sh", "#!/bin/sh\n#SBATCH --time=5\ntrue\n", &[]).0,
        0
    );
    for (script, cause) in [
        ("#!/bin/sh\n#SBATCH --time=soon\ntrue\n", "--time"),
        ("#SBATCH --time=5\ntrue\n", "#!"),
    ] {
        let (status, _, errors) = check("job.sh", script, &[]);
        assert!(status != 0 && errors.contains(cause), "{errors}");
    }
}
