//! Runs Slurm's commands, and cuts what they print into cells.
//!
//! Any name may hold `|` or a line break, so no listing is cut at those. sacct, squeue and sinfo
//! can end each cell with a random word. sacctmgr cannot, and is asked for columns of fixed width.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::process::{Command, Stdio};

use memchr::memmem;
use slalom_console::Failure;

/// The variables with which a user changes what the commands list, or how.
const PREFERENCE_PREFIXES: &[&str] = &[
    "SACCT",
    "SCONTROL_",
    "SINFO_",
    "SQUEUE_",
    "SLURM_CLUSTERS",
    "SLURM_TIME_FORMAT",
    "SLURM_JSON",
    "SLURM_YAML",
];
const FIRST_WIDTH: usize = 64;
/// The widest that sacctmgr is asked to print. Slalom's own listings take no more.
const WIDEST: usize = 16_384;

pub type Cells = Vec<Vec<u8>>;

pub struct Slurm {
    /// What `scontrol show config` says.
    settings: BTreeMap<String, String>,
}

impl Slurm {
    /// It fails unless the caller can see all that Slurm knows.
    pub fn find() -> Result<Self, Failure> {
        let mut slurm = Self {
            settings: BTreeMap::new(),
        };
        let config = slurm
            .text("scontrol", &["show", "config"])
            .map_err(|failure| {
                failure.hint("Slurm must be running, with its commands first on PATH")
            })?;
        for (key, value) in config.lines().filter_map(|line| line.split_once('=')) {
            let entry = slurm.settings.entry(key.trim().to_owned());
            entry.or_insert(value.trim().to_owned());
        }
        let uid = nix::unistd::getuid();
        if !uid.is_root() && !slurm.setting("SlurmUser").ends_with(&format!("({uid})")) {
            return Err(
                Failure::error("only root or SlurmUser can export a cluster")
                    .hint("Slurm shows no one else every job's script and environment"),
            );
        }
        Ok(slurm)
    }

    pub fn setting(&self, key: &str) -> &str {
        self.settings.get(key).map_or("", String::as_str)
    }

    pub fn cluster(&self) -> &str {
        self.setting("ClusterName")
    }

    /// The first part of its version: 22 for 22.05.
    pub fn year(&self) -> u32 {
        let (year, _) = self
            .setting("SLURM_VERSION")
            .split_once('.')
            .unwrap_or_default();
        year.parse().unwrap_or(0)
    }

    pub fn has_database(&self) -> bool {
        self.setting("AccountingStorageType").contains("slurmdbd")
    }

    pub fn has_partition_up(&self) -> Result<bool, Failure> {
        let states = self.text("sinfo", &["--all", "--noheader", "--format=%a"])?;
        // A partition that drains still starts the jobs that it has.
        Ok(states
            .lines()
            .any(|state| state == "up" || state == "drain"))
    }

    /// The standard output of a command that must succeed.
    pub fn run(&self, program: &str, arguments: &[&str]) -> Result<Vec<u8>, Failure> {
        self.read(program, arguments, |output| {
            let mut all = Vec::new();
            output.read_to_end(&mut all)?;
            Ok(all)
        })
    }

    /// The same, for an output that is read as it comes.
    fn read<T>(
        &self,
        program: &str,
        arguments: &[&str],
        read: impl FnOnce(&mut dyn BufRead) -> io::Result<T>,
    ) -> Result<T, Failure> {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            let begins = |prefix: &&str| name.as_encoded_bytes().starts_with(prefix.as_bytes());
            if PREFERENCE_PREFIXES.iter().any(begins) {
                command.env_remove(name);
            }
        }
        // The second keeps the list of an array's tasks from being cut short.
        command.env("TZ", "UTC0").env("SLURM_BITSTR_LEN", "0");
        let cannot_run = |error| Failure::error(format_args!("cannot run {program}: {error}"));
        // A file, so that the command never waits for its errors to be read.
        let mut errors = tempfile::tempfile().map_err(cannot_run)?;
        let (output, output_end) = io::pipe().map_err(cannot_run)?;
        command
            .args(arguments)
            .stdin(Stdio::null())
            .stdout(output_end);
        let mut child = command
            .stderr(errors.try_clone().map_err(cannot_run)?)
            .spawn()
            .map_err(cannot_run)?;
        // It holds the pipe's other end.
        drop(command);
        let value = read(&mut BufReader::new(output));
        let status = child.wait().map_err(cannot_run)?;
        if status.code().is_some_and(|code| code != 0) || (value.is_ok() && !status.success()) {
            let mut said = Vec::new();
            errors
                .rewind()
                .and_then(|()| errors.read_to_end(&mut said))
                .map_err(cannot_run)?;
            let said = String::from_utf8_lossy(&said);
            let last_line = said.lines().rfind(|line| !line.trim().is_empty());
            return Err(Failure::error(format_args!(
                "`{program} {:.100}` failed with {status}: {}",
                arguments.join(" "),
                last_line.unwrap_or_default().trim()
            )));
        }
        value.map_err(|_| not_a_table(program))
    }

    pub fn text(&self, program: &str, arguments: &[&str]) -> Result<String, Failure> {
        Ok(String::from_utf8_lossy(&self.run(program, arguments)?).into_owned())
    }

    pub fn sacct(&self, fields: &[&str], arguments: &[&str]) -> Result<Vec<Cells>, Failure> {
        let mark = cell_mark();
        let delimiter = format!("--delimiter={mark}");
        let format = format!("--format={}", fields.join(","));
        let usual = [
            "--allusers",
            "--noheader",
            "--parsable",
            &delimiter,
            &format,
        ];
        let listing = self.run("sacct", &[&usual, arguments].concat())?;
        cut_at_marks(&listing, &mark, fields.len()).ok_or_else(|| not_a_table("sacct"))
    }

    /// For squeue and sinfo.
    pub fn listing(
        &self,
        program: &str,
        fields: &[&str],
        arguments: &[&str],
    ) -> Result<Vec<Cells>, Failure> {
        let mark = cell_mark();
        let marked: Vec<_> = fields
            .iter()
            .map(|field| format!("{field}:{mark}"))
            .collect();
        let format = format!("--Format={}", marked.join(","));
        let usual = ["--all", "--noheader", &format];
        let listing = self.run(program, &[&usual, arguments].concat())?;
        cut_at_marks(&listing, &mark, fields.len()).ok_or_else(|| not_a_table(program))
    }

    /// `sacctmgr show`. A column is widened, and the table fetched again, until no cell fills it.
    pub fn sacctmgr(&self, fields: &[&str], arguments: &[&str]) -> Result<Vec<Cells>, Failure> {
        let mut widths = vec![FIRST_WIDTH; fields.len()];
        loop {
            let sized = fields.iter().zip(&widths);
            let sized: Vec<_> = sized
                .map(|(field, width)| format!("{field}%-{width}"))
                .collect();
            let format = format!("format={}", sized.join(","));
            let words = [&["--noheader", "show"], arguments, &[&format]].concat();
            let rows = self.read("sacctmgr", &words, |listing| {
                cut_at_widths(listing, &widths)
            })?;
            let mut is_whole = true;
            for (column, width) in widths.iter_mut().enumerate() {
                if *width < WIDEST && rows.iter().any(|row| row[column].len() == *width) {
                    *width *= 4;
                    is_whole = false;
                }
            }
            if is_whole {
                return Ok(rows);
            }
        }
    }
}

fn not_a_table(program: &str) -> Failure {
    Failure::error(format_args!(
        "{program} did not print the table that it was asked for"
    ))
    .hint("Slurm 22.05 to 26.05 can be exported")
}

/// Hexadecimal digits that no user can foresee.
pub fn random_word() -> String {
    format!("{:016x}", u64::from_be_bytes(slalom_protocol::random()))
}

/// It begins with no digit, which squeue would take for a width.
fn cell_mark() -> String {
    format!("|{}", random_word())
}

/// Each cell ends with the mark, and each row with a line break after that.
fn cut_at_marks(listing: &[u8], mark: &str, column_count: usize) -> Option<Vec<Cells>> {
    let finder = memmem::Finder::new(mark);
    let mut rest = listing;
    let mut rows = Vec::new();
    while !rest.is_empty() {
        let mut cells = Vec::with_capacity(column_count);
        for _ in 0..column_count {
            let length = finder.find(rest)?;
            cells.push(rest[..length].to_vec());
            rest = &rest[length + mark.len()..];
        }
        rest = rest.strip_prefix(b"\n")?;
        rows.push(cells);
    }
    Some(rows)
}

/// Each cell is padded to its width in bytes, and followed by a space. The padding can be gigabytes,
/// so one row is read at a time.
fn cut_at_widths(listing: &mut dyn BufRead, widths: &[usize]) -> io::Result<Vec<Cells>> {
    let mut line = vec![0; widths.iter().sum::<usize>() + widths.len() + 1];
    let mut rows = Vec::new();
    while !listing.fill_buf()?.is_empty() {
        listing.read_exact(&mut line)?;
        if !line.ends_with(b" \n") {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut rest = &line[..];
        let mut cells = Vec::with_capacity(widths.len());
        for width in widths {
            let last = rest[..*width].iter().rposition(|byte| *byte != b' ');
            cells.push(rest[..last.map_or(0, |last| last + 1)].to_vec());
            rest = &rest[width + 1..];
        }
        rows.push(cells);
    }
    Ok(rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_may_hold_bars_and_line_breaks() {
        let expected = [[&b"a|b"[..], b"\nc"], [b"", b"d"]];
        assert_eq!(
            cut_at_marks(b"a|b|X\nc|X\n|Xd|X\n", "|X", 2).unwrap(),
            expected
        );
        assert_eq!(
            cut_at_widths(&mut &b"a|b  \nc  \n     d   \n"[..], &[4, 3]).unwrap(),
            expected
        );
    }

    #[test]
    fn a_listing_that_is_cut_short_is_no_table() {
        assert_eq!(cut_at_marks(b"a|Xb|X\nc|X", "|X", 2), None);
        assert!(cut_at_widths(&mut &b"a  b  \nc  "[..], &[2, 2]).is_err());
    }
}
