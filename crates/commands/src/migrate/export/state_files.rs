//! Reads from Slurm's StateSaveLocation the two things that no command shows: a waiting job's
//! environment, and where one of its script's arguments ends and the next begins.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

/// Slurm saves its jobs at most five seconds after a change.
const SAVE_DELAY: Duration = Duration::from_secs(6);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const COUNT_BYTES: usize = 4;

pub struct StateFiles {
    folder: PathBuf,
    /// Each script's path with its arguments, by all those words joined with spaces.
    commands: HashMap<Vec<u8>, BTreeSet<Vec<Vec<u8>>>>,
}

impl StateFiles {
    /// It first waits for Slurm to save a job that was submitted at `last_submission`.
    pub fn read(folder: &Path, last_submission: SystemTime) -> Self {
        let path = folder.join("job_state");
        let is_stale = || {
            let modified = path.metadata().and_then(|file| file.modified());
            modified.is_ok_and(|at| at < last_submission)
        };
        let began = Instant::now();
        while is_stale() && began.elapsed() < SAVE_DELAY {
            std::thread::sleep(POLL_INTERVAL);
        }
        let mut commands: HashMap<_, BTreeSet<_>> = HashMap::new();
        // Without the file, no arguments are confirmed.
        let jobs = std::fs::read(path).unwrap_or_default();
        for start in 0..jobs.len() {
            if let Some(words) = command_at(&jobs[start..]) {
                commands.entry(words.join(&b' ')).or_default().insert(words);
            }
        }
        let folder = folder.to_owned();
        Self { folder, commands }
    }

    /// The variables as `NAME=VALUE`, each ended by a zero byte. An array has one for all its tasks.
    pub fn environment(&self, job: u32) -> io::Result<Vec<u8>> {
        let path = self
            .folder
            .join(format!("hash.{}/job.{job}/environment", job % 10));
        let file = std::fs::read(path)?;
        match file.split_first_chunk::<COUNT_BYTES>() {
            Some((count, variables))
                if u32::from_ne_bytes(*count) as usize
                    == memchr::memchr_iter(0, variables).count() =>
            {
                Ok(variables.to_vec())
            }
            _ => Err(io::Error::other("its file is damaged")),
        }
    }

    /// The script's path and its arguments, or `None` if they are in doubt.
    ///
    /// `command` is what squeue shows: the path, which older versions follow with the arguments.
    /// `submit_line` ends with the script's name and the arguments, all without their quotes.
    pub fn words_of(&self, command: &[u8], submit_line: &[u8]) -> Option<Vec<Vec<u8>>> {
        let name = command.rsplit(|byte| *byte == b'/').next()?;
        let mut tails: Vec<&[u8]> = memchr::memmem::find_iter(submit_line, name)
            .map(|start| &submit_line[start + name.len()..])
            .filter(|tail| tail.is_empty() || tail.starts_with(b" "))
            .collect();
        if submit_line.is_empty() {
            tails.push(b"");
        }
        let known = tails
            .iter()
            .filter_map(|tail| self.commands.get(&[command, tail].concat()));
        let mut found = known.flatten();
        match (found.next(), found.next()) {
            (Some(words), None) => Some(words.clone()),
            _ => None,
        }
    }
}

/// A list of words of which the first is a full path. The file has a list as a count and then each
/// word's length and bytes, with a zero at the end. Numbers have four bytes, the highest first.
fn command_at(bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
    if bytes.get(2 * COUNT_BYTES) != Some(&b'/') {
        return None;
    }
    let (count, mut rest) = number_at(bytes)?;
    let mut words = Vec::new();
    for _ in 0..count {
        let (length, after) = number_at(rest)?;
        let (word, after) = after.split_at_checked(length)?;
        let word = word.strip_suffix(b"\0").filter(|word| !word.contains(&0))?;
        words.push(word.to_vec());
        rest = after;
    }
    (count > 0).then_some(words)
}

fn number_at(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let (number, rest) = bytes.split_first_chunk::<COUNT_BYTES>()?;
    Some((u32::from_be_bytes(*number) as usize, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The words that are found for a job, joined by bars, if Slurm's file has these commands.
    fn found(commands: &[&[&str]], command: &str, submit_line: &str) -> Option<String> {
        let mut file = vec![0xff; 7];
        for words in commands {
            file.extend((words.len() as u32).to_be_bytes());
            for word in *words {
                file.extend((word.len() as u32 + 1).to_be_bytes());
                file.extend([word.as_bytes(), b"\0"].concat());
            }
            file.extend([0, 0, 0, 0, 0xfe]);
        }
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("job_state"), file).unwrap();
        let state = StateFiles::read(folder.path(), SystemTime::UNIX_EPOCH);
        let words = state.words_of(command.as_bytes(), submit_line.as_bytes())?;
        Some(String::from_utf8(words.join(&b'|')).unwrap())
    }

    #[test]
    fn arguments_keep_their_spaces_whichever_way_the_command_is_shown() {
        let commands: &[&[&str]] = &[
            &["/h/job.sh", "a b", "c"],
            &["/h/job.sh"],
            &["/h/job.sh", "c"],
        ];
        let line = "sbatch -J job.sh ./job.sh a b c";
        assert_eq!(
            found(commands, "/h/job.sh", line).unwrap(),
            "/h/job.sh|a b|c"
        );
        assert_eq!(
            found(commands, "/h/job.sh a b c", line).unwrap(),
            "/h/job.sh|a b|c"
        );
        assert_eq!(
            found(commands, "/h/job.sh", "sbatch job.sh").unwrap(),
            "/h/job.sh"
        );
    }

    #[test]
    fn arguments_that_could_be_another_jobs_are_in_doubt() {
        let commands: &[&[&str]] = &[&["/h/job.sh", "a b"], &["/h/job.sh", "a", "b"]];
        assert_eq!(found(commands, "/h/job.sh", "sbatch job.sh a b"), None);
        assert_eq!(found(commands, "/h/job.sh", "sbatch job.sh x"), None);
    }
}
