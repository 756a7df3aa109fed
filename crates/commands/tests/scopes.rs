//! Which options of a heterogeneous job hold for more than the component that gives them.

use slalom_commands::{salloc, sbatch, srun};
use slalom_options::Scope;

const INHERITED: &str = "
    account acctg-freq begin chdir cluster-constraint comment deadline delay-boot dependency
    distribution epilog error exclude export export-file get-user-env hold input job-name
    mcs-label mem nice no-kill no-requeue open-mode output priority profile prolog propagate
    qos reboot requeue reservation signal slurmd-debug task-epilog task-prolog time time-min
    unbuffered wait-all-nodes wckey";

const WHOLE_COMMAND: &str = "
    bell clusters disable-status gid help ignore-pbs ignore-signals immediate jobid
    kill-command kill-on-bad-exit label mpi msg-timeout no-allocate no-bell no-shell
    parsable pty quiet quit-on-interrupt test-only uid usage verbose version wait wrap";

#[test]
fn slurms_options_reach_the_components_that_they_reach_in_slurm() {
    let tables = [
        sbatch::table().without_setters(),
        salloc::table().without_setters(),
        srun::table().without_setters(),
    ];
    let mut checked = 0;
    for (names, scope) in [
        (INHERITED, Scope::AndLaterComponents),
        (WHOLE_COMMAND, Scope::WholeCommand),
    ] {
        for name in names.split_whitespace() {
            let rows = tables.iter().flat_map(|table| &table.rows);
            for row in rows.filter(|row| row.long == name) {
                assert_eq!(row.scope, scope, "--{name}");
                checked += 1;
            }
        }
    }
    assert!(checked > 100);
}
