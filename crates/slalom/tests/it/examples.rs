//! The scripts in examples/ do what their comments say.

use crate::harness::Cluster;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");

fn with_examples() -> Cluster {
    let cluster = Cluster::start();
    cluster.output(&format!("cp '{EXAMPLES}'/*.sh ."));
    cluster
}

#[test]
fn no_example_draws_a_warning() {
    let ran = Cluster::without_daemons().run(&format!(
        "for job in '{EXAMPLES}'/*.sh; do slalom check \"$job\"; done"
    ));
    assert_eq!((ran.status, ran.stderr.as_str()), (0, ""));
}

#[test]
fn hello_says_where_it_ran() {
    let cluster = with_examples();
    cluster.output("sbatch --wait hello.sh");
    assert_eq!(
        cluster.read("hello-1.out"),
        "Hello from job 1 on n1, with 1 CPU and 100 MB of memory."
    );
}

#[test]
fn the_sweep_gives_a_result_for_each_limit() {
    let cluster = with_examples();
    cluster.output("sbatch --wait sweep.sh");
    assert_eq!(
        cluster.output("cat sweep-1/*.out | cut -d' ' -f1 | xargs"),
        "4 25 168 1229 9592"
    );
}

#[test]
fn the_gpu_job_sees_one_gpu() {
    let cluster = with_examples();
    cluster.output("sbatch --wait gpu.sh");
    assert_eq!(
        cluster.output("head -1 gpu-1.out"),
        "Job 1 has GPU 0 of n2."
    );
}

#[test]
fn the_pipeline_adds_up_its_parts() {
    let cluster = with_examples();
    cluster.output("./pipeline.sh");
    assert_eq!(cluster.read("pipeline/total"), "500500");
}

#[test]
fn the_checkpointed_job_goes_on_where_it_was_warned() {
    let cluster = with_examples();
    let job = cluster.submit("checkpoint.sh 20");
    cluster.await_success("grep -q 'step 1 ' checkpoint-1.out");
    cluster.output(&format!("scancel --batch --signal=USR1 {job}"));
    cluster.await_state(&job, "COMPLETED");
    assert_eq!(cluster.field(&job, "Restarts"), "1");
    assert_eq!(
        cluster.output("grep -oP '^step \\K\\d+' checkpoint-1.out"),
        cluster.output("seq 20")
    );
}
