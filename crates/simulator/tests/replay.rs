//! Reading traces, and the measures of their replay.

use std::io::Write;

use proptest::prelude::{any, prop, prop_assert, prop_assert_eq, proptest};
use proptest::test_runner::{Config, RngSeed};
use slalom_config::Strategy;
use slalom_simulator::{Replay, Trace, plain_machine, replay, report};

const MACHINE_CPUS: i64 = 8;

/// A job's time of submission, run time, CPUs and time limit.
type SwfJob = (i64, i64, i64, i64);

fn swf(jobs: &[SwfJob]) -> String {
    let mut text = format!("; MaxProcs: {MACHINE_CPUS}\n");
    for (submitted, run, cpus, limit) in jobs {
        text +=
            &format!("1 {submitted} 0 {run} {cpus} 1.5 -1 -1 {limit} -1 1 7 7 -1 -1 -1 -1 -1\n");
    }
    text
}

fn read(text: &str) -> Trace {
    Trace::read(text.as_bytes()).unwrap()
}

fn run(trace: &Trace, strategy: Strategy) -> Replay {
    let mut setup = plain_machine(trace.cpus.unwrap());
    setup.policy.strategy = strategy;
    replay(trace, setup, |_| {})
}

/// EASY backfill as the textbooks have it, with none of the scheduler's code. Returns each job's
/// wait.
fn textbook_easy(jobs: &[SwfJob]) -> Vec<i64> {
    let mut starts: Vec<Option<i64>> = vec![None; jobs.len()];
    for now in 0..20_000 {
        // When the first job that cannot start now will be able to, and its CPUs.
        let mut reservation: Option<(i64, i64)> = None;
        for (index, &(submitted, _, cpus, limit)) in jobs.iter().enumerate() {
            if starts[index].is_some() || submitted > now {
                continue;
            }
            let running = running_at(now, jobs, &starts);
            let free_at = |at: i64| {
                let still_running = running.iter().filter(|(latest_end, _)| *latest_end > at);
                MACHINE_CPUS - still_running.map(|(_, cpus)| cpus).sum::<i64>()
            };
            let keeps_reservation = reservation
                .is_none_or(|(at, reserved)| now + limit <= at || cpus + reserved <= free_at(at));
            if cpus <= free_at(now) && keeps_reservation {
                starts[index] = Some(now);
            } else if reservation.is_none() {
                let ends = running.iter().map(|(latest_end, _)| *latest_end);
                let start = ends.filter(|end| free_at(*end) >= cpus).min();
                reservation = start.map(|at| (at, cpus));
            }
        }
    }
    let waits = jobs
        .iter()
        .zip(starts)
        .map(|((submitted, ..), start)| start.unwrap() - submitted);
    waits.collect()
}

/// For each job that is running: when its time limit ends it at the latest, and its CPUs.
fn running_at(now: i64, jobs: &[SwfJob], starts: &[Option<i64>]) -> Vec<(i64, i64)> {
    let mut running = Vec::new();
    for (&(_, run_seconds, cpus, limit), start) in jobs.iter().zip(starts) {
        if let Some(start) = start
            && start + run_seconds > now
        {
            running.push((start + limit, cpus));
        }
    }
    running
}

#[test]
fn the_measures_of_a_small_trace_are_as_worked_by_hand() {
    let trace = read(&swf(&[
        (0, 100, 6, 100),
        (0, 50, 8, 60),
        (10, 5, 2, 20),
        (10, 999, 9, 999),
        (10, 0, 1, 5),
    ]));
    let fcfs = run(&trace, Strategy::Fcfs).measures();
    assert_eq!(fcfs.max_wait_seconds, 140);
    assert_eq!(fcfs.mean_bounded_slowdown, (1.0 + 3.0 + 14.5) / 3.0);

    let easy = run(&trace, Strategy::Easy);
    assert_eq!(easy.measures().mean_bounded_slowdown, 5.0 / 3.0);
    assert_eq!(easy.measures().utilization, 1010.0 / 1200.0);
    assert_eq!(easy.measures().jobs, 3);
    assert_eq!(easy.skipped.total(), 2);
}

#[test]
fn a_trace_reads_the_same_however_it_was_saved() {
    let clean = swf(&[(5, 100, 6, 90), (0, 50, 8, 60)]);
    let messy = format!(
        "\u{feff}\r\n{}\r\n",
        clean
            .to_lowercase()
            .replace(' ', " \t")
            .replace('\n', "\r\n\r\n")
    );
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(messy.as_bytes()).unwrap();
    assert_eq!(
        Trace::read(&packed.finish().unwrap()[..]).unwrap(),
        read(&clean)
    );
    assert_eq!(
        read(&clean)
            .jobs
            .iter()
            .map(|job| job.run_seconds)
            .collect::<Vec<_>>(),
        [50, 90]
    );
}

#[test]
fn sacct_output_gives_jobs_without_their_steps() {
    let trace = read(
        "JobID|User|Submit|Start|End|Timelimit|AllocCPUS|AllocTRES|\n\
         1|ann|2026-01-01T10:00:00|2026-01-01T10:00:05|2026-01-01T10:10:05|1-00:00:00|4|cpu=4,gres/gpu=1,mem=8G,node=1|\n\
         1.batch||2026-01-01T10:00:05|2026-01-01T10:00:05|2026-01-01T10:10:05||4||\n\
         2_1|bob|2026-01-01T10:01:00|2026-01-01T10:01:00|2026-01-01T10:02:00|Partition_Limit|2||\n\
         3|bob|2026-01-01T10:01:00|None|Unknown|UNLIMITED|0||\n",
    );
    let jobs: Vec<_> = trace
        .jobs
        .iter()
        .map(|job| {
            (
                &*job.user,
                job.run_seconds,
                job.resources.gres_per_job.len(),
            )
        })
        .collect();
    assert_eq!(
        (jobs, trace.cpus, trace.skipped.total()),
        (vec![("ann", 600, 1), ("bob", 60, 0)], Some(6), 1)
    );
}

#[test]
fn sacct_output_may_lack_ids_have_bars_in_names_and_be_joined() {
    let month =
        "JobName|User|Submit|Elapsed|NCPUS\na|b|ann|100|00:01:00|4\nbatch||100|00:01:00|4\n";
    let trace = read(&month.repeat(2));
    assert_eq!(
        trace
            .jobs
            .iter()
            .map(|job| (&*job.user, job.cpus))
            .collect::<Vec<_>>(),
        [("ann", 4); 2]
    );
}

#[test]
fn a_grace_time_ends_on_time_and_a_partition_takes_the_jobs_that_it_had() {
    let mut setup = plain_machine(4);
    setup.nodes[0].name = "n1".into();
    setup.nodes[0].hardware.memory = slalom_model::Megabytes(1000);
    setup.policy.preemption.basis = Some(slalom_config::PreemptBasis::PartitionTier);
    setup.policy.preemption.mode = slalom_model::PreemptMode::Cancel;
    let low = &mut setup.partitions[0];
    low.nodes = vec!["n1".into()];
    low.grace_seconds = 30;
    let urgent = slalom_model::Partition {
        name: "urgent".into(),
        allow_groups: vec!["staff".into()],
        priority_tier: 9,
        is_default: false,
        ..low.clone()
    };
    setup.partitions.push(urgent);
    let trace = read("Partition|Submit|ElapsedRaw|NCPUS\nall|100|9000|4\nurgent|200|60|4\n");
    let waits: Vec<_> = replay(&trace, setup, |_| {})
        .completed
        .iter()
        .map(|job| (job.submitted, job.wait_seconds))
        .collect();
    assert_eq!(waits, [(200, 30)]);
}

#[test]
fn a_bad_line_is_named_by_its_number() {
    for (text, message) in [
        (
            swf(&[(0, 1, 1, 1)]) + "\n2 3 4\n",
            "line 4: a job has 18 fields, and this has 3",
        ),
        (
            swf(&[(0, 1, 1, 1)]).replace("1.5", "x"),
            "line 2: \"x\" is not a number",
        ),
        (
            "Submit|Elapsed|NCPUS\n0|soon|1\n".to_owned(),
            "line 2: \"soon\" is not a valid Elapsed",
        ),
        (
            "JobID|State\n".to_owned(),
            "line 1: sacct's titles should be here, with Submit among them",
        ),
        (
            "User  Submit\n".to_owned(),
            "line 1: \"User\" is not a number; if this is from sacct, give that -P, and not -n",
        ),
        ("1".repeat(100_000), "line 1: it is longer than 65536 bytes"),
    ] {
        assert_eq!(
            Trace::read(text.as_bytes()).unwrap_err().to_string(),
            message
        );
    }
}

#[test]
fn names_stay_text_in_the_report() {
    let page = report(
        "<script>",
        &[(
            "<b>".to_owned(),
            run(&read(&swf(&[(0, 9, 1, 9)])), Strategy::Slurm),
        )],
    );
    assert!(!page.contains("<script>") && !page.contains("<b>") && !page.contains("NaN"));
    assert_eq!(page.matches("<polyline").count(), 3);
}

proptest! {
    #![proptest_config(Config { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn easy_is_the_textbooks_and_every_policy_runs_every_job(
        jobs in prop::collection::vec((0..300_i64, 1..200_i64, 1..=8_i64, 0..200_i64), 1..40),
    ) {
        let mut jobs: Vec<_> = jobs.into_iter().map(|(at, run, cpus, spare)| (at, run, cpus, run + spare)).collect();
        jobs.sort_by_key(|job| job.0);
        let trace = read(&swf(&jobs));
        let mut expected: Vec<_> = jobs.iter().map(|job| job.0).zip(textbook_easy(&jobs)).collect();
        let mut found: Vec<_> = run(&trace, Strategy::Easy).completed.iter().map(|job| (job.submitted, job.wait_seconds)).collect();
        expected.sort_unstable();
        found.sort_unstable();
        prop_assert_eq!(found, expected);
        for strategy in Strategy::ALL {
            prop_assert_eq!(run(&trace, strategy).completed.len(), jobs.len());
        }
    }

    #[test]
    fn any_numbers_are_replayed_or_refused(fields in prop::collection::vec(any::<(i64, u8)>(), 4)) {
        let [at, seconds, cpus, limit] = [0, 1, 2, 3].map(|index| fields[index].0 >> (fields[index].1 % 64));
        if let Ok(trace) = Trace::read(swf(&[(at, seconds, cpus, limit), (0, 5, 8, 5)]).as_bytes()) {
            let replay = run(&trace, Strategy::Adaptive);
            prop_assert!(replay.completed.len() as u64 + replay.skipped.total() == 2);
        }
    }
}
