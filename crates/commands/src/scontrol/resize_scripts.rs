//! The scripts with which a job that has shrunk puts its shell's variables right.

use std::env::var_os;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::environment::job_variables;
use slalom_model::{Job, JobAction, JobChange, JobFilter, JobState, ResourceChange};
use slalom_protocol::calls;

/// The variables that are set anew, and whether Slurm puts quotes around the value.
const SET: [(&str, bool); 5] = [
    ("SLURM_NODELIST", true),
    ("SLURM_JOB_NODELIST", true),
    ("SLURM_NNODES", false),
    ("SLURM_JOB_NUM_NODES", false),
    ("SLURM_JOB_CPUS_PER_NODE", true),
];
const UNSET: [&str; 3] = ["SLURM_NPROCS", "SLURM_NTASKS", "SLURM_TASKS_PER_NODE"];

/// Call it after an update that succeeded. If that sized a running job, and this command runs in a
/// job, it writes `slurm_job_ID_resize.sh` and `.csh` in the current folder.
pub fn write_if_resized(filter: JobFilter, action: &JobAction) -> Result<(), Failure> {
    let JobAction::Update(changes) = action else {
        return Ok(());
    };
    let is_size = |change: &JobChange| {
        use ResourceChange::{Nodes, RequiredNodes};
        matches!(change, JobChange::Resources(Nodes(_) | RequiredNodes(_)))
    };
    let is_in_job = var_os("SLURM_JOB_ID").or(var_os("SLURM_JOBID")).is_some();
    if !is_in_job || !changes.iter().any(is_size) {
        return Ok(());
    }
    let listing = connect::client()?.call(calls::jobs(filter, false))?;
    match &listing.jobs[..] {
        [job] if matches!(job.state, JobState::Running { .. }) => write_scripts(job),
        _ => Ok(()),
    }
}

fn write_scripts(job: &Job) -> Result<(), Failure> {
    let variables = job_variables(job, "");
    let mut sh = String::new();
    let mut csh = String::new();
    for (name, is_quoted) in SET {
        if let Some((_, value)) = variables.iter().find(|(known, _)| known == name) {
            let quote = if is_quoted { "\"" } else { "" };
            sh += &format!("export {name}={quote}{value}{quote}\n");
            csh += &format!("setenv {name} {quote}{value}{quote}\n");
        }
    }
    for name in UNSET {
        sh += &format!("unset {name}\n");
        csh += &format!("unsetenv {name}\n");
    }

    let stem = format!("slurm_job_{}_resize", job.id);
    for (path, text) in [(format!("{stem}.sh"), sh), (format!("{stem}.csh"), csh)] {
        replace(&path, &text).map_err(|error| {
            Failure::bare(format_args!("Could not create file {path}: {error}"))
                .hint("the job has its new size all the same")
        })?;
    }
    output::line("To reset Slurm environment variables, execute");
    output::line(format_args!("  For bash or sh shells:  . ./{stem}.sh"));
    output::line(format_args!(
        "  For csh shells:         source ./{stem}.csh"
    ));
    Ok(())
}

/// The name can be foreseen, so a link that someone has put there is not followed.
fn replace(path: &str, text: &str) -> io::Result<()> {
    let _ = fs::remove_file(path);
    let mut file = File::options()
        .write(true)
        .create_new(true)
        .mode(0o700)
        .open(path)?;
    file.write_all(text.as_bytes())
}
