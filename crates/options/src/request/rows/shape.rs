//! Options for how many nodes, tasks, CPUs and megabytes a job needs, and which nodes will do.

use slalom_console::Failure;
use slalom_model::{Constraint, Fault, MemoryRequest, NodeRange, Sharing};

use super::{Request, choice, count, invalid, parsed, scaled, set, switched, text};
use crate::{Given, Row, flag, optional, valued};

pub fn rows() -> Vec<Row<Request>> {
    type R = Request;
    vec![
        valued("nodes", "MIN[-MAX]", "how many nodes", nodes).short('N'),
        valued("ntasks", "COUNT", "how many tasks", |job: &mut R, given| {
            set(&mut job.resources.tasks, count(given)?)
        })
        .short('n'),
        valued(
            "cpus-per-task",
            "COUNT",
            "CPUs for each task",
            |job: &mut R, given| set(&mut job.resources.cpus_per_task, count(given)?),
        )
        .short('c'),
        valued(
            "ntasks-per-node",
            "COUNT",
            "tasks on each node; with --ntasks, at most",
            |job: &mut R, given| set(&mut job.resources.tasks_per_node, count(given)?),
        )
        .aliases(&["tasks-per-node"]),
        valued(
            "ntasks-per-socket",
            "COUNT",
            "at most this many tasks on a socket",
            |job, given| set(&mut job.resources.tasks_per_socket, count(given)?),
        ),
        valued(
            "ntasks-per-core",
            "COUNT",
            "at most this many tasks on a core",
            |job, given| set(&mut job.resources.tasks_per_core, count(given)?),
        ),
        valued(
            "mincpus",
            "COUNT",
            "at least this many CPUs on each node",
            |job, given| set(&mut job.resources.min_cpus_per_node, count(given)?),
        ),
        valued(
            "sockets-per-node",
            "COUNT",
            "only nodes with this many sockets",
            |job: &mut R, given| set(&mut job.resources.sockets_per_node, count(given)?),
        )
        .aliases(&["minsockets"]),
        valued(
            "cores-per-socket",
            "COUNT",
            "only nodes with this many cores a socket",
            |job: &mut R, given| set(&mut job.resources.cores_per_socket, count(given)?),
        )
        .aliases(&["mincores"]),
        valued(
            "threads-per-core",
            "COUNT",
            "use this many threads of each core",
            |job: &mut R, given| set(&mut job.resources.threads_per_core, count(given)?),
        )
        .aliases(&["minthreads"]),
        valued(
            "extra-node-info",
            "S[:C[:T]]",
            "sockets, cores and threads in one option",
            node_info,
        )
        .short('B'),
        valued(
            "mem",
            "SIZE",
            "memory on each node, as in 4G; 0 means all",
            |job, given| {
                set(
                    &mut job.resources.memory,
                    Some(MemoryRequest::PerNode(parsed(given)?)),
                )
            },
        ),
        valued(
            "mem-per-cpu",
            "SIZE",
            "memory for each CPU",
            |job, given| {
                set(
                    &mut job.resources.memory,
                    Some(MemoryRequest::PerCpu(parsed(given)?)),
                )
            },
        ),
        valued(
            "mem-per-gpu",
            "SIZE",
            "memory for each GPU",
            |job, given| {
                set(
                    &mut job.resources.memory,
                    Some(MemoryRequest::PerGpu(parsed(given)?)),
                )
            },
        ),
        valued(
            "tmp",
            "SIZE",
            "only nodes with this much temporary disk",
            |job, given| set(&mut job.resources.tmp_disk, Some(parsed(given)?)),
        ),
        valued(
            "constraint",
            "FEATURES",
            "only nodes with these features, as in 'amd&ib'",
            |job: &mut R, given| {
                job.resources.constraint = features(job, given);
                Ok(())
            },
        )
        .short('C'),
        valued(
            "prefer",
            "FEATURES",
            "nodes with these features if they are free",
            |job, given| {
                job.resources.prefer = features(job, given);
                Ok(())
            },
        ),
        // These three may name files, which are read when the request is settled.
        valued("nodelist", "NODES|FILE", "use these nodes", |_, _| Ok(())).short('w'),
        valued(
            "nodefile",
            "FILE",
            "use the nodes that this file lists",
            |_, _| Ok(()),
        )
        .short('F'),
        valued("exclude", "NODES|FILE", "keep off these nodes", |_, _| {
            Ok(())
        })
        .short('x'),
        optional(
            "exclusive",
            "user",
            "take whole nodes, or share them only with your own jobs",
            exclusive,
        ),
        flag(
            "oversubscribe",
            "share CPUs with other jobs where the partition allows",
            |job: &mut R, _| set(&mut job.resources.sharing, Sharing::Oversubscribe),
        )
        .short('s')
        .aliases(&["share"]),
        flag(
            "overcommit",
            "allow more tasks than CPUs",
            |job: &mut R, _| set(&mut job.resources.overcommit, true),
        )
        .short('O'),
        flag("contiguous", "only neighbouring nodes", |job, _| {
            set(&mut job.resources.contiguous, true)
        }),
        flag("spread-job", "use as many nodes as possible", |job, _| {
            set(&mut job.resources.spread, true)
        }),
        flag(
            "use-min-nodes",
            "prefer the low end of --nodes",
            |job, _| set(&mut job.resources.fewest_nodes, true),
        ),
    ]
}

fn nodes(job: &mut Request, given: &Given) -> Result<(), Failure> {
    let typed = given.text();
    let failure =
        |line: String, cause: &str| Failure::error(line).hint(given.locate(cause)).status(255);
    let (low, high) = typed.split_once('-').unwrap_or((&typed, &typed));
    let Some((min, max)) = scaled(low).zip(scaled(high)) else {
        let cause =
            "write a count above zero, or a range such as 2-4; lists and steps are not supported";
        return Err(failure(
            format!("\"{typed}\" is not a valid node count"),
            cause,
        ));
    };
    if max < min {
        let line = format!("Maximum node count {max} is less than minimum node count {min}");
        return Err(failure(line, "the lower count comes first"));
    }
    set(&mut job.resources.nodes, Some(NodeRange { min, max }))
}

fn node_info(job: &mut Request, given: &Given) -> Result<(), Failure> {
    let typed = given.text();
    let mut levels = typed.splitn(3, ':');
    let resources = &mut job.resources;
    for field in [
        &mut resources.sockets_per_node,
        &mut resources.cores_per_socket,
        &mut resources.threads_per_core,
    ] {
        let Some(level) = levels.next().filter(|level| !matches!(*level, "" | "*")) else {
            continue;
        };
        let least = scaled(level.split_once('-').map_or(level, |(least, _)| least));
        *field =
            Some(least.ok_or_else(|| {
                invalid(given, format_args!("{level:?} is neither a count nor *"))
            })?);
    }
    Ok(())
}

fn features(job: &mut Request, given: &Given) -> Option<Constraint> {
    job.or_reject(
        given,
        Fault::INVALID_FEATURE,
        text(given)?.parse::<Constraint>(),
    )
}

fn exclusive(job: &mut Request, given: &Given) -> Result<(), Failure> {
    // Without security labels or a topology, a whole node keeps every promise that `mcs` and `topo` make.
    let words = [
        ("", Sharing::Exclusive),
        ("user", Sharing::ExclusiveUser),
        ("mcs", Sharing::Exclusive),
        ("topo", Sharing::Exclusive),
        ("exclusive", Sharing::Exclusive),
        ("oversubscribe", Sharing::Oversubscribe),
    ];
    match switched(given) {
        Some(true) => set(&mut job.resources.sharing, Sharing::Exclusive),
        Some(false) => Ok(()),
        None => set(&mut job.resources.sharing, choice(given, &words)?),
    }
}
