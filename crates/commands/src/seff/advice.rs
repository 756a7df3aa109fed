//! What a job like this one should ask for next time.

use slalom_model::{Phase, TimeLimit};

/// Shorter runs say too little about how many CPUs a program can use.
const TELLING_SECONDS: i64 = 60;
const MEMORY_STEP_MEGABYTES: u64 = 100;
const TIME_STEP_MINUTES: u32 = 5;

/// What a job was given, and what it used.
#[derive(Clone, Copy)]
pub struct Footprint {
    pub phase: Phase,
    pub cpus: u32,
    pub cpu_seconds: f64,
    pub elapsed_seconds: i64,
    pub time_limit: TimeLimit,
    pub node_megabytes: u64,
    pub node_peak_megabytes: u64,
}

/// Only a job that ran to its end shows how little would have done.
pub fn advise(footprint: &Footprint) -> Option<String> {
    match (footprint.phase, footprint.time_limit) {
        (Phase::Timeout, TimeLimit::Minutes(minutes)) => Some(format!(
            "it ran out of time; try --time={}",
            TimeLimit::Minutes(minutes.saturating_mul(2))
        )),
        (Phase::OutOfMemory, _) => Some(format!(
            "it ran out of memory; try --mem={}M",
            footprint.node_megabytes.saturating_mul(2)
        )),
        (Phase::Completed, _) => {
            let options: Vec<_> = [memory(footprint), time(footprint), cpus(footprint)]
                .into_iter()
                .flatten()
                .collect();
            (!options.is_empty()).then(|| {
                format!(
                    "next time, {} would do, and may start sooner",
                    options.join(" and ")
                )
            })
        }
        _ => None,
    }
}

/// A quarter more than the peak, if that is at most half of what was asked for.
fn memory(footprint: &Footprint) -> Option<String> {
    let enough = (footprint.node_peak_megabytes + footprint.node_peak_megabytes / 4 + 1)
        .next_multiple_of(MEMORY_STEP_MEGABYTES);
    (enough <= footprint.node_megabytes / 2).then(|| format!("--mem={enough}M"))
}

/// Half as long again as it took.
fn time(footprint: &Footprint) -> Option<String> {
    let enough = (u32::try_from(footprint.elapsed_seconds / 40).ok()? + 1)
        .checked_next_multiple_of(TIME_STEP_MINUTES)?;
    let is_worth_saying = footprint.time_limit > TimeLimit::Minutes(enough.saturating_mul(2));
    is_worth_saying.then(|| format!("--time={}", TimeLimit::Minutes(enough)))
}

fn cpus(footprint: &Footprint) -> Option<String> {
    let busy = (footprint.cpu_seconds / footprint.elapsed_seconds as f64)
        .ceil()
        .max(1.0) as u32;
    let is_wasteful = footprint.elapsed_seconds >= TELLING_SECONDS && busy <= footprint.cpus / 2;
    is_wasteful.then(|| format!("{busy} of its {} CPUs", footprint.cpus))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIGHT: Footprint = Footprint {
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
        let loose = Footprint {
            cpu_seconds: 1500.0,
            time_limit: TimeLimit::Unlimited,
            node_peak_megabytes: 400,
            ..TIGHT
        };
        let advice = "next time, --mem=600M and --time=00:30:00 and 2 of its 8 CPUs would do, and may start sooner";
        assert_eq!(advise(&loose).unwrap(), advice);
        assert_eq!(
            advise(&Footprint {
                phase: Phase::Failed,
                ..loose
            }),
            None
        );
    }

    #[test]
    fn a_limit_that_ended_the_job_is_doubled() {
        assert!(
            advise(&Footprint {
                phase: Phase::Timeout,
                ..TIGHT
            })
            .unwrap()
            .ends_with("--time=01:00:00")
        );
        assert!(
            advise(&Footprint {
                phase: Phase::OutOfMemory,
                ..TIGHT
            })
            .unwrap()
            .ends_with("--mem=8192M")
        );
    }
}
