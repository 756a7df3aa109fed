//! `scontrol write batch_script JOB [FILE|-]`: saves the script that a job was submitted with.

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_options::words::shortens;
use slalom_protocol::calls;

use super::jobs::job_id;
use super::options::Options;

pub fn write(options: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let kind = &words[0];
    if !shortens(kind, "batch_script", 5) {
        return Err(Failure::bare(format_args!("invalid write argument:{kind}")));
    }
    let Some(id) = words.get(1) else {
        return Err(Failure::bare("too few arguments for keyword:write").hint("name a job"));
    };
    let job = job_id(id)?;
    let (script, _) = connect::client()?
        .call(calls::script(job.clone()))
        .map_err(|refusal| Failure::refused_bare("job script retrieval failed", &refusal))?;

    let file = match words.get(2) {
        Some(file) => file.clone(),
        None => format!("slurm-{job}.sh"),
    };
    if file == "-" {
        output::print(&*script);
        return Ok(0);
    }
    std::fs::write(&file, &*script)
        .map_err(|cause| Failure::bare(format_args!("failed to open file `{file}`: {cause}")))?;
    if !options.style.quiet {
        output::line(format_args!("batch script for job {job} written to {file}"));
    }
    Ok(0)
}
