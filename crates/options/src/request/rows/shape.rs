//! Options for how many nodes, tasks, CPUs and megabytes a job needs, and which nodes will do.

use slalom_console::Failure;
use slalom_model::{
    Constraint, Fault, KeptOption, Megabytes, MemoryRequest, NodeRange, Sharing, Specialization,
    TaskSet,
};

use super::shared_row::{SharedRow, flag, kept, optional, prefixed, valued};
use super::values::{
    BAD_VALUE_STATUS, any_value, choice, not_numeric, parsed, scaled, set_count, switched, text,
};
use crate::request::Command::{Sbatch, Srun};
use crate::request::Request;
use crate::{Given, set};

/// Slurm has the same bound. It keeps a job's list of counts small.
const MAX_LISTED_NODE_COUNT: u32 = 65_535;

#[rustfmt::skip]
pub fn rows() -> Vec<SharedRow> {
    vec![
        valued("nodes", "MIN[-MAX]|LIST", "how many nodes, as in 4, 2-8, 1,4,9 or 2-8:2", nodes)
            .short('N').read_by(Srun, &["SLURM_NNODES", "SLURM_JOB_NUM_NODES"]),
        valued("ntasks", "COUNT", "how many tasks",
            |request, given| set_count(&mut request.resources.tasks, given))
            .short('n').read_by(Srun, &["SLURM_NPROCS", "SLURM_NTASKS"]),
        valued("cpus-per-task", "COUNT", "CPUs for each task",
            |request, given| set_count(&mut request.resources.cpus_per_task, given))
            .short('c').read_by(Srun, &["SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK"]),
        valued("ntasks-per-node", "COUNT", "tasks on each node; with --ntasks, at most",
            |request, given| set_count(&mut request.resources.tasks_per_node, given))
            .aliases(&["tasks-per-node"]).read_by(Srun, &["SLURM_NTASKS_PER_NODE"]),
        valued("ntasks-per-socket", "COUNT", "at most this many tasks on a socket",
            |request, given| set_count(&mut request.resources.tasks_per_socket, given))
            .read_by(Srun, &["SLURM_NTASKS_PER_SOCKET"]),
        valued("ntasks-per-core", "COUNT", "at most this many tasks on a core",
            |request, given| set_count(&mut request.resources.tasks_per_core, given))
            .read_by(Srun, &["SLURM_NTASKS_PER_CORE"]),
        valued("mincpus", "COUNT", "at least this many CPUs on each node",
            |request, given| set_count(&mut request.resources.min_cpus_per_node, given)),
        valued("sockets-per-node", "COUNT", "only nodes with this many sockets",
            |request, given| set_count(&mut request.resources.sockets_per_node, given))
            .aliases(&["minsockets"]),
        valued("cores-per-socket", "COUNT", "only nodes with this many cores a socket",
            |request, given| set_count(&mut request.resources.cores_per_socket, given))
            .aliases(&["mincores"]),
        valued("threads-per-core", "COUNT", "use this many threads of each core",
            |request, given| set_count(&mut request.resources.threads_per_core, given))
            .aliases(&["minthreads"]).variables(prefixed!("THREADS_PER_CORE")),
        valued("extra-node-info", "S[:C[:T]]", "sockets, cores and threads in one option",
            node_info)
            .short('B'),
        valued("mem", "SIZE", "memory on each node, as in 4G; 0 means all",
            |request, given| memory(request, given, MemoryRequest::PerNode))
            .and_later_components().variables(prefixed!("MEM_PER_NODE")),
        valued("mem-per-cpu", "SIZE", "memory for each CPU",
            |request, given| memory(request, given, MemoryRequest::PerCpu))
            .variables(prefixed!("MEM_PER_CPU")),
        valued("mem-per-gpu", "SIZE", "memory for each GPU",
            |request, given| memory(request, given, MemoryRequest::PerGpu))
            .variables(prefixed!("MEM_PER_GPU")),
        valued("tmp", "SIZE", "only nodes with this much temporary disk",
            |request, given| set(&mut request.resources.tmp_disk, Some(parsed(given)?))),
        valued("constraint", "FEATURES", "only nodes with these features, as in 'amd&ib'",
            required_features)
            .short('C').variables(prefixed!("CONSTRAINT")),
        valued("prefer", "FEATURES", "nodes with these features if they are free",
            preferred_features),
        kept(KeptOption::BatchFeatures, "FEATURES",
            "run the script on one of the job's nodes that has these", any_value)
            .only(&[Sbatch]).read_by(Sbatch, &["SBATCH_BATCH"]),
        // These three may name files, which are read after the last option.
        valued("nodelist", "NODES|FILE", "use these nodes", any_value).short('w'),
        valued("nodefile", "FILE", "use the nodes that this file lists", any_value).short('F'),
        valued("exclude", "NODES|FILE", "keep off these nodes", any_value).short('x').and_later_components(),
        optional("exclusive", "user", "take whole nodes, or share them only with your own jobs",
            exclusive)
            .variables(prefixed!("EXCLUSIVE")),
        valued("core-spec", "COUNT", "take whole nodes, and leave this many cores to the system",
            specialized_cores)
            .short('S').variables(prefixed!("CORE_SPEC")),
        valued("thread-spec", "COUNT", "the same, counted in threads", specialized_threads)
            .variables(prefixed!("THREAD_SPEC")),
        flag("oversubscribe", "share CPUs with other jobs where the partition allows",
            |request, _| set(&mut request.resources.sharing, Sharing::Oversubscribe))
            .short('s').aliases(&["share"]),
        flag("overcommit", "allow more tasks than CPUs",
            |request, _| set(&mut request.resources.overcommit, true))
            .short('O').variables(prefixed!("OVERCOMMIT")),
        flag("contiguous", "only neighbouring nodes",
            |request, _| set(&mut request.resources.contiguous, true)),
        flag("spread-job", "use as many nodes as possible",
            |request, _| set(&mut request.resources.spread, true))
            .variables(prefixed!("SPREAD_JOB")),
        flag("use-min-nodes", "prefer the low end of --nodes",
            |request, _| set(&mut request.resources.fewest_nodes, true))
            .variables(prefixed!("USE_MIN_NODES")),
    ]
}

fn nodes(request: &mut Request, given: &Given) -> Result<(), Failure> {
    let typed = given.text();
    request.resources.node_counts = None;
    if typed.contains([',', ':']) {
        return node_counts(request, given);
    }
    let (low, high) = typed.split_once('-').unwrap_or((&typed, &typed));
    // The controller refuses a job with no nodes, and a step takes it for no count.
    if low == "0" {
        return set(
            &mut request.resources.nodes,
            Some(NodeRange { min: 0, max: 0 }),
        );
    }
    let Some((min, max)) = scaled(low).zip(scaled(high)) else {
        return Err(not_a_node_count(given));
    };
    if max < min {
        let line = format!("Maximum node count {max} is less than minimum node count {min}");
        return Err(Failure::error(line)
            .hint(given.locate("the lower count comes first"))
            .status(BAD_VALUE_STATUS));
    }
    set(&mut request.resources.nodes, Some(NodeRange { min, max }))
}

/// `1,4-6` or `1-15:4`, which are written as an array's indices are.
fn node_counts(request: &mut Request, given: &Given) -> Result<(), Failure> {
    let counts: TaskSet = given.text().parse().map_err(|_| not_a_node_count(given))?;
    let (Some(min @ 1..), Some(max @ ..=MAX_LISTED_NODE_COUNT)) = (counts.first(), counts.last())
    else {
        return Err(not_a_node_count(given));
    };
    request.resources.node_counts = Some(counts.iter().collect());
    set(&mut request.resources.nodes, Some(NodeRange { min, max }))
}

fn not_a_node_count(given: &Given) -> Failure {
    let cause = "write a count above zero, a range such as 2-4, or a list such as 1,4,9 or 2-8:2";
    Failure::error(format_args!(
        "\"{}\" is not a valid node count",
        given.text()
    ))
    .hint(given.locate(cause))
    .status(BAD_VALUE_STATUS)
}

fn node_info(request: &mut Request, given: &Given) -> Result<(), Failure> {
    let typed = given.text();
    let mut levels = typed.splitn(3, ':');
    let resources = &mut request.resources;
    for (place, field) in [
        ("first", &mut resources.sockets_per_node),
        ("second", &mut resources.cores_per_socket),
        ("third", &mut resources.threads_per_core),
    ] {
        let Some(level) = levels.next().filter(|level| !matches!(*level, "" | "*")) else {
            *field = None;
            continue;
        };
        let least = scaled(level.split_once('-').map_or(level, |(least, _)| least));
        if least.is_none() {
            let line = format!("Invalid numeric value \"{level}\" for {place} arg of -B.");
            return Err(Failure::error(line).hint(given.locate("each part is a count, or *")));
        }
        *field = least;
    }
    Ok(())
}

/// Zero frees the cores that slurm.conf sets aside.
fn specialized_cores(request: &mut Request, given: &Given) -> Result<(), Failure> {
    let count = given
        .text()
        .trim()
        .parse()
        .map_err(|_| not_numeric(given))?;
    set(
        &mut request.resources.specialization,
        Some(Specialization::Cores(count)),
    )
}

fn specialized_threads(request: &mut Request, given: &Given) -> Result<(), Failure> {
    let count = scaled(&given.text()).ok_or_else(|| not_numeric(given))?;
    set(
        &mut request.resources.specialization,
        Some(Specialization::Threads(count)),
    )
}

fn memory(
    request: &mut Request,
    given: &Given,
    per_what: fn(Megabytes) -> MemoryRequest,
) -> Result<(), Failure> {
    set(
        &mut request.resources.memory,
        Some(per_what(parsed(given)?)),
    )
}

fn required_features(request: &mut Request, given: &Given) -> Result<(), Failure> {
    request.resources.constraint = features(request, given, Fault::INVALID_FEATURE);
    Ok(())
}

fn preferred_features(request: &mut Request, given: &Given) -> Result<(), Failure> {
    request.resources.prefer = features(request, given, Fault::INVALID_PREFERENCE);
    Ok(())
}

fn features(request: &mut Request, given: &Given, fault: Fault) -> Option<Constraint> {
    request.or_reject(given, fault, text(given)?.parse::<Constraint>())
}

fn exclusive(request: &mut Request, given: &Given) -> Result<(), Failure> {
    // Without security labels or a topology, a whole node keeps every promise that
    // `mcs` and `topo` make.
    let words = [
        ("", Sharing::Exclusive),
        ("allocation", Sharing::Exclusive),
        ("user", Sharing::ExclusiveUser),
        ("mcs", Sharing::Exclusive),
        ("topo", Sharing::Exclusive),
        ("exclusive", Sharing::Exclusive),
        ("oversubscribe", Sharing::Oversubscribe),
    ];
    match switched(given) {
        Some(true) => set(&mut request.resources.sharing, Sharing::Exclusive),
        Some(false) => Ok(()),
        None => set(&mut request.resources.sharing, choice(given, &words)?),
    }
}
