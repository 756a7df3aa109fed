//! `scontrol show job`.

use nix::unistd::getuid;
use slalom_client::connect;
use slalom_console::Failure;
use slalom_model::paths::{self, Stream};
use slalom_model::{
    Fault, Job, JobFilter, JobRef, KeptOption, MemoryRequest, NodeShare, duration, hostlist,
};
use slalom_protocol::calls;
use slalom_render::cell::{NULL, joined};
use slalom_render::job::{self, JobView, Scene, count_or_any, gres_list};
use slalom_render::{job_json, node};

use super::record::{self, Record};
use super::{Style, not_loaded};

pub fn show(name: Option<&str>, style: &Style) -> Result<u8, Failure> {
    let wanted = JobRef::parse_list(name.unwrap_or_default()).map_err(|cause| {
        not_loaded(
            "scontrol_print_job",
            &Fault::INVALID_JOB.because(cause.to_string()),
        )
    })?;
    let client = connect::client()?;
    let filter = JobFilter {
        jobs: wanted.clone(),
        ..JobFilter::default()
    };
    let mut listing = client
        .call(calls::jobs(filter, false))
        .map_err(|refusal| not_loaded("slurm_load_jobs", &refusal))?;
    job::narrow(&mut listing.jobs, &wanted);
    let hidden = &listing.about.hidden_partitions;
    let sees_all = style.all || name.is_some() || getuid().is_root();
    let is_listed =
        |job: &&Job| sees_all || !job.partitions().iter().all(|name| hidden.contains(name));
    let mut jobs: Vec<&Job> = listing
        .jobs
        .iter()
        .map(|job| &**job)
        .filter(is_listed)
        .collect();
    let scene = Scene::new(listing.about.clone());
    jobs.sort_by_key(|job| JobView::new(job, &scene).rank());
    match style.notation() {
        _ if jobs.is_empty() && !listing.unknown.is_empty() => {}
        Some(notation) => job_json::print(notation, &client, &jobs, &scene)?,
        None if jobs.is_empty() => return style.none("jobs"),
        None => record::print(
            jobs.iter()
                .map(|job| describe(JobView::new(job, &scene), style.details)),
            style,
        ),
    }
    listing.unknown.iter().try_fold(0, |_, unmatched| {
        match job::is_unheard_of(&client, unmatched) {
            Ok(false) => style.not_found("Job", &unmatched.to_string()),
            Ok(true) => Err(not_loaded("slurm_load_jobs", &Fault::INVALID_JOB.into())),
            Err(refusal) => Err(not_loaded("slurm_load_jobs", &refusal)),
        }
    })
}

pub(super) fn describe(view: JobView, details: bool) -> Record {
    let mut out = Record::new();
    identity(&mut out, view);
    out.line().maybe(
        "DerivedExitCode",
        details.then(|| view.derived_exit().to_string()),
    );
    times(&mut out, view);
    placement(&mut out, view);
    if details {
        shares(&mut out, view);
    }
    request(&mut out, view);
    files(&mut out, view);
    rarer_options(&mut out, view);
    out
}

fn identity(out: &mut Record, view: JobView) {
    let (job, spec, owner) = (view.job, &view.job.spec, &view.job.owner);
    out.pair("JobId", job.id.0)
        .maybe("ArrayJobId", job.array.as_ref().map(|array| array.id.0))
        .maybe(
            "ArrayTaskId",
            view.folded_tasks()
                .or(view.task.map(|task| task.to_string())),
        )
        .maybe("ArrayTaskThrottle", view.throttle())
        .maybe("HetJobId", job.components.map(|all| all.leader.0))
        .maybe("HetJobOffset", job.component())
        .pair("JobName", &spec.name);
    if let Some(all) = job.components {
        out.line().pair("HetJobIdSet", all.id_set());
    }
    out.line()
        .pair("UserId", format!("{}({})", owner.user, owner.uid))
        .pair("GroupId", format!("{}({})", owner.group, owner.gid))
        .pair_or("MCS_label", view.kept(KeptOption::McsLabel), "N/A");
    out.line()
        .pair("Priority", job.priority())
        .pair("Nice", spec.nice)
        .pair_or("Account", job.admitted.account.as_ref(), NULL)
        .pair_or("QOS", job.admitted.qos.as_ref(), NULL)
        .maybe("WCKey", view.kept(KeptOption::Wckey));
    out.line()
        .pair("JobState", job.phase().name())
        .pair("Reason", view.reason().replace(' ', "_"))
        .maybe("FailedNode", view.failed_node())
        .pair_or("Dependency", view.dependency(), NULL);
    out.line()
        .pair("Requeue", view.may_requeue())
        .pair("Restarts", job.attempt)
        .pair("BatchFlag", spec.batch().is_some())
        .pair("Reboot", view.kept(KeptOption::Reboot).is_some())
        .pair("ExitCode", view.exit().to_string());
}

fn times(out: &mut Record, view: JobView) {
    let (job, clock) = (view.job, &view.scene.clock);
    out.line()
        .pair("RunTime", duration::long(view.elapsed_seconds()))
        .pair("TimeLimit", job.time_limit.to_string())
        .pair_or(
            "TimeMin",
            job.spec.time_min.map(|limit| limit.to_string()),
            "N/A",
        );
    out.line()
        .pair("SubmitTime", clock.show(job.submitted_at))
        .pair("EligibleTime", clock.show_or(job.eligible_at, "Unknown"));
    out.line()
        .pair("AccrueTime", clock.show_or(job.eligible_at, "Unknown"));
    out.line()
        .pair("StartTime", clock.show_or(view.start(), "Unknown"))
        .pair("EndTime", clock.show_or(view.end(), "Unknown"))
        .pair("Deadline", clock.show_or(job.spec.deadline, "N/A"));
    out.line()
        .maybe("PreemptTime", view.preempted_at().map(|at| clock.show(at)));
    out.line()
        .pair("SuspendTime", clock.show_or(view.suspended_at(), "None"))
        .pair("SecsPreSuspend", view.seconds_before_suspension())
        .pair("LastSchedEval", clock.show(view.evaluated_at()))
        .pair("Scheduler", "Main");
}

fn placement(out: &mut Record, view: JobView) {
    let (spec, resources, totals) = (&view.job.spec, view.resources(), view.totals());
    let hosts = |names: &[String]| (!names.is_empty()).then(|| hostlist::fold(names));
    let [cores, threads, per_socket, per_core] = [
        resources.cores_per_socket,
        resources.threads_per_core,
        resources.tasks_per_socket,
        resources.tasks_per_core,
    ]
    .map(count_or_any);
    out.line().pair("Partition", view.partition()).pair(
        "AllocNode:Sid",
        format!("{}:{}", spec.submit_host, spec.submit_session),
    );
    out.line()
        .pair_or("ReqNodeList", hosts(&resources.required_nodes), NULL)
        .pair_or("ExcNodeList", hosts(&resources.excluded_nodes), NULL);
    out.line()
        .pair("NodeList", hostlist::fold(view.nodes()))
        .maybe("SchedNodeList", view.job.planned_nodes());
    out.line().maybe("BatchHost", view.first_node());
    out.line()
        .pair(
            "NumNodes",
            view.max_nodes()
                .map_or(view.node_count().to_string(), |max| {
                    format!("{}-{max}", totals.nodes)
                }),
        )
        .pair("NumCPUs", totals.cpus)
        .pair("NumTasks", totals.tasks)
        .pair("CPUs/Task", view.cpus_per_task())
        .pair("ReqB:S:C:T", format!("0:0:{cores}:{threads}"));
    out.line().pair("ReqTRES", view.requested_tres());
    out.line().pair_or("AllocTRES", view.allocated_tres(), NULL);
    out.line()
        .pair_or("Socks/Node", resources.sockets_per_node, "*")
        .pair(
            "NtasksPerN:B:S:C",
            format!(
                "{}:0:{per_socket}:{per_core}",
                resources.tasks_per_node.unwrap_or(0)
            ),
        )
        .pair_or("CoreSpec", view.kept_number(KeptOption::CoreSpec), "*");
}

/// What the job holds of each node, with neighbours that are alike on one line.
fn shares(out: &mut Record, view: JobView) {
    let Some(held) = view.job.allocation() else {
        return;
    };
    out.line()
        .pair_or("JOB_GRES", joined(&held.totals().gres), NULL);
    let are_alike =
        |a: &NodeShare, b: &NodeShare| (&a.cpus, a.memory, &a.gres) == (&b.cpus, b.memory, &b.gres);
    for alike in held.nodes.chunk_by(are_alike) {
        out.line()
            .blanks(2)
            .pair(
                "Nodes",
                hostlist::fold(alike.iter().map(|share| &share.node)),
            )
            .pair("CPU_IDs", alike[0].cpus.to_string())
            .pair("Mem", alike[0].memory.0.to_string())
            .pair_or("GRES", node::gres_in_use(&alike[0].gres), "");
    }
}

fn request(out: &mut Record, view: JobView) {
    let resources = view.resources();
    let is_per_cpu = matches!(resources.memory, Some(MemoryRequest::PerCpu(_)));
    out.line()
        .pair("MinCPUsNode", view.min_cpus_per_node())
        .pair(
            if is_per_cpu {
                "MinMemoryCPU"
            } else {
                "MinMemoryNode"
            },
            view.min_memory().to_string(),
        )
        .pair(
            "MinTmpDiskNode",
            resources.tmp_disk.unwrap_or_default().to_string(),
        );
    out.line()
        .pair_or("Features", view.features(), NULL)
        .pair("DelayBoot", duration::long(view.boot_delay_seconds()));
    out.line().maybe("Prefer", view.preferred_features());
    out.line()
        .maybe("Reservation", view.job.admitted.reservation.as_ref());
    out.line()
        .pair("OverSubscribe", view.oversubscribe())
        .pair("Exclusive", view.exclusive())
        .pair("Contiguous", resources.contiguous)
        .pair_or("Licenses", view.licenses(), NULL)
        .pair_or("LicensesAlloc", view.allocated_licenses(), NULL)
        .pair_or("Network", view.kept(KeptOption::Network), NULL);
}

fn files(out: &mut Record, view: JobView) {
    let spec = &view.job.spec;
    out.line().pair_or("Command", spec.command.as_deref(), NULL);
    out.line().pair("SubmitLine", &spec.submit_line);
    out.line().pair("WorkDir", &*spec.work_dir);
    out.line()
        .maybe("CronJob", spec.cron.as_ref().map(|_| "Yes"));
    out.maybe(
        "CrontabSpec",
        spec.cron
            .as_deref()
            .map(|schedule| format!("\"{schedule}\"")),
    );
    out.line()
        .maybe("AdminComment", view.kept(KeptOption::AdminComment))
        .blanks(1);
    out.line()
        .maybe("SystemComment", view.system_comment())
        .blanks(1);
    out.line().maybe("Comment", spec.comment.as_ref()).blanks(1);
    out.line()
        .maybe("Extra", view.kept(KeptOption::Extra))
        .blanks(1);
    for (key, stream) in [
        ("StdErr", Stream::Error),
        ("StdIn", Stream::Input),
        ("StdOut", Stream::Output),
    ] {
        out.line().maybe(key, paths::expanded(view.job, stream));
    }
}

fn rarer_options(out: &mut Record, view: JobView) {
    let (spec, resources) = (&view.job.spec, view.resources());
    let switches = view.switches();
    let yes_or_no = |fact| if fact { "Yes" } else { "No" };
    let lines = [
        (
            "Switches",
            switches.map(|count| format!("{count}@{}", duration::long(view.switch_wait_seconds()))),
        ),
        // Slurm's spelling.
        (
            "KillOInInvalidDependent",
            spec.kill_on_invalid_dependency
                .map(yes_or_no)
                .map(String::from),
        ),
        ("SpreadJob", resources.spread.then(|| "Yes".to_owned())),
        ("CpusPerTres", job::cpus_per_tres(resources)),
        ("MemPerTres", job::memory_per_tres(resources)),
        ("TresBind", view.tres_bind()),
        ("TresFreq", view.tres_frequency()),
        ("TresPerJob", gres_list(&resources.gres_per_job)),
        ("TresPerNode", gres_list(&resources.gres_per_node)),
        ("TresPerSocket", gres_list(&resources.gres_per_socket)),
        ("TresPerTask", job::tres_per_task(resources)),
        (
            "NtasksPerTRES",
            resources.tasks_per_gpu.map(|tasks| tasks.to_string()),
        ),
    ];
    for (key, value) in lines {
        out.line().maybe(key, value);
    }
    for option in KeptOption::ALL {
        if let Some(key) = option.scontrol_key() {
            out.line().maybe(key, view.kept(*option));
        }
    }
    if !spec.mail_events.is_empty() {
        out.line()
            .pair("MailUser", view.mail_user())
            .pair("MailType", spec.mail_events.to_string());
    }
}
