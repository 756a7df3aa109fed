//! A debugger finds srun's tasks through the MPIR interface.

use crate::harness::Cluster;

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
