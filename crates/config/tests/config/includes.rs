//! Which files an Include line reads, and what stops one from reading too many.

use slalom_config::Config;

use crate::{REQUIRED_LINES, error_hint, load_with, write};

#[test]
fn patterns_are_read_in_order_from_disk_and_from_memory() {
    let folder = tempfile::Builder::new()
        .prefix("odd[name]")
        .tempdir()
        .unwrap();
    write(
        folder.path(),
        "slurm.conf",
        format!("{REQUIRED_LINES}INCLUDE \"./%c.d/*.conf\"\nInclude empty/*"),
    );
    write(
        folder.path(),
        "test.d/2.conf",
        "PartitionName=second\nInclude beside",
    );
    write(folder.path(), "test.d/1.conf", "PartitionName=first");
    write(folder.path(), "test.d/.#1.conf", "an editor's lock");
    write(folder.path(), "test.d/beside", "PartitionName=third");
    let config = Config::load(&folder.path().join("slurm.conf"))
        .map_err(|error| error.hint())
        .unwrap();
    assert_eq!(
        config
            .partitions
            .iter()
            .map(|partition| &partition.name)
            .collect::<Vec<_>>(),
        ["first", "second", "third"]
    );
    assert_eq!(
        Config::from_files(folder.path(), &config.files()),
        Ok(config)
    );
}

#[test]
fn a_mistake_is_reported_in_the_file_that_holds_it() {
    let error = load_with("Include more", &[("more", "\nKillWait=soon")]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "Parse error in file /etc/test/more line 2: \"KillWait=soon\""
    );
}

#[test]
fn missing_files_and_loops_are_refused() {
    assert!(error_hint("Include gone", &[]).contains("line 3: Include: gone: it cannot be read"));
    let error = load_with("Include a", &[("a", "Include b"), ("b", "Include a")]).unwrap_err();
    assert!(
        error
            .hint()
            .contains("b line 1: Include: a: it includes itself")
    );
}

#[test]
fn includes_that_multiply_are_cut_short() {
    // Each of the files 0 to 11 includes the next one nine times.
    let mut files = vec![("12".to_owned(), String::new())];
    for level in 0..12 {
        let text = format!("Include {}\n", level + 1).repeat(9);
        files.push((level.to_string(), text));
    }
    let files: Vec<(&str, &str)> = files
        .iter()
        .map(|(name, text)| (&**name, &**text))
        .collect();
    assert!(error_hint("Include 0", &files).contains("at most 4096 files"));
}
