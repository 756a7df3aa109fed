//! The programs that srun runs on its own host before and after the step: the user's, or else the site's.

use std::ffi::{OsStr, OsString};
use std::io;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use slalom_model::Job;
use slalom_model::environment::{Environment, job_variables};

use super::Srun;
use crate::output;

const LOOK_INTERVAL: Duration = Duration::from_millis(5);

impl Srun {
    pub(super) fn run_prolog(&self, job: &Job) {
        let site = &self.client.contact().hooks;
        let program = self.options.prolog.clone().or(site.srun_prolog.clone().map(OsString::from));
        program.iter().for_each(|program| self.run_hook("prolog", program, site.prolog_timeout_seconds, job));
    }

    pub(super) fn run_epilog(&self, job: &Job) {
        let site = &self.client.contact().hooks;
        let program = self.options.epilog.clone().or(site.srun_epilog.clone().map(OsString::from));
        program.iter().for_each(|program| self.run_hook("epilog", program, site.epilog_timeout_seconds, job));
    }

    /// As in Slurm, its failure does not stop the step.
    fn run_hook(&self, kind: &str, program: &OsStr, timeout_seconds: Option<u32>, job: &Job) {
        use std::os::unix::ffi::OsStrExt;
        if program.eq_ignore_ascii_case("none") {
            return;
        }
        let mut environment = Environment::default();
        environment.set_all(job_variables(job, &self.client.contact().cluster_name));
        environment.set("SLURM_SCRIPT_CONTEXT", format!("{kind}_srun"));
        let variables = environment.iter().map(|(name, value)| (OsStr::from_bytes(name), OsStr::from_bytes(value)));
        let child = Command::new(program).args(&self.words).envs(variables).spawn();
        if let Err(error) = child.and_then(|child| wait(child, timeout_seconds)) {
            output::error(format_args!("cannot run the {kind} {}: {error}", program.display()));
        }
    }
}

fn wait(mut child: Child, timeout_seconds: Option<u32>) -> io::Result<()> {
    let Some(seconds) = timeout_seconds else { return child.wait().map(drop) };
    let deadline = Instant::now() + Duration::from_secs(seconds.into());
    while child.try_wait()?.is_none() {
        if Instant::now() >= deadline {
            child.kill().and_then(|()| child.wait())?;
            return Err(io::Error::other(format!("it was killed after {seconds} s")));
        }
        std::thread::sleep(LOOK_INTERVAL);
    }
    Ok(())
}
