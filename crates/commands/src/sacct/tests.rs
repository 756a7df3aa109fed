//! sacct's lines and choices, for made-up jobs.

use slalom_model::*;
use slalom_render::columns::{Layout, Separation};
use slalom_render::samples::{self, NOW};

use super::*;

fn options(line: &str) -> Options {
    table()
        .parse(line.split_whitespace().map(OsString::from).collect())
        .unwrap()
        .0
}

fn ended(ending: Ending, exit: ExitStatus) -> Job {
    let job = samples::running(samples::pending(7, "train"), &["n1", "n2"]);
    let outcome = Outcome {
        exit,
        ..Outcome::new(ending, NOW.plus_seconds(-30))
    };
    Job {
        state: JobState::Ended {
            run: job.run().cloned().map(Box::new),
            outcome,
        },
        ..job
    }
}

/// A step that ended as its job did. Rank 0 on n1 held 1 MB and rank 1 on n2 held 3 MB, and each
/// computed for 1.5 s.
fn step(job: &Job, id: StepId) -> Shared<Step> {
    let node = |(rank, share): (u32, &NodeShare)| {
        let spread = |value| Spread {
            total: value,
            max: value,
            max_rank: rank,
            min: value,
            min_rank: rank,
        };
        let usage = Usage {
            user_microseconds: 1_500_000,
            cpu_microseconds: spread(1_500_000),
            resident_bytes: spread(u64::from(1 + 2 * rank) << 20),
            ..Usage::default()
        };
        let end = StepEnd {
            exit: ExitStatus::default(),
            at: NOW,
            usage,
            trouble: None,
        };
        StepNode {
            share: share.clone(),
            ranks: (rank..rank + 1).into(),
            end: Some(end),
        }
    };
    Shared::new(Step {
        key: StepKey {
            attempt: job.current_attempt(),
            step: id,
        },
        spec: (id != StepId::Batch).then(Box::default),
        nodes: (0..)
            .zip(&job.allocation().unwrap().nodes)
            .map(node)
            .collect(),
        distribution: Distribution::Block,
        started_at: NOW.plus_seconds(-90),
        ending: None,
        outcome: job.outcome().cloned(),
        instructions: None,
        retry_key: None,
        world: None,
        suspended_since: None,
        suspended_seconds: 0,
        missed_signals: Vec::new(),
        printed: None,
    })
}

/// The job's line and that of its one step, as `sacct -P` with these options prints them.
fn lines(job: &Job, line: &str) -> [String; 2] {
    let options = options(line);
    let query = options
        .selection
        .history_filter(&samples::context().clock, 0)
        .unwrap();
    let view = view(&options, &query, samples::context());
    let steps = [step(job, StepId::Numbered(0))];
    let record = Record::of_job(&view, job, &steps);
    let layout = Layout {
        separation: Separation::Between,
        ..Layout::default()
    };
    let columns = chosen_columns(&options).unwrap();
    [record, record.of_step(&steps[0])].map(|record| {
        layout
            .row(&columns, |value| value(&record))
            .trim_end()
            .to_owned()
    })
}

#[test]
fn the_options_and_fields_are_slurms() {
    slalom_test_data::assert_has_every_option("sacct", &table());
    let mut recorded = slalom_test_data::recorded_fields("sacct");
    recorded.sort_by_key(|name| name.to_lowercase());
    assert_eq!(
        Vec::from_iter(fields::all().iter().map(|field| field.name)),
        recorded
    );
    assert_eq!(chosen_columns(&options("--long")).unwrap().len(), 54);
}

#[test]
fn json_has_slurms_shape() {
    let job = ended(Ending::Completed, ExitStatus::default());
    let view = View::new(samples::context());
    let steps = [step(&job, StepId::Batch), step(&job, StepId::Numbered(0))];
    let ours = json::job(&Record::of_job(&view, &job, &steps));
    slalom_test_data::assert_same_shape(
        &ours,
        &slalom_test_data::recorded_json("sacct")["jobs"][0],
        "job",
    );
    assert_eq!(ours["time"]["total"]["seconds"], 6);
}

#[test]
fn usage_is_gathered_over_nodes() {
    let job = ended(Ending::Completed, ExitStatus::default());
    let shown = lines(
        &job,
        "-o MaxRSS,MaxRSSNode,MaxRSSTask,AveRSS,AveCPU,TotalCPU,CPUTime",
    );
    assert_eq!(
        shown,
        [
            "|||||00:03.000|00:02:00",
            "3M|n2|1|2M|00:00:01|00:03.000|00:02:00"
        ]
    );
    assert_eq!(
        lines(&job, "-o TRESUsageInTot")[1],
        "cpu=00:00:03,fs/disk=0,mem=4M,pages=0,vmem=0"
    );
    assert_eq!(
        [0, 3_600_000_000].map(usage_fields::cpu_time),
        ["00:00:00", "01:00:00"]
    );
}

#[test]
fn a_job_that_was_stopped_shows_the_signal_on_its_steps() {
    for (ending, expected) in [
        (
            Ending::Cancelled { by: Some(5) },
            ["CANCELLED by 5|0:0", "CANCELLED|0:15"],
        ),
        (Ending::TimedOut, ["TIMEOUT|0:0", "CANCELLED|0:15"]),
        (Ending::Requeued, ["REQUEUED|0:0", "CANCELLED|0:15"]),
        (Ending::Failed, ["FAILED|0:15", "CANCELLED|0:15"]),
        (
            Ending::OutOfMemory,
            ["OUT_OF_MEMORY|0:125", "OUT_OF_MEMORY|0:125"],
        ),
    ] {
        assert_eq!(
            lines(&ended(ending, ExitStatus::signal(15)), "-o State,ExitCode"),
            expected
        );
    }
}

#[test]
fn truncating_counts_only_the_time_in_the_window() {
    let job = ended(Ending::Completed, ExitStatus::default());
    let mut view = View::new(samples::context());
    view.window = Some((NOW.plus_seconds(-80), NOW.plus_seconds(-60)));
    let record = Record::of_job(&view, &job, &[]);
    assert_eq!(
        (record.elapsed_seconds(), record.phase()),
        (20, Phase::Running)
    );
}

#[test]
fn a_name_cannot_move_the_cursor_or_forge_a_line() {
    let mut job = ended(Ending::Completed, ExitStatus::default());
    job.request.edit().name = "a\x1b[2J\n8|x".into();
    assert_eq!(lines(&job, "-o JobName")[0], "a\\u{1b}[2J\\n8|x");
}

#[test]
fn the_default_window_depends_on_jobs_and_states() {
    let window = |line: &str, from| {
        let selection = selection::Selection {
            from,
            ..options(line).selection
        };
        selection
            .history_filter(&samples::context().clock, 0)
            .map(|query| (query.from, query.until))
            .ok()
    };
    let (midnight, earlier) = (
        NOW.plus_seconds(-NOW.seconds() % 86_400),
        Some(NOW.plus_seconds(-5)),
    );
    assert_eq!(window("", None), Some((Some(midnight), None)));
    assert_eq!(window("-j 1", None), Some((None, None)));
    assert_eq!(window("-j 1 -s R", None), Some((None, None)));
    assert_eq!(window("-s R", None), Some((Some(NOW), None)));
    assert_eq!(window("-s R", earlier), Some((earlier, earlier)));
    assert_eq!(window("", Some(NOW.plus_seconds(5))), None);
}

#[test]
fn users_see_their_own_jobs_unless_they_ask_for_others() {
    let users = |line, caller| {
        options(line)
            .selection
            .history_filter(&samples::context().clock, caller)
            .unwrap()
            .jobs
            .users
    };
    assert_eq!(
        [users("", 5), users("-u 6 --user=7", 5)],
        [vec![5], vec![6, 7]]
    );
    assert!(
        [users("", 0), users("-a", 5), users("-j 1", 5)]
            .iter()
            .all(Vec::is_empty)
    );
}

#[test]
fn the_filters_that_the_controller_lacks_are_applied() {
    let mut job = ended(Ending::Completed, ExitStatus::default());
    job.admitted.edit().resources.edit().constraint = Some("intel&ib".parse().unwrap());
    let view = View::new(samples::context());
    let matches = |line: &&str| {
        options(line)
            .selection
            .matches(&Record::of_job(&view, &job, &[]), &HistoryFilter::default())
    };
    assert!(
        [
            "-C ib,intel",
            "-i 2",
            "-I 1-4",
            "-k 10",
            "-k 5 -K 20",
            "-R none"
        ]
        .iter()
        .all(matches)
    );
    assert!(
        ![
            "-C int",
            "-C ib,amd",
            "-i 1",
            "-I 3-4",
            "-k 5",
            "-R Licenses"
        ]
        .iter()
        .any(matches)
    );
    let held = Job {
        eligible_at: None,
        ..samples::pending(8, "held")
    };
    let lists = |line| {
        options(line).selection.matches(
            &Record::of_job(&view, &held, &[]),
            &HistoryFilter::default(),
        )
    };
    assert_eq!(["", "-j 8", "-j 8 -s PD"].map(lists), [false, true, false]);
}

#[test]
fn a_folded_record_is_narrowed_and_unfolded() {
    let selection = options("-j 9_[2-3] -j 9_7,9_99 --array").selection;
    let mut jobs = [samples::array(9, 9, ArrayTasks::Folded("1-9".parse().unwrap())).into()];
    selection::arrange(&mut jobs, &selection.filter.jobs);
    assert_eq!(
        Vec::from_iter(selection.unfolded(&jobs[0]).map(|job| job.label())),
        ["9_2", "9_3", "9_7"]
    );
}
