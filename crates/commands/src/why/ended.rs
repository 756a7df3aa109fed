//! A job's end in plain words, and what such an end usually means.

use slalom_model::{Ending, ExitStatus, Job, Outcome, Shared, Signal, Step, TimeLimit, duration};
use slalom_render::names;
use slalom_render::time::Clock;

/// What shells make of these statuses.
const STATUSES: &[(u8, &str)] = &[
    (
        2,
        "That is often a mistake in a command's arguments, or in the script's syntax.",
    ),
    (
        124,
        "That usually means that the `timeout` command ended something.",
    ),
    (
        126,
        "That usually means that a file could not be executed: check its permissions, and that it is for this machine.",
    ),
    (
        127,
        "That usually means that a command was not found: check its spelling, PATH and the modules loaded.",
    ),
];

const SIGNALS: &[(i32, &str)] = &[
    (
        libc::SIGHUP,
        "The terminal or connection that it depended on was closed.",
    ),
    (libc::SIGINT, "Someone interrupted it, as Ctrl-C does."),
    (
        libc::SIGILL,
        "The program was probably built for a newer processor than this node's.",
    ),
    (
        libc::SIGABRT,
        "The program gave up by itself, as after a failed assertion or an uncaught exception.",
    ),
    (
        libc::SIGBUS,
        "A file that it had mapped probably shrank, or a disk or /dev/shm filled up.",
    ),
    (
        libc::SIGFPE,
        "The program probably divided an integer by zero.",
    ),
    (
        libc::SIGKILL,
        "That is usually the kernel, when memory runs out: `seff` shows the peak, and --mem asks for more.",
    ),
    (libc::SIGUSR1, UNHANDLED),
    (libc::SIGUSR2, UNHANDLED),
    (
        libc::SIGSEGV,
        "The program used memory that is not its own: a bug in it, or a stack that is too small.",
    ),
    (libc::SIGPIPE, "It wrote to a pipe whose reader had gone."),
    (libc::SIGTERM, "Another process asked it to stop."),
    (
        libc::SIGXCPU,
        "It used more processor time than `ulimit -t` allows.",
    ),
    (
        libc::SIGXFSZ,
        "It wrote a larger file than `ulimit -f` allows.",
    ),
];
const UNHANDLED: &str =
    "That signal, as from --signal or scancel, ends a program that has no handler for it.";

/// What follows the job's name in a sentence.
pub fn verdict(job: &Job, outcome: &Outcome, clock: &Clock) -> String {
    let what = match &outcome.ending {
        Ending::Completed => "succeeded".to_owned(),
        Ending::Failed => describe(outcome.exit),
        Ending::LaunchFailed => "could not be started".to_owned(),
        Ending::Cancelled { by: Some(uid) } if *uid == job.owner.uid => {
            format!("was cancelled by {}", job.owner.user)
        }
        Ending::Cancelled { by: Some(uid) } => {
            format!("was cancelled by {}", names::user_name(*uid))
        }
        Ending::Cancelled { by: None } | Ending::DependencyFailed => {
            "was cancelled by Slalom".to_owned()
        }
        Ending::TimedOut => "ran out of time".to_owned(),
        Ending::NodeFailed { node } => format!("lost its node {node}"),
        Ending::OutOfMemory => "ran out of memory".to_owned(),
        Ending::MissedDeadline => "missed its deadline".to_owned(),
        Ending::Requeued => "was sent back to the queue".to_owned(),
        Ending::Preempted => "was preempted".to_owned(),
    };
    let course = match job.run() {
        Some(run) if outcome.ending == Ending::LaunchFailed => {
            format!("on {}", run.allocation.node_list())
        }
        Some(run) => {
            format!(
                "after {} on {}",
                duration::short(run.elapsed_seconds(outcome.at)),
                run.allocation.node_list()
            )
        }
        None => "before it started".to_owned(),
    };
    format!("{what} {course}, at {}", clock.show(outcome.at))
}

fn describe(exit: ExitStatus) -> String {
    match exit.signal {
        0 => format!("failed with exit status {}", exit.code),
        signal => format!("was killed by {}", signal_name(signal)),
    }
}

fn signal_name(number: u8) -> String {
    match Signal(number.into()).to_string() {
        name if name == number.to_string() => format!("signal {number}"),
        name => format!("SIG{name}"),
    }
}

/// What the node or the scheduler recorded, then what to make of it.
pub fn causes(job: &Job, outcome: &Outcome) -> Vec<String> {
    let advice = match (&outcome.ending, job.time_limit) {
        (Ending::Failed, _) => meaning(outcome.exit),
        (Ending::TimedOut, limit @ TimeLimit::Minutes(minutes))
            if outcome.explanation.is_none() =>
        {
            Some(format!(
                "Its limit was {limit}{}; ask for more, as with --time={}.",
                if job.spec.time_limit.is_none() {
                    ", the partition's default"
                } else {
                    ""
                },
                TimeLimit::Minutes(minutes.saturating_mul(2)),
            ))
        }
        (Ending::OutOfMemory, _) => {
            Some("A job asks for more with --mem or --mem-per-cpu.".to_owned())
        }
        (Ending::NodeFailed { .. }, _) if job.spec.requeue == Some(false) => Some(
            "That is not the job's fault. With --requeue it would have started again by itself."
                .to_owned(),
        ),
        (Ending::MissedDeadline, _) => {
            Some("It could no longer finish by its --deadline within its --time.".to_owned())
        }
        (Ending::DependencyFailed, _) => Some(format!(
            "Its dependency could never be met: {}.",
            job.awaited
        )),
        _ => None,
    };
    let recorded = outcome.explanation.as_deref().map(|text| {
        let mut letters = text.trim_end_matches('.').chars();
        letters
            .next()
            .into_iter()
            .flat_map(char::to_uppercase)
            .chain(letters)
            .chain(['.'])
            .collect()
    });
    recorded.into_iter().chain(advice).collect()
}

fn meaning(exit: ExitStatus) -> Option<String> {
    let of_signal = |number: u8| {
        SIGNALS
            .iter()
            .find(|(signal, _)| *signal == i32::from(number))
            .map(|(_, text)| *text)
    };
    match exit {
        ExitStatus {
            signal: 0,
            code: code @ 129..,
        } => {
            let text = of_signal(code - 128)?;
            Some(format!(
                "Status {code} is how a shell reports a command that {} killed. {text}",
                signal_name(code - 128)
            ))
        }
        ExitStatus { signal: 0, code } => STATUSES
            .iter()
            .find(|(status, _)| *status == code)
            .map(|(_, text)| (*text).into()),
        ExitStatus { signal, .. } => of_signal(signal).map(str::to_owned),
    }
}

/// A script goes on after a step fails, so a job can succeed although its work did not.
pub fn failed_step(job: &Job, steps: &[Shared<Step>]) -> Option<String> {
    let (step, outcome) = steps
        .iter()
        .filter(|step| step.spec.is_some())
        .find_map(|step| {
            let outcome = step.outcome.as_ref()?;
            matches!(
                outcome.ending,
                Ending::Failed | Ending::OutOfMemory | Ending::LaunchFailed
            )
            .then_some((step, outcome))
        })?;
    let what = if outcome.ending == Ending::OutOfMemory {
        "ran out of memory".to_owned()
    } else {
        describe(outcome.exit)
    };
    let sentence = format!("Its step {} ({}) {what}.", step.key.step, step.name());
    let is_news = job
        .outcome()
        .is_none_or(|own| own.exit.shell_status() != outcome.exit.shell_status());
    Some(
        meaning(outcome.exit)
            .filter(|_| is_news)
            .map_or(sentence.clone(), |meaning| format!("{sentence} {meaning}")),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_is_recognised_behind_a_shells_status() {
        let direct = meaning(ExitStatus::signal(11)).unwrap();
        let relayed = meaning(ExitStatus::code(139)).unwrap();
        assert!(relayed.contains("SIGSEGV") && relayed.ends_with(&direct));
        assert!(
            meaning(ExitStatus::code(127))
                .unwrap()
                .contains("not found")
        );
    }

    #[test]
    fn nothing_is_made_up_for_a_programs_own_status() {
        assert_eq!(
            [1, 42, 128, 255].map(|code| meaning(ExitStatus::code(code))),
            [None, None, None, None]
        );
        assert_eq!(describe(ExitStatus::signal(40)), "was killed by signal 40");
    }
}
