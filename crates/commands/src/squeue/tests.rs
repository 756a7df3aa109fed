//! Listings of made-up jobs.

use slalom_model::{ArrayTasks, Ending, ExitStatus, JobRef, JobState, Outcome, Shared, TimeLimit};
use slalom_render::samples::{self, NOW, array, pending, running};

use super::*;

fn listed(jobs: &[Job], format: &str, sort: &str, each_task: bool) -> String {
    let context = samples::context();
    let records: Vec<_> = jobs.iter().map(|job| JobView::new(job, &context)).collect();
    let layout = Layout::read(&Format::letters(format), &job_fields::FIELDS).unwrap();
    let order = Order::read(sort, &job_fields::FIELDS).unwrap();
    let mut out = Vec::new();
    rows::for_each_in_order(&records, &order, each_task, |view| {
        layout.line(&mut out, |field| (field.value)(view))
    });
    String::from_utf8(out)
        .unwrap()
        .lines()
        .collect::<Vec<_>>()
        .join(" ")
}

fn folded(tasks: &str) -> ArrayTasks {
    ArrayTasks::Folded(tasks.parse().unwrap())
}

fn parse(line: &str) -> Result<Options, Failure> {
    let (options, operands) = table().parse(line.split(' ').map(OsString::from).collect())?;
    options::apply_operands(options, &operands)
}

#[test]
fn every_option_and_field_of_slurm_is_served() {
    slalom_test_data::assert_has_every_option("squeue", &options::table());
    for name in slalom_test_data::recorded_fields("squeue") {
        assert!(job_fields::FIELDS.named(&name).is_some(), "{name}");
    }
    for letter in ('a'..='z').chain('A'..='Z') {
        assert_eq!(
            job_fields::FIELDS
                .rows
                .iter()
                .filter(|field| field.letter.contains(letter))
                .count(),
            1,
            "{letter}"
        );
    }
}

#[test]
fn numbers_times_and_hosts_sort_by_value_and_not_as_text() {
    let job = |id, limit, node| Job {
        time_limit: limit,
        ..running(pending(id, "job"), &[node])
    };
    let jobs = [
        job(100, TimeLimit::Minutes(9), "n10"),
        job(9, TimeLimit::Unlimited, "n2"),
        job(20, TimeLimit::Minutes(60), "n2"),
    ];
    assert_eq!(listed(&jobs, "%i", "i", false), "9 20 100");
    assert_eq!(
        listed(&jobs, "%l", "-TimeLimit", false),
        "UNLIMITED 1:00:00 9:00"
    );
    assert_eq!(listed(&jobs, "%L", "L", false), "7:30 58:30 UNLIMITED");
    assert_eq!(listed(&jobs, "%N:%i", "+N-i", false), "n2:20 n2:9 n10:100");
    assert!(Order::read("P,1", &job_fields::FIELDS).is_err());
}

#[test]
fn a_length_of_time_overflows_a_column_aligned_to_the_right() {
    assert_eq!(
        listed(
            &[running(pending(1, "job"), &["n1"])],
            "%.2l|%2l|%.2M|%.2j",
            "i",
            false
        ),
        "10:00|10|1:30|jo"
    );
}

#[test]
fn tasks_of_different_records_are_merged_in_order() {
    let started = running(array(13, 12, ArrayTasks::One(3)), &["n1"]);
    let jobs = [
        array(12, 12, folded("1-2,10")),
        started,
        array(14, 14, folded("2,4")),
        pending(15, "plain"),
    ];
    assert_eq!(
        listed(&jobs, "%i", "t", false),
        "12_[1-2,10] 14_[2,4] 15 12_3"
    );
    assert_eq!(
        listed(&jobs, "%i", "i", true),
        "12_1 12_2 12_3 12_10 14_2 14_4 15"
    );
    assert_eq!(
        listed(&jobs, "%i", "-i", true),
        "15 14_4 14_2 12_10 12_3 12_2 12_1"
    );
    assert_eq!(
        listed(&jobs, "%i", "K,-F", true),
        "12_1 14_2 12_2 12_3 14_4 12_10 15"
    );
}

#[test]
fn a_folded_record_keeps_only_the_tasks_asked_for() {
    let narrowed = |wanted| {
        let mut jobs = [Shared::new(array(12, 12, folded("1-9")))];
        slalom_render::job::narrow(&mut jobs, &JobRef::parse_list(wanted).unwrap());
        jobs[0].label()
    };
    assert_eq!(
        ["12_3", "12_[8-20],12_2", "12_3,12"].map(narrowed),
        ["12_3", "12_[2,8-9]", "12_[1-9]"]
    );
}

#[test]
fn a_long_list_of_tasks_is_cut_short() {
    let tasks = ArrayTasks::Folded((1..100).map(|number| number * number).collect());
    let shown = listed(&[array(12, 12, tasks)], "%K", "i", false);
    assert!(
        shown.len() == 63 && shown.starts_with("1,4,9,") && shown.ends_with("..."),
        "{shown}"
    );
}

#[test]
fn the_last_column_is_a_reason_for_jobs_that_wait_or_failed() {
    let ended = |id, ending| {
        let job = running(pending(id, "job"), &["n1"]);
        let outcome = Outcome {
            exit: ExitStatus::code(1),
            ..Outcome::new(ending, NOW)
        };
        Job {
            state: JobState::Ended {
                run: job.run().cloned().map(Box::new),
                outcome,
            },
            ..job
        }
    };
    let jobs = [
        pending(1, "job"),
        ended(2, Ending::Failed),
        ended(3, Ending::Cancelled { by: None }),
    ];
    assert_eq!(
        listed(&jobs, "%t:%R", "i", false),
        "PD:(Resources) F:(NonZeroExitCode) CA:n1"
    );
}

#[test]
fn ids_after_a_blank_belong_to_the_option_before_them() {
    let options = parse("--job 12,13_2 -h").unwrap();
    assert_eq!((options.filter.jobs.len(), options.steps), (2, None));
    let options = parse("-s 12.0 -j 12").unwrap();
    assert_eq!(
        (
            options.filter.jobs.len(),
            options.steps.unwrap()[0].to_string()
        ),
        (1, "12.0".into())
    );
    for wrong in [
        "12",
        "-j 0",
        "-j 1x",
        "-t soon",
        "-i 0",
        "-l -o %i",
        "-o %i -O JobID",
        "-w n[1-9999999999]",
    ] {
        assert_eq!(
            parse(wrong).err().map(|failure| failure.status),
            Some(1),
            "{wrong}"
        );
    }
}

#[test]
fn an_empty_list_matches_no_job_rather_than_every_job() {
    for empty in [
        "-u no-such-user",
        "-u ",
        "-j ",
        "--jobs=",
        "-n ",
        "-p ,",
        "-t ",
        "-w ",
    ] {
        assert!(!parse(empty).unwrap().empty_lists.is_empty(), "{empty}");
    }
    for not_empty in ["-u no-such-user,0", "-j", "-t all", "--name= --name=a"] {
        assert!(
            parse(not_empty).unwrap().empty_lists.is_empty(),
            "{not_empty}"
        );
    }
}
