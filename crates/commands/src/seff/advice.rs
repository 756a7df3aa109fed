//! What a job like this one should ask for next time.

use slalom_model::{Phase, TimeLimit};

/// Shorter runs say too little about how many CPUs a program can use.
const MIN_SECONDS_FOR_CPU_ADVICE: i64 = 60;
/// Suggestions are rounded up to multiples of these.
const MEMORY_STEP_MEGABYTES: u64 = 100;
const TIME_STEP_MINUTES: u32 = 5;

/// What a job was given, and what it used.
#[derive(Clone, Copy)]
pub struct JobUsage {
    pub phase: Phase,
    pub cpus: u32,
    pub cpu_seconds: f64,
    pub elapsed_seconds: i64,
    pub time_limit: TimeLimit,
    /// The memory allocated on each node, on average.
    pub node_megabytes: u64,
    /// The most that the job may have used on one node at one time.
    pub node_peak_megabytes: u64,
}

/// Doubles a limit that ended the job, or names what a completed job did not need. Only a job that
/// ran to its end shows how little would have done.
pub fn advise(usage: &JobUsage) -> Option<String> {
    match (usage.phase, usage.time_limit) {
        (Phase::Timeout, TimeLimit::Minutes(minutes)) => Some(format!(
            "it ran out of time; try --time={}",
            TimeLimit::Minutes(minutes.saturating_mul(2))
        )),
        (Phase::OutOfMemory, _) => Some(format!(
            "it ran out of memory; try --mem={}M",
            usage.node_megabytes.saturating_mul(2)
        )),
        (Phase::Completed, _) => {
            let suggestions = [less_memory(usage), less_time(usage), fewer_cpus(usage)];
            let suggestions: Vec<_> = suggestions.into_iter().flatten().collect();
            if suggestions.is_empty() {
                return None;
            }
            let list = suggestions.join(" and ");
            Some(format!("next time, {list} would do, and may start sooner"))
        }
        _ => None,
    }
}

/// A quarter more than the peak, if that is at most half of what was asked for.
fn less_memory(usage: &JobUsage) -> Option<String> {
    let peak = usage.node_peak_megabytes;
    let enough = (peak + peak / 4 + 1).next_multiple_of(MEMORY_STEP_MEGABYTES);
    if enough > usage.node_megabytes / 2 {
        return None;
    }
    Some(format!("--mem={enough}M"))
}

/// Half as long again as the job took, if that is less than half of its limit.
fn less_time(usage: &JobUsage) -> Option<String> {
    // A minute of limit for each 40 seconds of running is a margin of a half.
    const RUN_SECONDS_PER_MINUTE: i64 = 40;
    let minutes = u32::try_from(usage.elapsed_seconds / RUN_SECONDS_PER_MINUTE).ok()? + 1;
    let enough = minutes.checked_next_multiple_of(TIME_STEP_MINUTES)?;
    if usage.time_limit <= TimeLimit::Minutes(enough.saturating_mul(2)) {
        return None;
    }
    Some(format!("--time={}", TimeLimit::Minutes(enough)))
}

/// The number of CPUs that were busy on average, if that is at most half of the job's.
fn fewer_cpus(usage: &JobUsage) -> Option<String> {
    if usage.elapsed_seconds < MIN_SECONDS_FOR_CPU_ADVICE {
        return None;
    }
    let average = usage.cpu_seconds / usage.elapsed_seconds as f64;
    let busy = average.ceil().max(1.0) as u32;
    if busy > usage.cpus / 2 {
        return None;
    }
    Some(format!("{busy} of its {} CPUs", usage.cpus))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIGHT: JobUsage = JobUsage {
        phase: Phase::Completed,
        cpus: 8,
        cpu_seconds: 7000.0,
        elapsed_seconds: 1000,
        time_limit: TimeLimit::Minutes(30),
        node_megabytes: 4096,
        node_peak_megabytes: 3000,
    };

    #[test]
    fn a_request_that_fits_draws_no_advice() {
        assert_eq!(advise(&TIGHT), None);
    }

    #[test]
    fn waste_is_named_with_room_to_spare() {
        let loose = JobUsage {
            cpu_seconds: 1500.0,
            time_limit: TimeLimit::Unlimited,
            node_peak_megabytes: 400,
            ..TIGHT
        };
        let advice = "next time, --mem=600M and --time=00:30:00 and 2 of its 8 CPUs would \
                      do, and may start sooner";
        assert_eq!(advise(&loose).unwrap(), advice);
        assert_eq!(
            advise(&JobUsage {
                phase: Phase::Failed,
                ..loose
            }),
            None
        );
    }

    #[test]
    fn a_limit_that_ended_the_job_is_doubled() {
        assert!(
            advise(&JobUsage {
                phase: Phase::Timeout,
                ..TIGHT
            })
            .unwrap()
            .ends_with("--time=01:00:00")
        );
        assert!(
            advise(&JobUsage {
                phase: Phase::OutOfMemory,
                ..TIGHT
            })
            .unwrap()
            .ends_with("--mem=8192M")
        );
    }
}
