//! The columns that squeue can show for a job.

use slalom_model::paths::{self, Stream};
use slalom_model::{ExitStatus, Phase, TimeLimit, Timestamp};
use slalom_render::cell::{Cell, NULL};
use slalom_render::job::{self, JobView, count_or_any};
use slalom_render::layout::{Field, Fields};

pub type Value = for<'a> fn(JobView<'a>) -> Cell<'a>;

const NONE: &str = "N/A";

const fn field(
    letter: &'static str,
    names: &'static str,
    title: &'static str,
    value: Value,
) -> Field<Value> {
    Field {
        letter,
        names,
        title,
        value,
    }
}

pub const FIELDS: Fields<Value> = Fields {
    rows: ROWS,
    unknown: "Invalid job format specification",
    unknown_letter: None,
};

#[rustfmt::skip]
const ROWS: &[Field<Value>] = &[
    field("a", "Account", "ACCOUNT", |v| Cell::or(v.job.admitted.account.as_ref(), NULL)),
    field("", "AccrueTime", "ACCRUE_TIME", |v| moment(v, v.job.eligible_at)),
    field("", "admin_comment", "ADMIN_COMMENT", |v| Cell::or(v.note("admin-comment"), NULL)),
    field("", "AllocNodes", "ALLOC_NODES", |v| (&v.job.spec.submit_host).into()),
    field("", "AllocSID", "ALLOC_SID", |v| v.job.spec.submit_session.into()),
    field("F", "ArrayJobID", "ARRAY_JOB_ID", |v| v.job.family().0.into()),
    field("K", "ArrayTaskID", "ARRAY_TASK_ID", array_tasks),
    field("", "AssocID", "ASSOC_ID", |v| v.job.standing.association.into()),
    field("", "BatchFlag", "BATCH_FLAG", |v| v.job.spec.batch().is_some().into()),
    field("B", "BatchHost", "EXEC_HOST", |v| Cell::or(v.batch_host(), "n/a")),
    field("", "BoardsPerNode", "BOARDS_PER_NODE", |_| 0.into()),
    field("", "BurstBuffer", "BURST_BUFFER", |_| NULL.into()),
    field("", "BurstBufferState", "BURST_BUFFER_STATE", |_| NULL.into()),
    field("", "Cluster", "CLUSTER", |v| (&v.scene.about.cluster_name).into()),
    field("", "ClusterFeature", "CLUSTER_FEATURES", |v| Cell::or(v.note("cluster-constraint"), NULL)),
    field("o", "Command", "COMMAND", |v| Cell::or(v.job.spec.command.as_deref(), NULL)),
    field("k", "Comment", "COMMENT", |v| Cell::or(v.job.spec.comment.as_ref(), NULL)),
    field("", "Container", "CONTAINER", |v| Cell::or(v.note("container"), NULL)),
    field("", "ContainerID", "CONTAINER_ID", |v| Cell::or(v.note("container-id"), NULL)),
    field("", "ContainerType", "CONTAINER_TYPE", |v| Cell::or(v.note("container-type"), NULL)),
    field("O", "Contiguous", "CONTIGUOUS", |v| v.resources().contiguous.into()),
    field("I", "Cores", "CORES_PER_SOCKET", |v| Cell::or(v.resources().cores_per_socket, "*")),
    field("X", "CoreSpec", "CORE_SPEC", |v| Cell::or(v.noted_number("core-spec"), NONE)),
    field("", "CPUsPerTask cpus-per-task", "CPUS_PER_TASK", |v| v.cpus_per_task().into()),
    field("", "cpus-per-tres", "CPUS_PER_TRES", |v| Cell::or(job::cpus_per_tres(v.resources()), NONE)),
    field("", "CronJob", "CRON_JOB", |v| if v.job.spec.cron.is_some() { "Yes" } else { "No" }.into()),
    field("", "Deadline", "DEADLINE", |v| moment(v, v.job.spec.deadline)),
    field("", "DelayBoot", "DELAY_BOOT", |v| Cell::seconds(v.boot_delay_seconds())),
    field("E", "Dependency", "DEPENDENCY", |v| Cell::or(v.dependency(), NULL)),
    field("", "DerivedEC", "DERIVED_EC", |v| exit(v.derived_exit())),
    field("", "EligibleTime", "ELIGIBLE_TIME", |v| moment(v, v.job.eligible_at)),
    field("e", "EndTime", "END_TIME", end_time),
    field("x", "ExcNodes", "EXC_NODES", |v| Cell::hosts(&v.resources().excluded_nodes)),
    field("", "Exclusive", "EXCLUSIVE", |v| v.exclusive().into()),
    field("", "exit_code", "EXIT_CODE", |v| exit(v.exit())),
    field("f", "Feature", "FEATURES", |v| Cell::or(v.features(), NULL)),
    field("G", "GroupID", "GROUP", |v| v.job.owner.gid.into()),
    field("g", "GroupName", "GROUP", |v| (&v.job.owner.group).into()),
    field("", "HetJobID", "HET_JOB_ID", |v| Cell::or(v.job.components.map(|all| all.leader.0), NONE)),
    field("", "HetJobIDSet", "HET_JOB_ID_SET", |v| Cell::or(v.job.components.map(|all| all.id_set()), NONE)),
    field("", "HetJobOffset", "HET_JOB_OFFSET", |v| Cell::or(v.job.component(), NONE)),
    field("i", "JobArrayID", "JOBID", |v| Cell::ranked(v.rank(), v.label())),
    field("A", "JobID", "JOBID", |v| v.job.id.0.into()),
    field("", "LastSchedEval", "LAST_SCHED_EVAL", |v| moment(v, Some(v.evaluated_at()))),
    field("W", "Licenses", "LICENSES", |v| Cell::or(v.licenses(), NULL)),
    field("", "LicensesAlloc", "LICENSES_ALLOC", |v| Cell::or(v.allocated_licenses(), NULL)),
    field("", "MaxCPUs", "MAX_CPUS", |v| v.totals().cpus.into()),
    field("", "MaxNodes", "MAX_NODES", |v| v.max_nodes().unwrap_or(v.totals().nodes).into()),
    field("", "MCSLabel", "MCSLABEL", |v| Cell::or(v.note("mcs-label"), NULL)),
    field("", "mem-per-tres", "MEM_PER_TRES", |v| Cell::or(job::memory_per_tres(v.resources()), NONE)),
    field("c", "MinCPUs", "MIN_CPUS", |v| v.min_cpus_per_node().into()),
    field("m", "MinMemory", "MIN_MEMORY", |v| Cell::size(v.min_memory(), v.scene.sizes)),
    field("", "MinTime", "TIME_MIN", |v| v.job.spec.time_min.map_or(Cell::Length(0), limit)),
    field("d", "MinTmpDisk", "MIN_TMP_DISK", |v| Cell::size(v.resources().tmp_disk.unwrap_or_default(), v.scene.sizes)),
    field("j", "Name", "NAME", |v| (&v.job.spec.name).into()),
    field("", "Network", "NETWORK", |v| Cell::or(v.note("network"), NULL)),
    field("y", "Nice", "NICE", |v| v.job.spec.nice.into()),
    field("N", "NodeList", "NODELIST", |v| Cell::hosts(v.nodes())),
    field("", "NTPerBoard", "NTASKS_PER_BOARD", |_| 0.into()),
    field("", "NTPerCore", "NTASKS_PER_CORE", |v| Cell::or(v.resources().tasks_per_core, NONE)),
    field("", "NTPerNode", "NTASKS_PER_NODE", |v| v.resources().tasks_per_node.unwrap_or(0).into()),
    field("", "NTPerSocket", "NTASKS_PER_SOCKET", |v| Cell::or(v.resources().tasks_per_socket, NONE)),
    field("C", "NumCPUs", "CPUS", |v| v.totals().cpus.into()),
    field("D", "NumNodes", "NODES", |v| v.node_count().into()),
    field("", "NumTasks", "TASKS", |v| v.totals().tasks.into()),
    field("", "Origin", "ORIGIN", |_| "NA".into()),
    field("", "OriginRaw", "ORIGIN_RAW", |_| "NA".into()),
    field("h", "OverSubscribe", "OVER_SUBSCRIBE", |v| v.oversubscribe().into()),
    field("P", "Partition", "PARTITION", |v| v.partition().into()),
    field("", "PendingTime", "PENDING_TIME", pending_seconds),
    field("", "PreemptTime", "PREEMPT_TIME", |v| Cell::moment(&v.scene.clock, v.preempted_at(), NONE)),
    field("", "Prefer", "PREFER", |v| Cell::or(v.preferred_features(), NULL)),
    field("p", "Priority", "PRIORITY", priority_fraction),
    field("Q", "PriorityLong", "PRIORITY", |v| v.job.priority().into()),
    field("", "Profile", "PROFILE", |v| Cell::or(v.note("profile"), "NotSet")),
    field("q", "QOS", "QOS", |v| Cell::or(v.job.admitted.qos.as_ref(), NULL)),
    field("r", "Reason", "REASON", |v| v.reason().into()),
    field("R", "ReasonList", "NODELIST(REASON)", nodes_or_reason),
    field("", "Reboot", "REBOOT", |v| v.note("reboot").is_some().into()),
    field("n", "ReqNodes", "REQ_NODES", |v| Cell::hosts(&v.resources().required_nodes)),
    field("", "ReqSwitch", "REQ_SWITCH", |v| v.switches().unwrap_or(0).into()),
    field("", "Requeue", "REQUEUE", |v| v.may_requeue().into()),
    field("v", "Reservation", "RESERVATION", |v| Cell::or(v.job.admitted.reservation.as_ref(), NULL)),
    field("", "ResizeTime", "RESIZE_TIME", |_| NONE.into()),
    field("", "RestartCnt", "RESTART_COUNT", |v| v.job.attempt.into()),
    field("Y", "SchedNodes", "SCHEDNODES", |v| Cell::or(v.job.planned_nodes(), NULL)),
    field("z", "SCT", "S:C:T", sockets_cores_threads),
    field("", "SegmentSize", "SEGMENT_SIZE", |v| v.noted_number("segment").unwrap_or(0).into()),
    field("", "SiblingsActive", "ACTIVE_SIBLINGS", |_| "NA".into()),
    field("", "SiblingsActiveRaw", "ACTIVE_SIBLINGS_RAW", |_| "NA".into()),
    field("", "SiblingsViable", "VIABLE_SIBLINGS", |_| "NA".into()),
    field("", "SiblingsViableRaw", "VIABLE_SIBLINGS_RAW", |_| "NA".into()),
    field("s", "SLUID", "SLUID", |_| NONE.into()),
    field("H", "Sockets", "SOCKETS_PER_NODE", |v| Cell::or(v.resources().sockets_per_node, "*")),
    field("", "SPerBoard", "SOCKETS_PER_BOARD", |_| 0.into()),
    field("S", "StartTime", "START_TIME", |v| moment(v, v.start())),
    field("T", "State", "STATE", |v| v.job.phase().name().into()),
    field("t", "StateCompact", "ST", |v| v.job.phase().code().into()),
    field("", "StdErr", "STDERR", |v| path(v, Stream::Error)),
    field("", "StdIn", "STDIN", |v| path(v, Stream::Input)),
    field("", "StdOut", "STDOUT", |v| path(v, Stream::Output)),
    field("V", "SubmitTime", "SUBMIT_TIME", |v| moment(v, Some(v.job.submitted_at))),
    field("", "system_comment", "SYSTEM_COMMENT", |v| Cell::or(v.system_comment(), NULL)),
    field("J", "Threads", "THREADS_PER_CORE", |v| Cell::or(v.resources().threads_per_core, "*")),
    field("L", "TimeLeft", "TIME_LEFT", time_left),
    field("l", "TimeLimit", "TIME_LIMIT", |v| limit(v.job.time_limit)),
    field("M", "TimeUsed", "TIME", |v| Cell::Length(v.elapsed_seconds())),
    field("", "tres-alloc tres", "TRES_ALLOC", |v| v.allocated_tres().unwrap_or_else(|| v.requested_tres()).into()),
    field("", "tres-bind", "TRES_BIND", |v| Cell::or(v.tres_bind(), NONE)),
    field("", "tres-freq", "TRES_FREQ", |v| Cell::or(v.tres_frequency(), NONE)),
    field("", "tres-per-job", "TRES_PER_JOB", |v| Cell::or(job::gres_list(&v.resources().gres_per_job), NONE)),
    field("b", "tres-per-node gres", "TRES_PER_NODE", |v| Cell::or(job::gres_list(&v.resources().gres_per_node), NONE)),
    field("", "tres-per-socket", "TRES_PER_SOCKET", |v| Cell::or(job::gres_list(&v.resources().gres_per_socket), NONE)),
    field("", "tres-per-task", "TRES_PER_TASK", |v| Cell::or(job::tres_per_task(v.resources()), NONE)),
    field("U", "UserID", "UID", |v| v.job.owner.uid.into()),
    field("u", "UserName", "USER", |v| (&v.job.owner.user).into()),
    field("", "Wait4Switch", "WAIT4SWITCH", |v| Cell::seconds(v.switch_wait_seconds())),
    field("w", "WCKey", "WCKEY", |v| Cell::or(v.note("wckey"), NULL)),
    field("Z", "WorkDir", "WORK_DIR", |v| (&*v.job.spec.work_dir).into()),
];

fn moment(view: JobView, at: Option<Timestamp>) -> Cell {
    Cell::moment(&view.scene.clock, at, NONE)
}

pub fn limit(limit: TimeLimit) -> Cell<'static> {
    Cell::or(limit.seconds().map(Cell::Length), "UNLIMITED")
}

fn exit(exit: ExitStatus) -> Cell<'static> {
    Cell::ranked(exit.shell_status(), exit.to_string())
}

fn array_tasks(view: JobView) -> Cell {
    let text = view
        .folded_tasks()
        .or_else(|| view.task.map(|task| task.to_string()));
    Cell::or(
        view.first_task()
            .zip(text)
            .map(|(first, text)| Cell::ranked(first, text)),
        NONE,
    )
}

fn end_time(view: JobView) -> Cell {
    Cell::moment(
        &view.scene.clock,
        view.end(),
        if view.job.run().is_some() {
            "NONE"
        } else {
            NONE
        },
    )
}

fn pending_seconds(view: JobView) -> Cell {
    let until = view
        .start()
        .filter(|_| !view.job.is_pending())
        .unwrap_or(view.scene.clock.now);
    (until.seconds() - view.job.submitted_at.seconds())
        .max(0)
        .into()
}

fn time_left(view: JobView) -> Cell {
    let left = view
        .job
        .time_limit
        .seconds()
        .map(|limit| Cell::Length(limit - view.elapsed_seconds()));
    Cell::or(left, "UNLIMITED")
}

fn priority_fraction(view: JobView) -> Cell {
    let priority = view.job.priority();
    Cell::ranked(
        priority,
        format!("{:.14}", f64::from(priority) / f64::from(u32::MAX)),
    )
}

fn nodes_or_reason(view: JobView) -> Cell {
    match view.job.phase() {
        Phase::Pending | Phase::Failed | Phase::Timeout | Phase::OutOfMemory | Phase::Deadline => {
            format!("({})", view.reason()).into()
        }
        _ => Cell::hosts(view.nodes()),
    }
}

fn sockets_cores_threads(view: JobView) -> Cell {
    let resources = view.resources();
    let counts = [
        resources.sockets_per_node,
        resources.cores_per_socket,
        resources.threads_per_core,
    ];
    counts.map(count_or_any).join(":").into()
}

fn path(view: JobView, stream: Stream) -> Cell {
    let path = match view.scene.expand_patterns {
        true => paths::expanded_for_task(view.job, view.first_task(), stream),
        false => paths::unexpanded(view.job, stream),
    };
    Cell::or(path, NONE)
}
