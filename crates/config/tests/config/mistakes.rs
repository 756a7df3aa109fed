//! A configuration that cannot be used is refused with the line and the cause.

use slalom_config::{Config, Contact, Report, Site, Status};

use crate::{REQUIRED_LINES, error_hint, write};

/// A wrong line, and words that its hint must have.
#[rustfmt::skip]
const WRONG_LINES: &[(&str, &str)] = &[
    ("KilWait=5", "did you mean KillWait?"),
    ("RealMemory=5", "it belongs in a NodeName line"),
    ("KillWait=-5", "KillWait: \"-5\" is not a whole number"),
    ("KillWait 5", "is not of the form Key=Value"),
    ("ReturnToService=3", "from 0 to 2"),
    ("PriorityMaxAge=a week", "needs quotes"),
    ("PriorityWeightAge=lots", "is not a whole number"),
    ("SchedulerType=sched/wiki", "one of sched/backfill, sched/builtin"),
    ("MailProg=\"/bin/mail", "never closed"),
    ("MailProg=“/bin/mail”", "typographic quotes"),
    ("MailProg=a\x1b[2J", "control character"),
    ("NodeName=n Feature= CPUs=4", "Feature has no value before CPUs"),
    ("NodeName=n RealMemory=64.000", "whole number of megabytes"),
    ("NodeName=n[1-3] NodeAddr=a,b", "3 nodes, but NodeAddr has only 2"),
    ("NodeName=n,n", "n is already defined"),
    ("NodeName=\"\"", "names no node"),
    ("NodeName=n[1-999999999]", "more than 1048576 hosts"),
    ("NodeName=n[1-200000]", "at most 131072 nodes"),
    ("NodeName=n Sockets=65535 CoresPerSocket=65535 ThreadsPerCore=65535", "at most 65535 CPUs"),
    ("NodeName=n Gres=gpu:no_consume:1", "no_consume is not for GPUs"),
    ("NodeName=n Gres=gpu:4G", "at most 1024 GPUs"),
    ("NodeName=n CPUs=4 CoreSpecCount=1 CpuSpecList=0", "both CoreSpecCount and CpuSpecList"),
    ("NodeName=n CPUs=4 CoreSpecCount=9", "leave none for jobs"),
    ("NodeName=n CPUs=4 CpuSpecList=3-4", "CPUs are 0-3"),
    ("PartitionName=p Nodes=n[1-2]", "\"n[1-2]\" is not defined"),
    ("PartitionName=p State=sideways", "one of UP, DOWN"),
];

#[test]
fn the_hint_names_the_line_and_the_cause() {
    for (line, cause) in WRONG_LINES {
        let hint = error_hint(line, &[]);
        assert!(hint.starts_with("/etc/test/slurm.conf line 3: "), "{hint}");
        assert!(hint.contains(cause), "{hint}");
    }
}

#[test]
fn the_files_beside_slurm_conf_are_checked_too() {
    for (name, line) in [
        ("gres.conf", "File=/dev/nvidia0"),
        ("cgroup.conf", "ConstrainCores=maybe"),
        ("topology.conf", "SwitchName=s Nodes=n[1"),
        ("slalom.conf", "AdminHost=a"),
    ] {
        assert!(error_hint("", &[(name, line)]).starts_with(&format!("/etc/test/{name} line 1: ")));
    }
}

#[test]
fn a_file_that_is_missing_empty_or_not_text_says_so() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "empty", "");
    write(
        folder.path(),
        "wide",
        format!("\u{feff}{REQUIRED_LINES}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    for (name, cause) in [
        ("gone", "cannot be read"),
        ("empty", "ClusterName: this key is required"),
        ("wide", "UTF-16"),
    ] {
        let error = Config::load(&folder.path().join(name)).unwrap_err();
        assert!(error.hint().contains(cause), "{}", error.hint());
        assert_eq!(
            Contact::read(&Site::Cluster(folder.path().join(name))),
            Err(error)
        );
    }
}

#[test]
fn a_report_names_every_wrong_line() {
    let folder = tempfile::tempdir().unwrap();
    write(
        folder.path(),
        "slurm.conf",
        format!("{REQUIRED_LINES}NodeName=n \\\n CPUs=many\n\nColour=red\nFastSchedule=1"),
    );
    let report = Report::of(&folder.path().join("slurm.conf"));
    let others = report
        .findings
        .iter()
        .filter(|finding| finding.status != Status::Honoured);
    let others: Vec<_> = others
        .map(|finding| (finding.line.number, finding.status))
        .collect();
    assert_eq!(
        others,
        [(3, Status::Wrong), (6, Status::Wrong), (7, Status::Retired)]
    );
}

#[test]
fn a_file_of_nothing_but_mistakes_is_not_read_to_the_end() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "slurm.conf", "Colour=red\n".repeat(50_000));
    let findings = Report::of(&folder.path().join("slurm.conf")).findings;
    assert_eq!(findings.len(), 100);
    assert!(findings[99].note.ends_with("the rest is not checked"));
}
