//! The programs that srun runs on its own host before and after the step: the user's, or else the site's.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use slalom_console::{Failure, output};
use slalom_model::Job;
use slalom_model::environment::{Environment, job_variables};

use super::Srun;

const LOOK_INTERVAL: Duration = Duration::from_millis(5);

fn choose<'a>(own: &'a Option<OsString>, site: &'a Option<PathBuf>) -> Option<&'a OsStr> {
    let program = own
        .as_deref()
        .or(site.as_ref().map(|path| path.as_os_str()));
    program.filter(|program| !program.is_empty() && !program.eq_ignore_ascii_case("none"))
}

impl Srun {
    pub(super) fn run_prolog(&self, job: &Job) -> Result<(), Failure> {
        let site = &self.client.contact().hooks;
        let Some(program) = choose(&self.options.prolog, &site.srun_prolog) else {
            return Ok(());
        };
        let ran = self.run_hook("prolog", program, site.prolog_timeout_seconds, job);
        ran.map_err(|cause| {
            Failure::error(format_args!(
                "the srun prolog {} {cause}. Aborting step.",
                program.display()
            ))
        })
    }

    pub(super) fn run_epilog(&self, job: &Job) {
        let site = &self.client.contact().hooks;
        let Some(program) = choose(&self.options.epilog, &site.srun_epilog) else {
            return;
        };
        if let Err(cause) = self.run_hook("epilog", program, site.epilog_timeout_seconds, job) {
            output::error(format_args!(
                "the srun epilog {} {cause}",
                program.display()
            ));
        }
    }

    fn run_hook(
        &self,
        kind: &str,
        program: &OsStr,
        timeout_seconds: Option<u32>,
        job: &Job,
    ) -> Result<(), String> {
        let mut environment = Environment::default();
        environment.set_all(job_variables(job, &self.client.contact().cluster_name));
        environment.set("SLURM_SCRIPT_CONTEXT", format!("{kind}_srun"));
        let variables = environment
            .iter()
            .map(|(name, value)| (OsStr::from_bytes(name), OsStr::from_bytes(value)));
        let child = Command::new(program)
            .args(&self.words)
            .envs(variables)
            .spawn();
        match child.and_then(|child| wait(child, timeout_seconds)) {
            Ok(Some(status)) if status.success() => Ok(()),
            Ok(Some(status)) => Err(format!("ended with {status}")),
            Ok(None) => Err("ran out of time".into()),
            Err(error) => Err(format!("cannot be run: {error}")),
        }
    }
}

/// `None` if it had to be killed. It stays in srun's process group, so that it has the terminal and its Ctrl-C.
fn wait(mut child: Child, timeout_seconds: Option<u32>) -> io::Result<Option<ExitStatus>> {
    let Some(seconds) = timeout_seconds else {
        return child.wait().map(Some);
    };
    let deadline = Instant::now() + Duration::from_secs(seconds.into());
    while child.try_wait()?.is_none() {
        if Instant::now() >= deadline {
            return child.kill().and_then(|()| child.wait()).map(|_| None);
        }
        std::thread::sleep(LOOK_INTERVAL);
    }
    child.try_wait()
}
