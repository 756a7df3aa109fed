//! `slalom check`: what Slalom makes of a slurm.conf or a job script, with no daemon and no name look-ups.

use std::ffi::OsString;
use std::fmt::Write;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use slalom_commands::sbatch;
use slalom_config::{COMPANION_FILES, Finding, Report, Site, Status};
use slalom_console::{Failure, output};
use slalom_options::{Operands, Table, flag, standard};

/// Like the companion files, these are checked with the slurm.conf beside them.
const OTHER_FILES: [&str; 3] = ["job_submit.lua", "plugstack.conf", "slurmdbd.conf"];

#[derive(Default)]
pub struct Options {
    quiet: bool,
}

pub fn table() -> Table<Options> {
    let mut rows = vec![flag(
        "quiet",
        "list only what is unsupported, doubtful, refused or wrong",
        |options: &mut Options, _| {
            options.quiet = true;
            Ok(())
        },
    )];
    rows.extend(standard(true));
    Table {
        usage: "check [--quiet] [FILE]",
        summary: "Says what Slalom makes of each line of a slurm.conf and the files beside it, or what sbatch \
                  would say about a job script. Without FILE it checks this cluster's slurm.conf. It fails only if \
                  the daemons would refuse the file.",
        examples: &["slalom check /etc/slurm/slurm.conf", "slalom check job.sh"],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, operands) = table().parse(arguments)?;
    let misuse =
        || Failure::error("check takes one file").hint("name a slurm.conf or a job script");
    let path = match &operands[..] {
        [file] => PathBuf::from(file),
        [] => match Site::find(None)? {
            Site::Cluster(file) => file,
            Site::Personal(_) => return Err(misuse()),
        },
        _ => return Err(misuse()),
    };
    if is_script(&path) && !path.ends_with("job_submit.lua") {
        return sbatch::check_script(&path);
    }
    let path = main_file(path);
    let report = Report::of(&path);
    let is_listed = |finding: &&Finding| !options.quiet || finding.status >= Status::Unsupported;
    output::print(listing(
        &report.findings.iter().filter(is_listed).collect::<Vec<_>>(),
    ));
    if let Some(error) = report.error {
        return Err(error.into());
    }
    let config = slalom_config::Config::load(&path)?;
    if let Some(Err(cause)) = config
        .submit_script()
        .map(|file| slalom_lua::Script::load(&file, &config.cluster_name))
    {
        return Err(Failure::fatal("The job_submit.lua cannot be loaded").hint(cause));
    }
    // Only on the controller's host does StateSaveLocation mean the store's folder.
    let store = slalom_controller::store_location(&config);
    if slalom_controller::own_rank(&config).is_some()
        && let Err(cause) = store.check_is_local()
    {
        return Err(Failure::fatal(format_args!("cannot open {store}: {cause}")));
    }
    output::line(format_args!("\n{}", tally(&report)));
    output::line(output::printable(&report.totals.to_string()));
    Ok(0)
}

/// A script whose `#!` line is missing or misplaced is still one, and should hear what sbatch says about that.
fn is_script(path: &Path) -> bool {
    const HEAD_BYTES: u64 = 8192;
    let mut head = Vec::new();
    // A pipe can be read only once. A file that cannot be read is reported as a configuration.
    if !path.is_file()
        || File::open(path)
            .and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head))
            .is_err()
    {
        return false;
    }
    let head = String::from_utf8_lossy(&head);
    let head = head.trim_start_matches('\u{feff}').trim_start();
    head.starts_with("#!") || head.lines().any(|line| line.starts_with("#SBATCH"))
}

/// The other files mean something only together with the slurm.conf beside them.
fn main_file(path: PathBuf) -> PathBuf {
    if path.is_dir() {
        path.join("slurm.conf")
    } else if COMPANION_FILES
        .iter()
        .chain(&OTHER_FILES)
        .any(|name| path.ends_with(name))
    {
        path.with_file_name("slurm.conf")
    } else {
        path
    }
}

/// One row for each set of keys that share a line, a status and a reason.
fn listing(findings: &[&Finding]) -> String {
    let width = findings
        .iter()
        .map(|finding| finding.line.to_string().chars().count())
        .max()
        .unwrap_or(0);
    let mut text = String::new();
    for of_line in findings.chunk_by(|left, right| left.line == right.line) {
        let mut of_line = of_line.to_vec();
        // A key can be well formed and still turn out wrong, as a list of nodes that do not exist is.
        let faulted: Vec<&String> = of_line
            .iter()
            .filter(|finding| finding.status >= Status::Doubtful)
            .map(|finding| &finding.subject)
            .collect();
        of_line.retain(|finding| {
            finding.status != Status::Honoured || !faulted.contains(&&finding.subject)
        });
        of_line.sort_by_key(|finding| (finding.status, &finding.note));
        for alike in
            of_line.chunk_by(|left, right| (left.status, &left.note) == (right.status, &right.note))
        {
            let Finding {
                line, status, note, ..
            } = alike[0];
            let keys = subjects(alike);
            let joiner = if keys.is_empty() || note.is_empty() {
                ""
            } else {
                ": "
            };
            let _ = writeln!(
                text,
                "{}",
                output::printable(&format!("{line:width$}  {status:11}  {keys}{joiner}{note}"))
            );
        }
    }
    text
}

/// Words of one key's list are joined as they are in the file: `Key=a,b`.
fn subjects(findings: &[&Finding]) -> String {
    let (mut text, mut open_list) = (String::new(), None);
    for Finding { subject, .. } in findings {
        let list = subject.split_once('=');
        let _ = match list {
            Some((key, word)) if open_list == Some(key) => write!(text, ",{word}"),
            _ => write!(text, "{}{subject}", if text.is_empty() { "" } else { ", " }),
        };
        open_list = list.map(|(key, _)| key);
    }
    text
}

fn tally(report: &Report) -> String {
    let mut statuses: Vec<Status> = report
        .findings
        .iter()
        .map(|finding| finding.status)
        .collect();
    statuses.sort();
    let counts = statuses
        .chunk_by(Status::eq)
        .map(|alike| format!("{} {}", alike.len(), alike[0]));
    format!(
        "Slalom can run this cluster: {}.",
        counts.collect::<Vec<_>>().join(", ")
    )
}
