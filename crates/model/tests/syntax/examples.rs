//! What each spelling means, and what is refused.

use std::fmt::Display;
use std::str::FromStr;

use jiff::tz::TimeZone;
use slalom_model::syntax::file_pattern::Scope;
use slalom_model::syntax::*;

/// Each item is `TYPED -> SHOWN`, or one text that is shown as typed.
#[track_caller]
fn shows<T: FromStr<Err = SyntaxError> + Display>(items: &[&str]) {
    for item in items {
        let (typed, shown) = item.split_once(" -> ").unwrap_or((item, item));
        assert_eq!(
            typed.parse::<T>().map(|value| value.to_string()).as_deref(),
            Ok(shown),
            "for {typed}"
        );
    }
}

#[track_caller]
fn refuses<T: FromStr>(texts: &[&str]) {
    for text in texts {
        assert!(text.parse::<T>().is_err(), "{text:?} was accepted");
    }
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

#[test]
fn host_lists_expand_in_the_order_written() {
    for (list, names) in [
        ("a[08-11]", "a08 a09 a10 a11"),
        ("x,y[1,3-4] z", "x y1 y3 y4 z"),
        ("r[1-2]n[1-2]-ib", "r1n1-ib r1n2-ib r2n1-ib r2n2-ib"),
        ("b2,b1,,b2", "b2 b1 b2"),
        ("[7208-7209]", "7208 7209"),
        ("", ""),
    ] {
        assert_eq!(hostlist::expand(list), Ok(words(names)));
    }
}

#[test]
fn broken_and_huge_host_lists_are_refused() {
    let deep = "[1]".repeat(100_000);
    for list in [
        "n[1-3",
        "n1]",
        "n[]",
        "n[3-1]",
        "n[a]",
        "n[[1]]",
        "n[0-18446744073709551615]",
        "[0-1024][0-1023]",
        &deep,
    ] {
        assert!(hostlist::expand(list).is_err(), "{list} was accepted");
    }
}

#[test]
fn host_names_fold_without_being_sorted() {
    for (names, list) in [
        ("n3 n1 n2", "n[3,1-2]"),
        ("n9 n10 n11", "n[9-11]"),
        ("a08 a09 a10", "a[08-10]"),
        ("n1 n02 n03", "n[1,02-03]"),
        ("b1 a1 b2", "b1,a1,b2"),
        ("n n2 n1", "n,n[2,1]"),
        ("r1n1 r1n2 r2n1", "r1n[1-2],r2n1"),
    ] {
        assert_eq!(hostlist::fold(words(names)), list);
    }
}

#[test]
fn numbers_in_names_sort_as_numbers() {
    let mut names = words("r10n1 n10 r2n10 login r2n9 n2 n");
    names.sort_by(|left, right| hostlist::natural_order(left, right));
    assert_eq!(names, words("login n n2 n10 r2n9 r2n10 r10n1"));
}

#[test]
fn time_limits_round_up_to_minutes() {
    shows::<TimeLimit>(&[
        "90 -> 01:30:00",
        "2:30 -> 00:03:00",
        "1:02:03 -> 01:03:00",
        "40:99:00 -> 1-17:39:00",
    ]);
    shows::<TimeLimit>(&[
        "2-3 -> 2-03:00:00",
        "2-3:04 -> 2-03:04:00",
        "2-3:04:05 -> 2-03:05:00",
        "1- -> 1-00:00:00",
    ]);
    shows::<TimeLimit>(&[
        "0 -> UNLIMITED",
        "0:0 -> UNLIMITED",
        "infinite -> UNLIMITED",
        "-1 -> UNLIMITED",
    ]);
    refuses::<TimeLimit>(&[
        "",
        "10m",
        "1.5",
        ":5",
        "5:",
        "-5",
        "1:2:3:4",
        "1-2:3:4:5",
        "1-2-3",
        "4294967295-0",
    ]);
    assert!(TimeLimit::Minutes(u32::MAX) < TimeLimit::Unlimited);
    assert_eq!(
        [5, 90, 1440].map(|minutes| duration::short(minutes * 60)),
        ["5:00", "1:30:00", "1-00:00:00"]
    );
    assert_eq!(duration::parse_seconds("2:30"), Ok(Some(150)));
}

#[test]
fn moments_are_read_on_the_local_calendar() {
    let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    let now = Timestamp::parse(
        "2026-06-15T13:00",
        Timestamp(0),
        &zone,
        TimeDirection::Future,
    )
    .unwrap();
    assert_eq!(now.iso(&TimeZone::UTC), "2026-06-15T11:00:00");
    let read =
        |text, lean| Timestamp::parse(text, now, &zone, lean).map(|moment| moment.iso(&zone));
    for (text, future, past) in [
        ("noon", "2026-06-16T12:00:00", "2026-06-15T12:00:00"),
        ("midnight", "2026-06-16T00:00:00", "2026-06-15T00:00:00"),
        ("12:30:05 AM", "2026-06-16T00:30:05", "2026-06-15T00:30:05"),
        ("0102", "2027-01-02T00:00:00", "2026-01-02T00:00:00"),
        ("12/24-18:00", "2026-12-24T18:00:00", "2025-12-24T18:00:00"),
        ("02/29", "2028-02-29T00:00:00", "2024-02-29T00:00:00"),
    ] {
        assert_eq!(
            (
                read(text, TimeDirection::Future),
                read(text, TimeDirection::Past)
            ),
            (Ok(future.into()), Ok(past.into())),
            "{text}"
        );
    }
    for (text, moment) in [
        ("now+3", "2026-06-15T13:00:03"),
        ("NOW-1hour", "2026-06-15T12:00:00"),
        ("now+2weeks", "2026-06-29T13:00:00"),
        ("teatime", "2026-06-15T16:00:00"),
        ("4:15pm", "2026-06-15T16:15:00"),
        ("today", "2026-06-15T00:00:00"),
        ("tomorrow noon", "2026-06-16T12:00:00"),
        ("030499", "2099-03-04T00:00:00"),
        ("03.04.27", "2027-03-04T00:00:00"),
        ("2099-03-04 05:06:07", "2099-03-04T05:06:07"),
    ] {
        assert_eq!(
            read(text, TimeDirection::Future).as_deref(),
            Ok(moment),
            "{text}"
        );
    }
    for text in [
        "",
        "someday",
        "25:00",
        "13:00pm",
        "2026-02-30",
        "now+",
        "now+1year",
        "now+99999999999999weeks",
    ] {
        assert!(
            read(text, TimeDirection::Future).is_err(),
            "{text} was accepted"
        );
    }
    assert_eq!(Timestamp::NEVER.plus_seconds(1).iso(&zone), "Unknown");
}

#[test]
fn sizes_never_round_down() {
    shows::<Megabytes>(&[
        "0",
        "500mb -> 500M",
        "6144 -> 6G",
        "1536M -> 1.50G",
        "2048K -> 2M",
        "4Gb -> 4G",
        "1t -> 1T",
    ]);
    shows::<Megabytes>(&[
        "1.5G -> 1.50G",
        "0.5gb -> 512M",
        "0.0001G -> 1M",
        "1K -> 1M",
        "1500M",
    ]);
    refuses::<Megabytes>(&[
        "",
        "lots",
        "-1",
        "G",
        ".",
        "4GG",
        "1,5G",
        "1e3",
        "99999999999999999999T",
    ]);
}

#[test]
fn sizes_are_shown_in_the_unit_asked_for() {
    assert_eq!(Megabytes(1500).show(SizeStyle::In(SizeUnit::Giga)), "1.46G");
    assert_eq!(
        Megabytes(1500).show(SizeStyle::In(SizeUnit::Kilo)),
        "1536000K"
    );
    assert_eq!(Megabytes(2048).show(SizeStyle::Unconverted), "2048M");
    assert_eq!(
        [100, 1024 * 1100, 3 << 20].map(|bytes| SizeStyle::Exact.show_bytes(bytes)),
        ["100", "1100K", "3M"]
    );
}

#[test]
fn arrays_fold_as_in_squeue() {
    shows::<ArraySpec>(&[
        "1-3,7",
        "5,1,9 -> 1,5,9",
        "[2,4-6] -> 2,4-6",
        "1,2,3 -> 1-3",
        "1-5,3-8 -> 1-8",
    ]);
    shows::<ArraySpec>(&[
        "0-20:5%2 -> 0,5,10,15,20%2",
        "[1-3]%2 -> 1-3%2",
        "1-3%2,5 -> 1-3,5%2",
        "1-5%0 -> 1-5",
    ]);
    shows::<ArraySpec>(&[
        "0-10:2 -> 0,2,4,6,8,10",
        "0-12:2",
        "1-100:2 -> 1-99:2",
        "1,3,5,7,9,11,13 -> 1-13:2",
    ]);
    refuses::<ArraySpec>(&[
        "",
        "3-1",
        "a-b",
        "1-5:0",
        "1-5%x",
        "1,,2",
        "-1",
        "0-4000001",
        "0-99999999999999999999",
    ]);
    assert_eq!(
        "1-100:2,200".parse::<TaskSet>().unwrap().abridged(12),
        "1,3,5,7,9..."
    );
    assert_eq!(
        ["1-10:3", "1,4,7", "2-9"].map(|text| text.parse::<TaskSet>().unwrap().step()),
        [3, 1, 1]
    );
}

#[test]
fn job_references_name_tasks_components_and_steps() {
    shows::<JobRef>(&[
        "12",
        "12_3",
        "12_[1-3,7]",
        "12_[1-5%2] -> 12_[1-5]",
        "12_* -> 12",
        "12+1",
        "12.0",
        "12_3.batch",
    ]);
    refuses::<JobRef>(&["", "x", "+12", "12_", "12.", "12+", "12.last", "4294967296"]);
    let list = JobRef::parse_list("1,2_[3,4],5").unwrap();
    assert_eq!(
        list.iter().map(JobRef::to_string).collect::<Vec<_>>(),
        ["1", "2_[3-4]", "5"]
    );
    assert!(
        [
            StepId::Batch,
            StepId::Extern,
            StepId::Interactive,
            StepId::Numbered(0)
        ]
        .is_sorted()
    );
}

#[test]
fn dependencies_have_one_condition_for_each_job() {
    shows::<Dependency>(&[
        "afterok:1:2,singleton -> afterok:1,afterok:2,singleton",
        "after:1+5?afternotok:2_3",
    ]);
    shows::<Dependency>(&[
        "7,8 -> afterany:7,afterany:8",
        "AfterCorr:4_* -> aftercorr:4",
        "0 -> ",
        "",
    ]);
    refuses::<Dependency>(&[
        "afterok",
        "afterok:",
        "afterok:name",
        "afterwards:1",
        "afterok:1,afterok:2?afterok:3",
    ]);
}

#[test]
fn constraints_are_read_from_left_to_right() {
    let matches = |text: &str, features| {
        text.parse::<Constraint>().unwrap().alternatives()[0].matches(&words(features))
    };
    assert!(
        matches("(amd&ib)|intel", "intel")
            && matches("(amd&ib)|intel", "ib amd")
            && !matches("(amd&ib)|intel", "amd")
    );
    assert!(!matches("a|b&c", "a") && matches("a|b&c", "a c") && matches("a|(b&c)", "a"));
    assert!(!matches("intel,ib", "intel") && matches("", ""));
    assert!(matches(&format!("{}b", "a|".repeat(5000)), "b"));
    refuses::<Constraint>(&[
        "a&",
        "|a",
        "(a",
        "a)",
        "[a|b)",
        "a b",
        "a*",
        "a*0",
        "[a|b]*2",
        &"(".repeat(9000),
    ]);
    refuses::<Constraint>(&[&["[a|b]"; 40].join("&")]);
}

#[test]
fn brackets_and_counts_constrain_the_whole_job() {
    let alternatives = "[rack1|rack2]&ib"
        .parse::<Constraint>()
        .unwrap()
        .alternatives();
    assert_eq!(
        alternatives
            .iter()
            .map(|alternative| alternative.matches(&words("rack2 ib")))
            .collect::<Vec<_>>(),
        [false, true]
    );
    assert!(!alternatives[1].matches(&words("rack2")));

    let counted: Constraint = "[(a|c)*2&b*4]".parse().unwrap();
    assert_eq!(counted.features(), ["a", "c", "b"]);
    let [alternative] = &counted.alternatives()[..] else {
        panic!("counts give one alternative")
    };
    let counts: Vec<_> = alternative
        .counts
        .iter()
        .map(|(test, count)| (test.matches(&words("c")), *count))
        .collect();
    assert_eq!(counts, [(true, 2), (false, 4)]);
    assert!(alternative.matches(&[]));
}

#[test]
fn generic_resources_have_a_name_a_type_and_a_count() {
    shows::<GresRequest>(&[
        "gpu -> gpu:1",
        "gres/gpu:2 -> gpu:2",
        "gpu:2080ti -> gpu:2080ti:1",
        "gpu:1g.5gb:2",
    ]);
    shows::<GresRequest>(&[
        "scratch:10K -> scratch:10240",
        "gpu:4090:2",
        "gres/gpu=2 -> gpu:2",
        "gpu:0",
    ]);
    refuses::<GresRequest>(&[
        "",
        "2",
        "gpu:",
        "gpu::1",
        "gpu:-1",
        "gpu:1.5",
        "gpu:a100:x",
        "gpu:99999999999999999999",
    ]);
    refuses::<GresRequest>(&["gres", "gres=2", "gres/gres/gpu"]);
    assert_eq!(GresRequest::parse_list("none"), Ok(vec![]));
    assert_eq!(
        GresRequest::parse_gpus("2,a100:3"),
        GresRequest::parse_list("gpu:2,gpu:a100:3")
    );
}

#[test]
fn repeated_licenses_add_up() {
    let licenses = LicenseCount::parse_list("solver,other@db,solver*4,one:1").unwrap();
    assert_eq!(
        licenses
            .iter()
            .map(LicenseCount::to_string)
            .collect::<Vec<_>>(),
        ["solver:5", "other@db", "one:1"]
    );
    refuses::<LicenseCount>(&[":2", "solver:", "solver:-1", "a|b"]);
}

#[test]
fn signals_have_names_and_numbers() {
    shows::<Signal>(&["sigusr1 -> USR1", "9 -> KILL", "Term -> TERM", "40"]);
    refuses::<Signal>(&["", "SIG", "0", "65", "-9", "NOPE"]);
    shows::<WarningSignal>(&[
        "B:SIGUSR1@90 -> B:USR1@90",
        "2 -> INT@60",
        "br:TERM@0 -> RB:TERM@0",
    ]);
    refuses::<WarningSignal>(&["X:TERM", "TERM@", "TERM@65536", "@5"]);
}

#[test]
fn mail_types_are_shown_in_scontrols_order() {
    shows::<MailEvents>(&[
        "fail,Begin -> BEGIN,FAIL",
        "ALL -> INVALID_DEPEND,BEGIN,END,FAIL,REQUEUE,STAGE_OUT",
    ]);
    shows::<MailEvents>(&[
        "END,NONE -> NONE",
        "TIME_LIMIT,ARRAY_TASKS -> ARRAY_TASKS,TIME_LIMIT",
    ]);
    refuses::<MailEvents>(&["sometimes"]);
}

#[test]
fn file_patterns_replace_what_is_known() {
    let values = PatternValues {
        job: Some(JobId(128)),
        array_job: Some(JobId(120)),
        array_task: Some(13),
        step: Some(StepId::Numbered(0)),
        node_name: Some("n1.example.org"),
        job_name: Some("%j"),
        ..PatternValues::default()
    };
    let name = |pattern: &str, values| {
        String::from_utf8(file_pattern::expand(pattern.as_bytes(), &values)).unwrap()
    };
    assert_eq!(
        name("%A_%3a-%b-%4J-%s-%4N-%x-100%%", values),
        "120_013-3-0128.0-0-n1-%j-100%"
    );
    assert_eq!(name("%20j-%2t-%u-%z%", values), "0000000128-%2t-%u-%z%");
    assert_eq!(name(r"a\%j%j\\", values), r"a%j%j\");
    let batch = PatternValues {
        job: Some(JobId(26)),
        step: Some(StepId::Batch),
        ..PatternValues::default()
    };
    assert_eq!(name("%A_%a_%J_%4s", batch), "26_4294967294_26_batch");
    let scopes =
        ["%j-%%t", "%N", "%n-%2t", r"\%t"].map(|pattern| file_pattern::scope(pattern.as_bytes()));
    assert_eq!(scopes, [Scope::Step, Scope::Node, Scope::Task, Scope::Step]);
}
