//! Removes the cgroups of steps whose supervisor has died.

use std::fs;
use std::path::Path;

use super::Cgroup;
use super::agent::current_cgroups;
use super::step::{job_name, root_name, step_name};
use crate::spool::Spool;

/// A job's cgroup, and the names of its steps'.
struct FoundJob {
    name: String,
    steps: Vec<String>,
}

/// Kills and removes the cgroups of the spool's steps that have no supervisor. It needs no
/// configuration, so it also finds what was made under an earlier one.
pub fn remove_leftovers(spool: &Spool) {
    let current = current_cgroups(Path::new("/"));
    let roots = [current.v2, current.v1].map(|cgroup| cgroup.child(&root_name(spool.folder())));
    let found = roots.each_ref().map(jobs_in);
    // Asked only now, so that a step that has begun meanwhile is not among those found.
    let Ok(mut living) = spool.recorded_steps() else {
        return;
    };
    living.retain(|key| !matches!(spool.supervisor_of(*key), Ok(None)));
    let living: Vec<_> = living
        .into_iter()
        .map(|key| (job_name(key.attempt), step_name(key.step)))
        .collect();
    for (root, jobs) in roots.iter().zip(found) {
        for job in jobs {
            let job_cgroup = root.child(&job.name);
            for step in job.steps {
                if !living.iter().any(|(living_job, living_step)| {
                    *living_job == job.name && *living_step == step
                }) {
                    job_cgroup.child(&step).destroy();
                }
            }
            job_cgroup.remove_if_empty();
        }
        root.remove_if_empty();
    }
}

fn jobs_in(root: &Cgroup) -> Vec<FoundJob> {
    let found = |name: String| FoundJob {
        steps: child_names(&root.child(&name)),
        name,
    };
    child_names(root).into_iter().map(found).collect()
}

/// The names of its children in any hierarchy, each once.
fn child_names(cgroup: &Cgroup) -> Vec<String> {
    let entries = cgroup.folders().flat_map(fs::read_dir).flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut names: Vec<String> = folders
        .flat_map(|entry| entry.file_name().into_string())
        .collect();
    names.sort_unstable();
    names.dedup();
    names
}
