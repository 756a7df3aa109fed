//! scontrol's verbs, one row each.

use std::fmt::Write;
use std::ops::RangeInclusive;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::{JobAction, SLURM_VERSION};
use slalom_options::words::shortens;

use super::options::{Options, table};
use super::{
    batch_script, config_file, daemons, entity, jobs, local_node, nodes, ping, reboot, show, token,
};

/// Takes the words after the verb, and returns an exit status.
type Action = fn(&mut Options, &[String]) -> Result<u8, Failure>;

pub struct Verb {
    pub name: &'static str,
    /// How many letters of the name are enough.
    shortest: usize,
    /// How many words may follow it.
    word_count: RangeInclusive<usize>,
    pub usage: &'static str,
    /// For a verb that is refused, the reason.
    pub help: &'static str,
    /// `None` for a verb that is refused.
    pub action: Option<Action>,
}

const NONE: RangeInclusive<usize> = 0..=0;
const ONE: RangeInclusive<usize> = 1..=1;
const SOME: RangeInclusive<usize> = 1..=usize::MAX;
const ANY: RangeInclusive<usize> = 0..=usize::MAX;

const fn verb(
    name: &'static str,
    shortest: usize,
    word_count: RangeInclusive<usize>,
    usage: &'static str,
    help: &'static str,
    action: Action,
) -> Verb {
    Verb {
        name,
        shortest,
        word_count,
        usage,
        help,
        action: Some(action),
    }
}

const fn refused(name: &'static str, shortest: usize, why: &'static str) -> Verb {
    Verb {
        name,
        shortest,
        word_count: ANY,
        usage: "",
        help: why,
        action: None,
    }
}

/// A row has the name, the shortest abbreviation, the word count, the usage, the help and the
/// action.
#[rustfmt::skip]
pub const VERBS: &[Verb] = &[
    verb("show", 3, SOME, "KIND [NAME]",
        "show jobs, steps, nodes, partitions, config, hostnames, ...",
        |options, words| show::show(words, &options.style)),
    verb("update", 1, SOME, "JobId=|NodeName=|PartitionName=|ReservationName=... KEY=VALUE...",
        "change a job, node, partition or reservation",
        entity::update),
    verb("create", 2, SOME, "PartitionName=|ReservationName=NAME KEY=VALUE...",
        "add a partition or a reservation",
        entity::create),
    verb("delete", 3, SOME, "PartitionName=|ReservationName=NAME",
        "remove one that has no jobs",
        entity::delete),

    // Jobs.
    verb("hold", 4, SOME, "JOBS | JobName=NAME",
        "keep waiting jobs from starting",
        |options, words| jobs::act(options, words, JobAction::Hold { as_user: false })),
    verb("uhold", 2, SOME, "JOBS | JobName=NAME",
        "the same, but the owner may release them",
        |options, words| jobs::act(options, words, JobAction::Hold { as_user: true })),
    verb("release", 3, SOME, "JOBS | JobName=NAME",
        "let held jobs start",
        |options, words| jobs::act(options, words, JobAction::Release)),
    verb("requeue", 3, SOME, "[Incomplete] JOBS",
        "send running or finished batch jobs back to the queue",
        |options, words| jobs::requeue(options, words, false)),
    verb("requeuehold", 8, SOME, "[Incomplete] [State=SpecialExit] JOBS",
        "the same, and hold them",
        |options, words| jobs::requeue(options, words, true)),
    verb("suspend", 2, SOME, "JOBS",
        "stop running jobs' processes",
        |options, words| jobs::act(options, words, JobAction::Suspend)),
    verb("resume", 3, SOME, "JOBS",
        "continue suspended jobs",
        |options, words| jobs::act(options, words, JobAction::Resume)),
    verb("top", 3, ONE, "JOBS",
        "put jobs ahead of their owner's others, in this order",
        jobs::top),
    verb("notify", 1, 2..=usize::MAX, "JOB MESSAGE...",
        "write a message to a running job's error output",
        jobs::notify),
    verb("wait_job", 2, ONE, "JOB",
        "wait until a job has its nodes",
        jobs::wait_until_running),
    verb("completing", 2, NONE, "",
        "list the jobs whose processes are still ending",
        jobs::list_completing),
    verb("write", 5, 1..=3, "batch_script JOB [FILE|-] | config [FILE]",
        "save a job's script, or the configuration in force",
        write),

    // Nodes and daemons.
    verb("reboot", 3, ANY, "[ASAP] [FORCE] [NextState=RESUME|DOWN] [Reason=TEXT] ALL|NODES",
        "reboot nodes once they are idle",
        reboot::reboot),
    verb("cancel_reboot", 3, ONE, "NODES",
        "withdraw a reboot that has not begun",
        reboot::cancel),
    verb("getaddrs", 4, ONE, "NODES",
        "print the nodes' addresses",
        nodes::print_addresses),
    verb("ping", 3, NONE, "",
        "say which controllers answer",
        ping::ping),
    verb("takeover", 8, 0..=1, "[INDEX]",
        "have a standby lead: the first backup, or SlurmctldHost[INDEX]",
        daemons::take_over),
    verb("token", 3, 0..=2, "[username=NAME] [lifespan=SECONDS]",
        "print a token for slurmrestd",
        token::print),
    verb("reconfigure", 3, NONE, "",
        "have the daemons read the configuration again",
        daemons::reconfigure),
    verb("setdebug", 3, 1..=2, "LEVEL [Nodes=NODES]",
        "set how much the controller logs, or those nodes' agents",
        daemons::set_log_level),
    verb("shutdown", 8, 0..=1, "[slurmctld]",
        "end the daemons, or only the controller",
        daemons::shut_down),

    // This host's node.
    verb("listjobs", 5, 0..=1, "[NODE]",
        "list the jobs that have processes on this host",
        local_node::list_jobs),
    verb("liststeps", 5, 0..=1, "[NODE]",
        "list their steps",
        local_node::list_steps),
    verb("listpids", 1, 0..=2, "[JOB[.STEP]|*] [NODE]",
        "list their processes",
        local_node::list_pids),
    verb("pidinfo", 3, ONE, "PID",
        "say which job a process of this host is in, and when that ends",
        local_node::show_job_of_pid),

    // scontrol itself.
    verb("cluster", 2, 0..=1, "[NAME]",
        "choose the cluster, which must be this one",
        choose_cluster),
    verb("version", 4, NONE, "",
        "show the version",
        |_, _| print(format!("slurm {SLURM_VERSION}\n"))),
    verb("help", 2, NONE, "",
        "show this help",
        |_, _| print(help())),
    verb("all", 2, NONE, "",
        "from now on, as --all",
        |options, _| switch(&mut options.style.all, true)),
    verb("hide", 2, NONE, "",
        "from now on, as --hide",
        |options, _| {
            options.style.hide();
            Ok(0)
        }),
    verb("details", 1, NONE, "",
        "from now on, as --details",
        |options, _| switch(&mut options.style.details, true)),
    verb("oneliner", 1, NONE, "",
        "from now on, as --oneliner",
        |options, _| switch(&mut options.style.one_line, true)),
    verb("quiet", 4, NONE, "",
        "from now on, as --quiet",
        |options, _| switch(&mut options.style.quiet, true)),
    verb("verbose", 4, NONE, "",
        "from now on, as --verbose",
        |options, _| switch(&mut options.verbose, true)),
    verb("exit", 1, NONE, "", "stop reading verbs", |_, _| Ok(0)),
    verb("quit", 4, NONE, "", "the same", |_, _| Ok(0)),

    refused("abort", 5, "`scontrol shutdown` ends the controller, and nothing is ever unsaved"),
    refused("errnumstr", 2, "Slalom's errors have texts and no numbers"),
    refused("fsdampeningfactor", 2,
        "set FairShareDampeningFactor in slurm.conf, and run `scontrol reconfigure`"),
    refused("getent", 4, "jobs look users up on their host; `scontrol liststeps` lists the steps"),
    refused("power", 3, "Slalom does not power nodes up or down"),
    refused("schedloglevel", 3, "`slalom why JOB` gives the scheduler's reasons"),
    refused("setdebugflags", 9, "the log has levels and no topics; see `scontrol setdebug`"),
];

fn find(word: &str) -> Option<&'static Verb> {
    VERBS
        .iter()
        .find(|verb| shortens(word, verb.name, verb.shortest))
}

pub fn ends_session(word: &str) -> bool {
    find(word).is_some_and(|verb| ["exit", "quit"].contains(&verb.name))
}

/// Runs the verb that `word` names or abbreviates, with the words that follow it.
pub fn run(options: &mut Options, word: &str, rest: &[String]) -> Result<u8, Failure> {
    let Some(verb) = find(word) else {
        return Err(Failure::bare(format_args!("invalid keyword: {word}"))
            .hint("`scontrol help` lists the verbs"));
    };
    let Some(action) = verb.action else {
        return Err(Failure::error(format_args!("{} is not supported", verb.name)).hint(verb.help));
    };
    if !verb.word_count.contains(&rest.len()) {
        let has_too_few = rest.len() < *verb.word_count.start();
        let amount = if has_too_few { "few" } else { "many" };
        let line = if has_too_few && ["create", "update", "delete"].contains(&verb.name) {
            format!("too few arguments for {word} keyword")
        } else {
            format!("too {amount} arguments for keyword:{word}")
        };
        let usage = format!("usage: scontrol {} {}", verb.name, verb.usage);
        return Err(Failure::bare(line).hint(usage.trim_end()));
    }
    action(options, rest)
}

fn write(options: &mut Options, words: &[String]) -> Result<u8, Failure> {
    if shortens(&words[0], "config", 6) {
        config_file::write(&words[1..])
    } else {
        batch_script::write(options, words)
    }
}

fn print(text: String) -> Result<u8, Failure> {
    output::print(text);
    Ok(0)
}

fn switch(setting: &mut bool, value: bool) -> Result<u8, Failure> {
    *setting = value;
    Ok(0)
}

fn choose_cluster(_: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let client = connect::client()?;
    if let Some(name) = words.first() {
        connect::check_clusters(&client, name)?;
    }
    Ok(0)
}

fn help() -> String {
    const USAGE_WIDTH: usize = 34;
    const REFUSED_PER_LINE: usize = 7;

    let mut text = table().help() + "\nVerbs:\n";
    let mut refused = Vec::new();
    for verb in VERBS {
        if verb.action.is_none() {
            refused.push(verb.name);
            continue;
        }
        let mut usage = format!("{} {}", verb.name, verb.usage);
        if usage.len() > USAGE_WIDTH {
            let _ = writeln!(text, "  {usage}");
            usage.clear();
        }
        let _ = writeln!(text, "  {usage:USAGE_WIDTH$} {}", verb.help);
    }
    text.push_str("\nVerbs that are not supported:\n");
    for names in refused.chunks(REFUSED_PER_LINE) {
        let _ = writeln!(text, "  {}", names.join(" "));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_option_of_slurms_has_a_row() {
        slalom_test_data::assert_has_every_option("scontrol", &table());
    }

    #[test]
    fn no_verb_hides_another() {
        for verb in VERBS {
            for typed in [
                verb.name,
                &verb.name[..verb.shortest],
                &verb.name.to_uppercase(),
            ] {
                assert_eq!(
                    find(typed).map(|found| found.name),
                    Some(verb.name),
                    "{typed}"
                );
            }
        }
    }

    #[test]
    fn shutting_down_takes_the_whole_word() {
        assert!(find("shut").is_none() && find("").is_none() && find("é").is_none());
    }
}
