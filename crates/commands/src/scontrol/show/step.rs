//! `scontrol show step`.

use slalom_client::connect;
use slalom_console::Failure;
use slalom_model::{Fault, JobFilter, JobRef};
use slalom_protocol::calls;
use slalom_render::cell::NULL;
use slalom_render::job::{self, Scene, gres_list};
use slalom_render::step::{self, StepView};

use super::record::{self, Record};
use super::{Style, not_loaded};

const CALL: &str = "slurm_get_job_steps";

pub fn show(name: Option<&str>, style: &Style) -> Result<u8, Failure> {
    let wanted = JobRef::parse_list(name.unwrap_or_default())
        .map_err(|cause| not_loaded(CALL, &Fault::INVALID_JOB.because(cause.to_string())))?;
    let filter = JobFilter {
        jobs: step::jobs_of(&wanted),
        ..JobFilter::default()
    };
    let listing = connect::client()?
        .call(calls::jobs(filter, true))
        .map_err(|refusal| not_loaded(CALL, &refusal))?;
    if !listing.unknown.is_empty() {
        return Err(not_loaded(CALL, &Fault::INVALID_JOB.into()));
    }
    let scene = Scene::new(listing.about.clone());
    let steps = step::select(&listing, &wanted, &scene);
    match (style.notation(), name) {
        (_, Some(name)) if steps.is_empty() => return style.not_found("Job step", name),
        (Some(notation), _) => step::print_json(notation, &steps, &scene)?,
        (None, _) if steps.is_empty() => return style.none("job steps"),
        (None, _) => record::print(steps.into_iter().map(describe), style),
    }
    Ok(0)
}

fn describe(view: StepView) -> Record {
    let (step, totals) = (view.step, view.step.totals());
    let srun = view
        .spec()
        .map(|spec| format!("{}:{}", spec.submit_host, spec.submit_pid));
    let mut out = Record::new();
    out.pair("StepId", view.label())
        .pair("UserId", view.of.job.owner.uid)
        .pair("StartTime", view.of.scene.clock.show(step.started_at))
        .pair("TimeLimit", view.time_limit().to_string());
    out.line()
        .pair("State", step.phase().name())
        .pair("Partition", view.of.partition())
        .pair("NodeList", step.node_list());
    out.line()
        .pair("Nodes", totals.nodes)
        .pair("CPUs", totals.cpus)
        .pair("Tasks", totals.tasks)
        .pair("Name", step.name())
        .pair("Network", NULL);
    out.line().pair("TRES", view.tres());
    out.line().pair("ResvPorts", NULL);
    out.line()
        .pair("CPUFreqReq", "Default")
        .maybe("Dist", view.spec().map(|_| view.distribution()));
    out.line().pair_or("SrunHost:Pid", srun, "(null):0");
    out.line()
        .maybe("CpusPerTres", view.asked(job::cpus_per_tres));
    out.line()
        .maybe("MemPerTres", view.asked(job::memory_per_tres));
    out.line().maybe(
        "TresPerStep",
        view.asked(|resources| gres_list(&resources.gres_per_job)),
    );
    out.line().maybe(
        "TresPerNode",
        view.asked(|resources| gres_list(&resources.gres_per_node)),
    );
    out.line().maybe(
        "TresPerSocket",
        view.asked(|resources| gres_list(&resources.gres_per_socket)),
    );
    out.line()
        .maybe("TresPerTask", view.asked(job::tres_per_task));
    out
}
