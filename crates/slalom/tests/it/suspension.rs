//! The time-outs of srun and of the supervisors, while their job is suspended.

use crate::harness::Cluster;

const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.02; done";

/// Keeps job 1 suspended until sacct says that its step has been so for over `seconds`.
fn suspend_for_over(cluster: &Cluster, seconds: u32) {
    cluster.output("scontrol suspend 1");
    cluster.await_success(&format!(
        "[[ $(sacct -nP -j 1.0 -o Suspended | tail -1) > 00:00:{seconds:02} ]]"
    ));
    cluster.output("scontrol resume 1");
}

#[test]
fn suspension_uses_up_neither_sruns_wait_nor_a_task_prologs_time() {
    // The first task ends at once, and the second stays in its prolog.
    let prolog = format!("#!/bin/sh\n[ $SLURM_PROCID = 0 ] && exit\ntouch waiting\n{UNTIL_GO}\n");
    let step = "srun -n2 --wait=6 --task-prolog=./prolog touch ran";
    // In a batch job srun is stopped too.
    let lines = [
        format!("sbatch --wait -n2 --wrap '{step}'"),
        step.to_owned(),
    ];
    std::thread::scope(|scope| {
        for line in &lines {
            scope.spawn(|| {
                let cluster = Cluster::with_settings("PrologEpilogTimeout=6");
                cluster.write("prolog", &prolog);
                let mut command = cluster.command(line).spawn().unwrap();
                cluster.await_success("test -e waiting -a -e ran");
                suspend_for_over(&cluster, 7);
                cluster.output("touch go");
                assert!(command.wait().unwrap().success(), "{}", line.as_str());
            });
        }
    });
}
