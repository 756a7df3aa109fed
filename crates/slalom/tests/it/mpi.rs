//! Ranks that speak PMI-1 from bash, so that no MPI library is needed. tests/mpi has the real ones.

use crate::harness::{Cluster, as_nobody};

/// `rank SCRIPT` sends PMI's init, and then runs the script, in which `ask` sends a line and prints
/// the reply.
const RANK: &str = r#"#!/bin/bash
if [ "$PMI_PORT" ]; then
    exec {PMI_FD}<> /dev/tcp/${PMI_PORT/://}
    echo cmd=initack pmiid=$PMI_ID >&$PMI_FD
    for _ in 1 2 3 4; do read -r -u $PMI_FD || exit 8; done
fi
ask() { echo "cmd=$*" >&$PMI_FD; read -r -u $PMI_FD reply; echo "$reply"; }
ask init pmi_version=1 pmi_subversion=1 > /dev/null
eval "$1"
"#;

fn with_rank_script() -> Cluster {
    let cluster = Cluster::start();
    cluster.write("rank", RANK);
    cluster
}

#[test]
fn ranks_on_two_nodes_read_each_others_values_after_a_barrier() {
    let script = "{ ask put key=$PMI_RANK value=$SLURMD_NODENAME; ask barrier_in; } > /dev/null; \
                  ask get key=$(((PMI_RANK + 1) % PMI_SIZE))";
    let printed = with_rank_script().output(&format!(
        "srun -l -N2 -n3 ./rank '{script}' | sort | cut -d= -f4 | xargs"
    ));
    assert_eq!(printed, "n1 n2 n1");
}

#[test]
fn an_abort_ends_the_step_with_its_code_and_names_the_rank() {
    let ran = with_rank_script()
        .run("srun -N2 -n2 ./rank '((PMI_RANK)) && ask abort exitcode=42; sleep 600'");
    assert_eq!(ran.status, 42);
    assert!(
        ran.stderr
            .contains("srun: error: rank 1 on n2 aborted with code 42\n"),
        "{ran:?}"
    );
}

#[test]
fn a_rank_that_never_comes_to_a_barrier_ends_the_step() {
    let cluster = with_rank_script();
    for (nodes, node) in [(1, "n1"), (2, "n2")] {
        let ran = cluster.run(&format!(
            "srun -N{nodes} -n2 bash -c '((PMI_RANK)) && exit 3; ./rank \"ask barrier_in\"'"
        ));
        assert_eq!(ran.status, 3, "{ran:?}");
        assert!(
            ran.stderr.contains(&format!(
                "rank 1 on {node} ended while other ranks wait for it"
            )),
            "{ran:?}"
        );
    }
}

#[test]
fn a_rank_that_fails_ends_the_others_unless_kill_on_bad_exit_is_off() {
    let cluster = with_rank_script();
    let ran =
        cluster.run("srun -N2 -n2 ./rank 'ask barrier_in; ((PMI_RANK)) && exit 5; sleep 600'");
    assert_eq!(ran.status, 5);
    assert!(
        ran.stderr
            .contains("rank 1 on n2 failed before MPI_Finalize"),
        "{ran:?}"
    );
    let script = "ask barrier_in; ((PMI_RANK)) && exit 5; sleep 2.5; echo outlived";
    let ran = cluster.run(&format!("srun -K0 -N2 -n2 ./rank '{script}'"));
    assert!(ran.stdout.contains("outlived"), "{ran:?}");
}

#[test]
fn a_malformed_message_fails_its_step_and_no_other() {
    let cluster = with_rank_script();
    let ran = cluster.run("srun -n1 --mpi=pmi2 bash -c 'echo nonsense >&$PMI_FD'");
    assert_eq!(ran.status, 1);
    assert!(
        ran.stderr
            .contains("rank 0 on n1 sent a PMI message that does not start with cmd="),
        "{ran:?}"
    );
    cluster.await_state("1", "FAILED");
    let ran = cluster.run("srun -n1 ./rank '{ printf cmd=; yes | tr -d \"\\n\"; } >&$PMI_FD'");
    assert!(
        ran.status == 1 && ran.stderr.contains("is longer than 16384 bytes"),
        "{ran:?}"
    );
    assert_eq!(
        cluster.output("srun -N2 -n2 ./rank 'ask barrier_in' | uniq"),
        "cmd=barrier_out rc=0"
    );
}

#[test]
fn a_task_may_run_programs_in_turn_and_at_once_only_if_it_is_alone() {
    let cluster = with_rank_script();
    let program = "./rank 'ask barrier_in; ask finalize > /dev/null'";
    assert_eq!(
        cluster.output(&format!(
            "srun -N2 -n3 sh -c \"{program}; {program}\" | grep -c barrier_out"
        )),
        "6"
    );
    cluster.write(
        "inner",
        "#!/bin/sh\n./rank 'ask put key=k value=inner; ask barrier_in; ask finalize'",
    );
    let outer = "./rank '{ ask put key=k value=outer; ./inner; } > /dev/null; ask get key=k'";
    assert_eq!(
        cluster.output(&format!("srun -n1 {outer}")),
        "cmd=get_result rc=0 value=outer"
    );
    let ran = cluster.run(&format!("srun -N1 -n2 {outer}"));
    assert!(
        ran.status != 0 && ran.stderr.contains("on n1 runs two MPI programs at once"),
        "{ran:?}"
    );
}

#[test]
fn the_pmi_port_serves_only_the_jobs_owner_and_the_ranks_of_its_node() {
    let cluster = with_rank_script();
    let ran = cluster.run("srun -N2 -n2 env PMI_ID=0 ./rank 'sleep 600'");
    assert!(
        ran.stderr
            .contains("a task on n2 sent a PMI message that does not give the PMI_ID"),
        "{ran:?}"
    );
    let Some(nobody) = as_nobody(&cluster).map(|line| line.trim_end_matches("../slalom")) else {
        return;
    };
    let ran = cluster.run(&format!(
        "srun -n1 sh -c '{nobody} ./rank \"ask abort\"; echo $?; ./rank \"ask finalize\"'"
    ));
    assert_eq!(
        (ran.status, ran.stdout.as_str()),
        (0, "8\ncmd=finalize_ack rc=0\n"),
        "{ran:?}"
    );
}

#[test]
fn a_published_name_is_seen_by_the_jobs_later_steps_and_by_no_other_job() {
    let cluster = with_rank_script();
    let look_up = "srun -n1 ./rank 'ask lookup_name service=sea'";
    cluster.write(
        "job",
        &format!(
            "#!/bin/sh\nsrun -n1 -w n2 ./rank 'ask publish_name service=sea port=pier'\n{look_up}"
        ),
    );
    assert!(
        cluster
            .output("salloc -Q -N2 ./job")
            .ends_with("rc=0 info=ok port=pier")
    );
    assert_eq!(
        cluster.output(look_up),
        "cmd=lookup_result rc=1 msg=not_found"
    );
}

#[test]
fn the_components_of_a_job_share_their_names() {
    let cluster = with_rank_script();
    let publish = "srun --het-group=1 ./rank 'ask publish_name service=sea port=pier'";
    cluster.write(
        "job",
        &format!("#!/bin/sh\n{publish}\nsrun ./rank 'ask lookup_name service=sea'"),
    );
    assert!(
        cluster
            .output("salloc -Q -n1 : -n1 ./job")
            .ends_with("port=pier")
    );
}

/// Connects to the PMIx port as a client would, and makes the connection the shell's input.
const CONNECT: &str = "exec <> /dev/tcp/127.0.0.1/${PMIX_SERVER_URI4##*:}";

#[test]
fn the_pmix_server_starts_at_the_first_connection_and_its_death_ends_the_step() {
    let cluster = Cluster::start();
    let find = "server() { grep -lx slalom-pmix $(printf '/proc/%s/comm ' $(cat /proc/$PPID/task/*/children)); }";
    let kill = "until pid=$(server); do sleep 0.01; done; kill -9 ${pid//[^0-9]}; sleep 600";
    cluster.write(
        "task",
        &format!("#!/bin/bash\n{find}\nserver && exit 9\n{CONNECT}\n{kill}"),
    );
    let ran = cluster.run("srun ./task");
    assert!(
        ran.status == 1 && ran.stderr.contains("the PMIx server on n1 has died"),
        "{ran:?}"
    );
}

#[test]
fn a_missing_libpmix_matters_only_to_a_client_that_knows_its_world() {
    let cluster = Cluster::start();
    cluster.write("../slalom.conf", "PmixLibrary=/absent/libpmix.so\n");
    cluster.output("scontrol reconfigure");
    let client = format!("srun bash -c '{CONNECT}; echo $PMIX_NAMESPACE >&0; read -t 1; sleep 1'");
    cluster.await_success(&format!(
        "{client} 2>&1 | grep -q 'n1 has no libpmix.*/absent/libpmix.so'"
    ));
    cluster.output(&format!(
        "srun bash -c '{CONNECT}; head -c 4096 /dev/zero >&0; cat'"
    ));
}

#[test]
fn each_program_of_a_step_has_its_own_appnum() {
    let cluster = with_rank_script();
    cluster.write(
        "programs",
        "* ./rank 'ask get_appnum'\n1 ./rank 'ask get_appnum'\n",
    );
    assert_eq!(
        cluster.output("srun -l -n3 --multi-prog programs | sort | cut -d= -f4 | xargs"),
        "1 0 1"
    );
    let part = "./rank 'ask barrier_in > /dev/null; ask get_appnum'";
    assert_eq!(
        cluster.output(&format!(
            "srun -l -n2 {part} : -n1 {part} | sort | cut -d= -f4 | xargs"
        )),
        "0 0 1"
    );
}

#[test]
fn a_step_is_offered_the_interfaces_that_were_chosen_and_inherits_none() {
    let offered = |cluster: &Cluster, command: &str| {
        cluster.output(&format!(
            "{command} env | grep -oE '^(PMI_FD|PMI_PORT|PMIX_RANK)' | LC_ALL=C sort | xargs"
        ))
    };
    let cluster = Cluster::with_settings("MpiDefault=none");
    assert_eq!(offered(&cluster, "srun"), "PMIX_RANK PMI_PORT");
    assert_eq!(offered(&cluster, "srun --mpi=pmix_v4"), "PMIX_RANK");
    assert_eq!(offered(&cluster, "srun srun --overlap --mpi=none"), "");
    assert_eq!(offered(&cluster, "srun --external-launcher"), "");
    cluster.output("srun sbatch --wait -o script.out --wrap env");
    assert!(
        !cluster.read("script.out").contains("\nPMI_")
            && !cluster.read("script.out").contains("PMIX_")
    );
    assert_eq!(
        offered(&Cluster::with_settings("MpiDefault=pmi2"), "srun"),
        "PMI_FD"
    );
}
