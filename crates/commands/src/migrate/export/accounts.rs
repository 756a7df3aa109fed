//! Saves the accounts, users and QOS, and what each has used.

use slalom_console::Failure;

use super::Export;
use crate::migrate::folder::{ACCOUNTS, USAGE};
use crate::migrate::progress::Progress;

/// All that a QOS has in the versions whose dumps leave QOS out. A dump has the same keys.
#[rustfmt::skip]
const QOS_FIELDS: &[&str] = &[
    "Name", "Description", "Priority", "GraceTime", "Preempt", "PreemptExemptTime", "PreemptMode",
    "Flags", "UsageThreshold", "UsageFactor", "LimitFactor", "MinPrioThreshold", "MinTRESPerJob",
    "GrpTRES", "GrpTRESMins", "GrpTRESRunMins", "GrpJobs", "GrpJobsAccrue", "GrpSubmitJobs",
    "GrpWall", "MaxTRESPerJob", "MaxTRESPerNode", "MaxTRESMinsPerJob", "MaxWallDurationPerJob",
    "MaxTRESPerUser", "MaxJobsPerUser", "MaxJobsAccruePerUser", "MaxSubmitJobsPerUser",
    "MaxTRESPerAccount", "MaxJobsPerAccount", "MaxJobsAccruePerAccount", "MaxSubmitJobsPerAccount",
];

const USAGE_COLUMNS: &[&str] = &[
    "Account",
    "User",
    "Partition",
    "QOS",
    "UsageRaw",
    "GrpWall",
    "GrpTRESMins",
];

impl Export {
    pub(super) fn save_accounts(&mut self) -> Result<(), Failure> {
        let mut progress = Progress::begin("Saving accounts, users and QOS");
        let mut entries = Vec::new();
        if self.slurm.has_database() {
            entries = entries_of(&self.dump()?);
            if !entries.iter().any(|entry| entry.starts_with("QOS - ")) {
                entries.splice(..0, self.qos_entries()?);
            }
        }
        progress.set(entries.len() as u64);
        self.folder
            .write_all(ACCOUNTS, &["Entry"], entries.iter().map(|entry| [entry]))
    }

    fn dump(&self) -> Result<String, Failure> {
        let failure = |error| Failure::error(format_args!("cannot take sacctmgr's dump: {error}"));
        let file = tempfile::NamedTempFile::new().map_err(failure)?;
        let path = format!("file={}", file.path().display());
        self.slurm
            .run("sacctmgr", &["dump", self.slurm.cluster(), &path])?;
        let dump = std::fs::read(file.path()).map_err(failure)?;
        Ok(String::from_utf8_lossy(&dump).into_owned())
    }

    /// The QOS as a dump would have them.
    fn qos_entries(&self) -> Result<Vec<String>, Failure> {
        let mut entries = Vec::new();
        for cells in self.slurm.sacctmgr(QOS_FIELDS, &["qos"])? {
            let mut entry = format!("QOS - '{}'", String::from_utf8_lossy(&cells[0]));
            for (key, value) in QOS_FIELDS.iter().zip(&cells).skip(1) {
                if !value.is_empty() {
                    entry += &format!(":{key}='{}'", String::from_utf8_lossy(value));
                }
            }
            entries.push(entry);
        }
        Ok(entries)
    }

    /// Only the controller knows a QOS's usage, and how much of each budget is spent.
    pub(super) fn save_usage(&mut self) -> Result<(), Failure> {
        let mut rows = Vec::new();
        if self.slurm.has_database() {
            let associations = self
                .slurm
                .text("scontrol", &["show", "assoc_mgr", "flags=assoc"])?;
            rows.extend(
                associations
                    .split("\nClusterName=")
                    .skip(1)
                    .filter_map(association_usage),
            );
            let qos = self
                .slurm
                .text("scontrol", &["show", "assoc_mgr", "flags=qos"])?;
            rows.extend(qos.split("\nQOS=").skip(1).filter_map(qos_usage));
        }
        self.folder.write_all(USAGE, USAGE_COLUMNS, rows)
    }
}

/// The entries of a dump. One goes on to the next line while a quotation is open. Slurm stores no
/// apostrophe in a value, so each one opens or closes a quotation.
fn entries_of(dump: &str) -> Vec<String> {
    let mut entries: Vec<String> = Vec::new();
    let mut is_open = false;
    for line in dump.split('\n') {
        match entries.last_mut() {
            Some(entry) if is_open => entry.extend(["\n", line]),
            _ if line.starts_with('#') || line.trim().is_empty() => continue,
            _ => entries.push(line.to_owned()),
        }
        is_open ^= line.matches('\'').count() % 2 == 1;
    }
    entries
}

/// From `kit Account=A UserName=U(1000) Partition=P Priority=0 ID=8`, and the lines after that.
fn association_usage(record: &str) -> Option<[String; 7]> {
    let (_, rest) = record.split_once(" Account=")?;
    let (account, rest) = rest.split_once(" UserName=")?;
    let (user, rest) = rest.split_once(" Partition=")?;
    let (partition, rest) = rest.split_once(" Priority=")?;
    let user = user.rsplit_once('(').map_or(user, |(name, _uid)| name);
    let (raw, _) = word_after(rest, "UsageRaw/Norm/Efctv=")?.split_once('/')?;
    let wall = word_after(rest, " GrpWall=")?;
    let minutes = word_after(rest, " GrpTRESMins=")?;
    Some([account, user, partition, "", raw, wall, minutes].map(String::from))
}

/// From `NAME(ID)`, and the lines after that.
fn qos_usage(record: &str) -> Option<[String; 7]> {
    let (name_and_id, rest) = record.split_once(")\n")?;
    let (name, _) = name_and_id.rsplit_once('(')?;
    let raw = word_after(rest, "UsageRaw=")?;
    let wall = word_after(rest, " GrpWall=")?;
    let minutes = word_after(rest, " GrpTRESMins=")?;
    Some(["", "", "", name, raw, wall, minutes].map(String::from))
}

fn word_after<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.split_once(key)?.1.split(char::is_whitespace).next()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_quotation_keeps_its_lines_in_one_entry() {
        let dump = "# it's a comment\nParent - 'root'\nAccount - 'a':Description='x\n# y\n\nz'\n\n";
        let expected = ["Parent - 'root'", "Account - 'a':Description='x\n# y\n\nz'"];
        assert_eq!(super::entries_of(dump), expected);
    }
}
