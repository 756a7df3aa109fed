//! Include lines.

use slalom_config::Config;

use crate::{HEAD, load_with, write};

#[test]
fn patterns_are_read_in_order_from_disk_and_from_memory() {
    let folder = tempfile::Builder::new()
        .prefix("odd[name]")
        .tempdir()
        .unwrap();
    write(
        folder.path(),
        "slurm.conf",
        format!("{HEAD}INCLUDE \"./%c.d/*.conf\"\nInclude empty/*"),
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
    assert!(
        load_with("Include gone", &[])
            .unwrap_err()
            .hint()
            .contains("line 3: Include: gone: it cannot be read")
    );
    let error = load_with("Include a", &[("a", "Include b"), ("b", "Include a")]).unwrap_err();
    assert!(
        error
            .hint()
            .contains("b line 1: Include: a: it includes itself")
    );
}

#[test]
fn includes_that_multiply_are_cut_short() {
    let files: Vec<_> = (0..12)
        .map(|level| {
            (
                level.to_string(),
                format!("Include {}\n", level + 1).repeat(9),
            )
        })
        .collect();
    let files: Vec<_> = files
        .iter()
        .map(|(name, text)| (&**name, &**text))
        .chain([("12", "")])
        .collect();
    assert!(
        load_with("Include 0", &files)
            .unwrap_err()
            .hint()
            .contains("at most 4096 files")
    );
}
