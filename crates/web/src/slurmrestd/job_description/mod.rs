//! Slurm's description of a job, one row for each field: the option of sbatch that it is in a submission, and the key
//! of `scontrol update` that it is in a change. So values are read, and refused, by the commands' own code.

use serde_json::Value;
use slalom_commands::scontrol::{self, Assignment};
use slalom_model::JobChange;
use slalom_options::Given;
use slalom_render::job_json::MAIL_EVENTS;

use crate::http::error::Problem;
use crate::slurmrestd::fields::Kind::{Any, Flag, Moment, Number, Object, Text, Variables, Words};
use crate::slurmrestd::fields::{self as field, Field, field, given, is_blank, words};

/// The help of a field that has no meaning here, and is refused if it is set.
const REFUSED: &str = "Refused.";

const fn refused(name: &'static str) -> Field {
    field(name, Any).help(REFUSED)
}

#[rustfmt::skip]
const LIMITS: &[Field] = &[
    field("as", Number), field("core", Number), field("cpu", Number), field("data", Number), field("fsize", Number),
    field("memlock", Number), field("nofile", Number), field("nproc", Number), field("rss", Number),
    field("stack", Number),
];

pub const FIELDS: &[Field] = &[
    field("script", Text)
        .help("The batch script, from its #! line on. Its #SBATCH lines are not read."),
    field("argv", Words).help("The script's name, and then its arguments."),
    field("environment", Variables)
        .help("All of the job's variables. Without any, it has those of a login shell."),
    field("rlimits", Object(LIMITS)).help("Soft limits for the job's processes."),
    field("current_working_directory", Text)
        .option("chdir")
        .key("WorkDir")
        .help("A submission needs it."),
    field("account", Text).option("account").key("Account"),
    field("account_gather_frequency", Text).option("acctg-freq"),
    field("admin_comment", Text)
        .key("AdminComment")
        .help("For administrators."),
    field("array", Number).option("array"),
    field("batch_features", Text).option("batch"),
    field("begin_time", Moment).option("begin").key("StartTime"),
    field("burst_buffer", Text).option("bb").key("BurstBuffer"),
    field("cluster_constraint", Text)
        .option("cluster-constraint")
        .key("ClusterFeatures"),
    field("clusters", Text).option("clusters").key("Clusters"),
    field("comment", Text).option("comment").key("Comment"),
    field("constraints", Text)
        .option("constraint")
        .key("Features"),
    field("container", Text).option("container"),
    field("container_id", Text).option("container-id"),
    field("contiguous", Flag)
        .option("contiguous")
        .key("Contiguous"),
    field("core_specification", Number)
        .option("core-spec")
        .key("CoreSpec"),
    field("cpu_binding", Text).option("cpu-bind"),
    field("cpu_binding_flags", Words).option("cpu-bind"),
    field("cpu_frequency", Text).option("cpu-freq"),
    field("cpus_per_task", Number)
        .option("cpus-per-task")
        .key("CPUsPerTask"),
    field("cpus_per_tres", Text)
        .option("cpus-per-gpu")
        .key("CpusPerTres")
        .help("As in gres/gpu:4."),
    field("deadline", Moment).option("deadline").key("Deadline"),
    field("delay_boot", Number)
        .option("delay-boot")
        .key("DelayBoot"),
    field("dependency", Text)
        .option("dependency")
        .key("Dependency"),
    field("distribution", Text).option("distribution"),
    field("distribution_plane_size", Number)
        .option("distribution")
        .help("The SIZE of plane=SIZE."),
    field("end_time", Moment).key("EndTime"),
    field("excluded_nodes", Words)
        .option("exclude")
        .key("ExcNodeList"),
    field("extra", Text).option("extra").key("Extra"),
    field("flags", Words)
        .help("KILL_INVALID_DEPENDENCY, SPREAD_JOB, GRES_BINDING_ENFORCED and the like."),
    field("group_id", Number).option("gid"),
    field("hold", Flag)
        .option("hold")
        .help("In a change, false releases the job."),
    field("kill_on_node_fail", Flag).help("False is --no-kill."),
    field("kill_warning_delay", Number).help("The SECONDS of --signal."),
    field("kill_warning_flags", Words)
        .help("BATCH_JOB and RESERVATION_JOB are the B and R of --signal."),
    field("kill_warning_signal", Number).option("signal"),
    field("licenses", Text).option("licenses").key("Licenses"),
    field("mail_type", Words)
        .option("mail-type")
        .key("MailType"),
    field("mail_user", Text).option("mail-user").key("MailUser"),
    field("maximum_nodes", Number).help("The MAX of --nodes."),
    field("mcs_label", Text).option("mcs-label").key("MCSLabel"),
    field("memory_binding", Text).option("mem-bind"),
    field("memory_per_cpu", Number)
        .option("mem-per-cpu")
        .key("MinMemoryCPU"),
    field("memory_per_node", Number)
        .option("mem")
        .key("MinMemoryNode"),
    field("memory_per_tres", Text)
        .option("mem-per-gpu")
        .key("MemPerTres")
        .help("As in gres/gpu:8000."),
    field("minimum_cpus", Number)
        .key("NumCPUs")
        .help("A submission gets tasks, or CPUs for each, to come to as many."),
    field("minimum_cpus_per_node", Number)
        .option("mincpus")
        .key("MinCPUsNode"),
    field("minimum_nodes", Number).help("The MIN of --nodes."),
    field("name", Text).option("job-name").key("JobName"),
    field("network", Text).option("network"),
    field("nice", Number).option("nice").key("Nice"),
    field("nodes", Number).option("nodes").key("NumNodes"),
    field("ntasks_per_tres", Number).option("ntasks-per-gpu"),
    field("oom_kill_step", Number).option("oom-kill-step"),
    field("open_mode", Words).option("open-mode"),
    field("overcommit", Flag).option("overcommit"),
    field("partition", Text)
        .option("partition")
        .key("Partition"),
    field("power_flags", Words).option("power"),
    field("prefer", Text).option("prefer").key("Prefer"),
    field("priority", Number)
        .option("priority")
        .key("Priority")
        .help("In a change, infinite releases the job."),
    field("profile", Words).option("profile"),
    field("qos", Text).option("qos").key("QOS"),
    field("reboot", Flag).option("reboot").key("Reboot"),
    field("requeue", Flag).option("requeue").key("Requeue"),
    field("required_nodes", Words)
        .option("nodelist")
        .key("ReqNodeList"),
    field("required_switches", Number)
        .option("switches")
        .key("Switches"),
    field("reservation", Text)
        .option("reservation")
        .key("ReservationName"),
    field("reserve_ports", Number).option("resv-ports"),
    field("segment_size", Number).option("segment"),
    field("shared", Words)
        .key("OverSubscribe")
        .help("none is --exclusive; also oversubscribe, user, mcs and topo."),
    field("sockets_per_node", Number)
        .option("sockets-per-node")
        .key("ReqSockets"),
    field("standard_error", Text).option("error").key("StdErr"),
    field("standard_input", Text).option("input").key("StdIn"),
    field("standard_output", Text)
        .option("output")
        .key("StdOut"),
    field("tasks", Number).option("ntasks").key("NumTasks"),
    field("tasks_per_core", Number).option("ntasks-per-core"),
    field("tasks_per_node", Number)
        .option("ntasks-per-node")
        .key("TasksPerNode"),
    field("tasks_per_socket", Number).option("ntasks-per-socket"),
    field("temporary_disk_per_node", Number)
        .option("tmp")
        .key("MinTmpDiskNode"),
    field("thread_specification", Number)
        .option("thread-spec")
        .key("ThreadSpec"),
    field("threads_per_core", Number)
        .option("threads-per-core")
        .key("ReqThreads"),
    field("time_limit", Number).option("time").key("TimeLimit"),
    field("time_minimum", Number)
        .option("time-min")
        .key("TimeMin"),
    field("tres_bind", Text).option("tres-bind"),
    field("tres_freq", Text).option("gpu-freq"),
    field("tres_per_job", Text)
        .option("gpus")
        .key("TresPerJob")
        .help("As in gres/gpu:2."),
    field("tres_per_node", Text)
        .option("gres")
        .key("TresPerNode"),
    field("tres_per_socket", Text)
        .option("gpus-per-socket")
        .key("TresPerSocket")
        .help("As in gres/gpu:2."),
    field("tres_per_task", Text)
        .option("tres-per-task")
        .key("TresPerTask"),
    field("user_id", Number).option("uid"),
    field("wait_all_nodes", Flag).help("A job always starts with all its nodes ready."),
    field("wait_for_switch", Number)
        .key("wait-for-switch")
        .help("The WAIT of --switches, in seconds."),
    field("wckey", Text).option("wckey").key("WCKey"),
    refused("allocation_node_list"),
    refused("allocation_node_port"),
    refused("crontab"),
    refused("hetjob_group"),
    refused("immediate"),
    refused("job_id"),
    refused("maximum_cpus"),
    refused("memory_binding_type"),
    refused("minimum_boards_per_node"),
    refused("minimum_sockets_per_board"),
    refused("selinux_context"),
    refused("site_factor"),
    refused("spank_environment"),
    refused("tasks_per_board"),
    refused("x11"),
];

/// The words of `flags`, each with the option and the value that it is.
const FLAGS: &[(&str, &str, &str)] = &[
    ("KILL_INVALID_DEPENDENCY", "kill-on-invalid-dep", "yes"),
    ("NO_KILL_INVALID_DEPENDENCY", "kill-on-invalid-dep", "no"),
    ("GRES_BINDING_ENFORCED", "gres-flags", "enforce-binding"),
    ("GRES_BINDING_DISABLED", "gres-flags", "disable-binding"),
    ("SPREAD_JOB", "spread-job", ""),
    ("PREFER_MINIMUM_NODE_COUNT", "use-min-nodes", ""),
    ("STEPMGR_ENABLED", "stepmgr", ""),
    ("SPREAD_SEGMENTS", "spread-segments", ""),
    ("CONSOLIDATE_SEGMENTS", "consolidate-segments", ""),
    ("EXPEDITED_REQUEUE", "requeue", "expedited"),
];

/// On a command line a list of nodes may name a file, which here would be read with the server's rights.
pub fn check_names_no_file(field: &Field, text: &str) -> Result<(), Problem> {
    match matches!(field.option, Some("nodelist" | "exclude")) && text.contains('/') {
        true => Err(Problem::unusable(field.name, "a node's name has no slash")),
        false => Ok(()),
    }
}

/// The field's value in the words of a command line, where those differ.
fn spelled(field: &Field, job: &Value) -> Result<Option<String>, Problem> {
    let part = |name: &str| field::text(&job[name]).filter(|text| !text.is_empty());
    let text = match (field.name, field.text(job)) {
        ("nodes", None) => match (part("minimum_nodes"), part("maximum_nodes")) {
            (min, Some(max)) => format!("{}-{max}", min.as_deref().unwrap_or("1")),
            (min, None) => return Ok(min),
        },
        (_, None) => return Ok(None),
        (_, Some(_)) if field.help == REFUSED && !is_blank(&job[field.name]) => {
            return Err(Problem::unusable(
                field.name,
                format_args!("{} is not supported", field.name),
            ));
        }
        ("current_working_directory", Some(path)) if !path.starts_with('/') => {
            return Err(Problem::unusable(
                field.name,
                "the working folder's path must begin with /",
            ));
        }
        ("mail_type", Some(text)) => MAIL_EVENTS
            .iter()
            .fold(text, |text, (typed, in_json)| text.replace(in_json, typed)),
        (_, Some(text)) => text,
    };
    check_names_no_file(field, &text).map(|()| Some(text))
}

/// `gres/gpu:a100:2` as `a100:2`.
fn of_gpus(field: &Field, text: &str) -> Result<String, Problem> {
    let kinds = ["gres/gpu:", "gres/gpu=", "gres:gpu:", "gpu:", "gpu="];
    let amount = |item: &str| {
        kinds
            .iter()
            .find_map(|kind| item.trim().strip_prefix(kind))
            .map(str::to_owned)
    };
    let amounts: Option<Vec<_>> = text.split([',', ';']).map(amount).collect();
    Ok(amounts
        .ok_or_else(|| Problem::unusable(field.name, "only GPUs are counted so, as in gres/gpu:2"))?
        .join(","))
}

/// The options of sbatch that one field of a submission comes to.
pub fn options(field: &Field, job: &Value) -> Result<Vec<Given>, Problem> {
    let part = |name: &str| field::text(&job[name]).filter(|text| !text.is_empty());
    let unknown = |word: &str| {
        Problem::unusable(
            field.name,
            format_args!("{word:?} is not supported in {}", field.name),
        )
    };
    let Some(text) = spelled(field, job)?.filter(|text| !text.is_empty()) else {
        return Ok(Vec::new());
    };
    let text = match field.name {
        "requeue" if text == "no" => return Ok(vec![given("no-requeue", "")]),
        "kill_on_node_fail" if text == "no" => return Ok(vec![given("no-kill", "")]),
        "end_time" => {
            return Err(Problem::unusable(
                field.name,
                "a new job takes time_limit or deadline",
            ));
        }
        "flags" => {
            let option = |word: &String| {
                let found = FLAGS
                    .iter()
                    .find(|(name, ..)| name.eq_ignore_ascii_case(word));
                found
                    .map(|(_, long, value)| given(long, value))
                    .ok_or_else(|| unknown(word))
            };
            return words(&job["flags"]).iter().map(option).collect();
        }
        "shared" if text == "none" => return Ok(vec![given("exclusive", "")]),
        "shared" => return Ok(vec![given("exclusive", &text)]),
        _ if matches!(field.kind, Flag) => return Ok(Vec::from_iter(field.given(job))),
        "cpus_per_tres" | "memory_per_tres" | "tres_per_job" | "tres_per_socket" => {
            of_gpus(field, &text)?
        }
        // For sbatch these two are a request to list the kinds.
        "tres_per_node" if matches!(text.as_str(), "help" | "list") => return Err(unknown(&text)),
        "distribution_plane_size" => format!("plane={text}"),
        "required_switches" => match part("wait_for_switch") {
            Some(seconds) => format!("{text}@0:{seconds}"),
            None => text,
        },
        "kill_warning_signal" => {
            let letter = |word: &String| match word.as_str() {
                "BATCH_JOB" => Ok('B'),
                "RESERVATION_JOB" => Ok('R'),
                _ => Err(unknown(word)),
            };
            let letters = words(&job["kill_warning_flags"])
                .iter()
                .map(letter)
                .collect::<Result<String, _>>()?;
            let delay = part("kill_warning_delay")
                .map_or_else(String::new, |seconds| format!("@{seconds}"));
            format!(
                "{letters}{}{text}{delay}",
                if letters.is_empty() { "" } else { ":" }
            )
        }
        _ => text,
    };
    Ok(Vec::from_iter(field.option.map(|long| given(long, &text))))
}

/// What a description changes in a job that exists, and whether it is to be held or released.
pub fn changes(job: &Value) -> Result<(Vec<JobChange>, Option<bool>), Problem> {
    let (mut changes, mut hold) = (Vec::new(), job["hold"].as_bool());
    for field in FIELDS {
        let Some(text) = spelled(field, job)? else {
            continue;
        };
        let value = match (field.name, text.as_str()) {
            ("hold" | "minimum_nodes" | "maximum_nodes", _) | ("shared", "") => continue,
            ("priority", "INFINITE") => {
                hold = Some(false);
                continue;
            }
            ("shared", "none") => "no",
            ("shared", "oversubscribe") => "yes",
            (_, text) => text,
        };
        match field.key {
            Some(key) => {
                let change = scontrol::job_change(Assignment { key, value });
                changes.push(change.map_err(|failure| Problem::from(failure).at(field.name))?);
            }
            None if is_blank(&job[field.name]) => {}
            None => {
                return Err(Problem::unusable(
                    field.name,
                    format_args!("{} cannot be changed", field.name),
                ));
            }
        }
    }
    Ok((changes, hold))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_names_an_option_and_a_key_that_exist() {
        let table = slalom_commands::sbatch::table();
        for long in FIELDS
            .iter()
            .filter_map(|field| field.option)
            .chain(FLAGS.iter().map(|(_, long, _)| *long))
        {
            assert!(table.rows.iter().any(|row| row.long == long), "--{long}");
        }
        for key in FIELDS.iter().filter_map(|field| field.key) {
            let hints = scontrol::job_change(Assignment { key, value: "1" })
                .err()
                .map(|failure| failure.hints);
            assert!(
                !hints
                    .unwrap_or_default()
                    .concat()
                    .starts_with("write one of"),
                "{key}"
            );
        }
    }
}
