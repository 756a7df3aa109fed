//! Records of made-up jobs, nodes and partitions.

use slalom_model::{JobState, Megabytes, MemoryRequest, Oversubscribe, PendingReason};
use slalom_render::job::JobView;
use slalom_render::samples;

use super::*;

#[test]
fn kinds_may_be_shortened_as_in_slurm() {
    let kind = |typed| find(typed).and_then(|kind| kind.names.split(' ').next());
    assert_eq!(
        ["j", "JobId", "NODE", "part"].map(kind),
        ["jobs", "jobs", "nodes", "partitions"].map(Some)
    );
    assert_eq!(
        ["hostname", "hostl", "hostlists"].map(kind),
        ["hostnames", "hostlist", "hostlistsorted"].map(Some)
    );
    assert_eq!(["", "s", "p", "host", "jobsx"].map(kind), [None; 5]);
}

#[test]
fn nothing_in_a_job_can_forge_a_line_or_split_the_reason() {
    let mut job = samples::pending(7, "a\n   JobState=COMPLETED\x1b[2J");
    job.state = JobState::Pending {
        reason: PendingReason::NodesUnavailable("n2".into()),
        expected_start: None,
    };
    let text = job::describe(JobView::new(&job, &samples::context()), true).text(true);
    assert!(!text.trim_end().contains(char::is_control), "{text}");
    assert!(
        text.contains(" Reason=ReqNodeNotAvail,_UnavailableNodes:n2 "),
        "{text}"
    );
}

#[test]
fn details_put_alike_nodes_on_one_line() {
    let job = samples::running(samples::pending(7, "wide"), &["n1", "n2"]);
    let text = job::describe(JobView::new(&job, &samples::context()), true).text(false);
    assert!(
        text.contains("\n   JOB_GRES=(null)\n     Nodes=n[1-2] CPU_IDs=0 Mem=100 GRES=\n"),
        "{text}"
    );
    assert!(
        text.contains("StartTime=2099-03-04T05:04:37 EndTime=2099-03-04T05:14:37"),
        "{text}"
    );
}

#[test]
fn a_partition_shows_the_limits_that_it_has() {
    let mut cluster = samples::cluster();
    let gpu = cluster.partitions[1].edit();
    gpu.deny_accounts = vec!["guests".into()];
    gpu.default_memory = Some(MemoryRequest::PerCpu(Megabytes(10)));
    gpu.oversubscribe = Oversubscribe::Force(3);
    let text = partition::describe(&slalom_render::partition::all(&cluster)[1]).text(true);
    for part in [
        " DenyAccounts=guests AllowQos=ALL ",
        " Nodes=n[3-4] ",
        "=FORCE:3 ",
        " DefMemPerCPU=10 MaxMemPerNode=",
    ] {
        assert!(text.contains(part), "{part} in {text}");
    }
}

#[test]
fn json_has_the_recorded_shapes() {
    let cluster = samples::cluster();
    let ours = slalom_render::node::all(&cluster)[2].json();
    let slurms = &slalom_test_data::recorded_json("node")["nodes"][0];
    slalom_test_data::assert_same_shape(&ours, slurms, "node");
    for key in [
        "state",
        "partitions",
        "gres",
        "gres_used",
        "tres",
        "tres_used",
    ] {
        assert_eq!(ours[key], slurms[key]);
    }
    let slurms = &slalom_test_data::recorded_json("partition")["partitions"][0];
    let ours = slalom_render::partition::all(&cluster)[0].json();
    slalom_test_data::assert_same_shape(&ours, slurms, "partition");
    assert_eq!(
        [&ours["tres"], &ours["defaults"]],
        [&slurms["tres"], &slurms["defaults"]]
    );
}
