//! Each sample site gives the totals in its expected.txt, however its files were saved.

use std::path::{Path, PathBuf};

use slalom_config::{Config, Contact, Report, Totals};

fn sites() -> Vec<PathBuf> {
    let folders = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/sites")
        .read_dir()
        .unwrap();
    let sites: Vec<PathBuf> = folders
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir())
        .collect();
    assert!(sites.len() >= 8);
    sites
}

fn load(site: &Path) -> Config {
    Config::load(&site.join("slurm.conf"))
        .map_err(|error| error.hint())
        .unwrap()
}

#[test]
fn each_site_has_its_expected_totals() {
    for site in sites() {
        let report = Report::of(&site.join("slurm.conf"));
        assert_eq!(report.error, None);
        assert_eq!(
            report.totals.to_string(),
            std::fs::read_to_string(site.join("expected.txt"))
                .unwrap()
                .trim()
        );
        assert_eq!(report.totals, Totals::of(&load(&site)));
    }
}

#[test]
fn saving_on_windows_changes_nothing() {
    for site in sites() {
        let clean = load(&site);
        let folder = tempfile::tempdir().unwrap();
        for (name, bytes) in clean.files() {
            let lines: Vec<&str> = str::from_utf8(&bytes).unwrap().lines().collect();
            crate::write(
                folder.path(),
                &name,
                format!("\u{feff}{}", lines.join("\r\n")),
            );
        }
        let saved = load(folder.path());
        assert_eq!(
            (&saved.nodes, &saved.partitions),
            (&clean.nodes, &clean.partitions)
        );
        assert_eq!(
            (&saved.policy, &saved.agent, saved.warnings()),
            (&clean.policy, &clean.agent, clean.warnings())
        );
    }
}

#[test]
fn the_files_that_were_read_are_enough_to_load_again() {
    for site in sites() {
        let config = load(&site);
        assert_eq!(
            Config::from_files(&site, &config.files()).as_ref(),
            Ok(&config)
        );
    }
}

#[test]
fn a_command_reads_the_same_contact_as_a_daemon() {
    for site in sites() {
        let config = load(&site);
        assert_eq!(Contact::read(&config.site), Ok(config.contact()));
    }
    let personal = Config::personal(
        Path::new("/state"),
        &slalom_config::short_host_name(),
        "ann",
        Default::default(),
    );
    assert_eq!(Contact::read(&personal.site), Ok(personal.contact()));
}
