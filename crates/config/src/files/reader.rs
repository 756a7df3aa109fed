//! Turns a file and all that it includes into lines, from disk or from a set of files in memory.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use crate::files::lexer;
use crate::report::{Findings, Line, Status};

/// The most text that all the files together may hold.
const MAX_BYTES: usize = 32 << 20;
/// The most files that may be read, counting each time that one is included.
const MAX_FILES: usize = 4096;
const MAX_INCLUDE_DEPTH: usize = 16;

/// A file's name is relative to slurm.conf's folder, unless an Include line gave it in full.
pub type NamedFile = (String, Vec<u8>);

#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Folder(&'a Path),
    Memory(&'a [NamedFile]),
}

impl Source<'_> {
    fn read(self, name: &str, max_bytes: usize) -> io::Result<Vec<u8>> {
        match self {
            Self::Folder(folder) => {
                let mut bytes = Vec::with_capacity(8192);
                File::open(folder.join(name))?
                    .take(max_bytes as u64)
                    .read_to_end(&mut bytes)?;
                Ok(bytes)
            }
            Self::Memory(files) => {
                let file = files.iter().find(|(own, _)| own == name);
                file.map(|(_, bytes)| bytes.clone())
                    .ok_or(io::ErrorKind::NotFound.into())
            }
        }
    }

    pub(crate) fn has(self, name: &str) -> bool {
        !self
            .read(name, 0)
            .is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
    }

    /// Sorted, and without hidden files, as a shell gives them.
    fn matching(self, pattern: &str) -> Result<Vec<String>, glob::PatternError> {
        let options = glob::MatchOptions {
            case_sensitive: true,
            require_literal_separator: true,
            require_literal_leading_dot: true,
        };
        let mut names: Vec<String> = match self {
            Self::Folder(folder) => {
                let base = if pattern.starts_with('/') {
                    Path::new("")
                } else {
                    folder
                };
                let rooted =
                    Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(pattern);
                let paths = glob::glob_with(&rooted.to_string_lossy(), options)?
                    .flatten()
                    .filter(|path| path.is_file());
                paths
                    .map(|path| {
                        path.strip_prefix(base)
                            .unwrap_or(&path)
                            .to_string_lossy()
                            .into_owned()
                    })
                    .collect()
            }
            Self::Memory(files) => {
                let pattern = glob::Pattern::new(pattern)?;
                files
                    .iter()
                    .map(|(name, _)| name)
                    .filter(|name| pattern.matches_with(name, options))
                    .cloned()
                    .collect()
            }
        };
        names.sort();
        Ok(names)
    }
}

pub(crate) struct Reader<'a> {
    pub source: Source<'a>,
    /// Each file once, in the order first read.
    pub files: Vec<NamedFile>,
    /// The chain of files whose Include lines are being followed.
    open: Vec<String>,
    /// For `%c`.
    cluster_name: Option<String>,
    /// The files have been copied from another host, on which an Include line's full path held.
    is_copy: bool,
    lines_read: usize,
    files_read: usize,
    bytes_read: usize,
}

impl<'a> Reader<'a> {
    pub fn new(source: Source<'a>) -> Self {
        Self {
            source,
            files: Vec::new(),
            open: Vec::new(),
            cluster_name: None,
            is_copy: false,
            lines_read: 0,
            files_read: 0,
            bytes_read: 0,
        }
    }

    pub fn of_copy(source: Source<'a>) -> Self {
        Self {
            is_copy: true,
            ..Self::new(source)
        }
    }

    /// The lines of a file, with each Include line replaced by what it names.
    pub fn lines(&mut self, name: &str, findings: &mut Findings) -> Vec<Arc<Line>> {
        let mut lines = Vec::new();
        let outcome = self.append(name, &mut lines, findings);
        findings.accept(&self.whole_file(name), "", outcome);
        lines
    }

    /// Stands for the file in a finding that is about no one line.
    pub fn whole_file(&mut self, name: &str) -> Arc<Line> {
        self.line(name.into(), 0, String::new())
    }

    fn line(&mut self, file: Arc<str>, number: usize, text: String) -> Arc<Line> {
        self.lines_read += 1;
        Arc::new(Line {
            file,
            number,
            text,
            order: self.lines_read,
        })
    }

    fn append(
        &mut self,
        name: &str,
        lines: &mut Vec<Arc<Line>>,
        findings: &mut Findings,
    ) -> Result<(), String> {
        let text = self.text(name)?;
        let file: Arc<str> = name.into();
        self.open.push(name.to_owned());
        for (number, text) in lexer::logical_lines(&text) {
            let line = self.line(file.clone(), number, text);
            let key = lexer::first_key(&line.text);
            if key.eq_ignore_ascii_case("Include") {
                let outcome = self.include(&line, lines, findings);
                if findings.accept(&line, "Include", outcome).is_some() {
                    findings.add(&line, Status::Honoured, "Include", "");
                }
                continue;
            }
            if key.eq_ignore_ascii_case("ClusterName") {
                self.cluster_name = lexer::pairs(&line.text)
                    .ok()
                    .map(|pairs| pairs[0].value.to_lowercase());
            }
            lines.push(line);
        }
        self.open.pop();
        Ok(())
    }

    fn text(&mut self, name: &str) -> Result<String, String> {
        if self.open.iter().any(|open| open == name) || self.open.len() > MAX_INCLUDE_DEPTH {
            return Err(format!(
                "it includes itself, or lies more than {MAX_INCLUDE_DEPTH} includes deep"
            ));
        }
        self.files_read += 1;
        if self.files_read > MAX_FILES {
            return Err(format!(
                "a configuration may read at most {MAX_FILES} files"
            ));
        }
        let room = MAX_BYTES.saturating_sub(self.bytes_read);
        let bytes = self
            .source
            .read(name, room + 1)
            .map_err(|error| format!("it cannot be read: {error}"))?;
        self.bytes_read += bytes.len();
        if bytes.len() > room {
            return Err(format!(
                "a configuration may hold at most {} MB",
                MAX_BYTES >> 20
            ));
        }
        if bytes.contains(&0) {
            return Err("it is UTF-16 or not text at all; save it as UTF-8".to_owned());
        }
        let text = String::from_utf8_lossy(&bytes).into_owned();
        if self.files.iter().all(|(known, _)| known != name) {
            self.files.push((name.to_owned(), bytes));
        }
        Ok(text)
    }

    /// The longest end of a full path that leads to something from slurm.conf's folder, if the whole does not.
    fn as_copied(&self, name: String) -> String {
        if !self.is_copy || !name.starts_with('/') {
            return name;
        }
        let ends = name.match_indices('/').map(|(at, _)| &name[at + 1..]);
        // A bare pattern would match slurm.conf and its companions.
        let ends = ends.filter(|end| end.contains('/') || !end.starts_with('*'));
        let is_there = |end: &&str| {
            self.source.has(end) || self.source.matching(end).is_ok_and(|all| !all.is_empty())
        };
        [name.as_str()]
            .into_iter()
            .chain(ends)
            .find(is_there)
            .unwrap_or(&name)
            .to_owned()
    }

    fn include(
        &mut self,
        line: &Line,
        lines: &mut Vec<Arc<Line>>,
        findings: &mut Findings,
    ) -> Result<(), String> {
        let typed = line.text.trim()["Include".len()..]
            .trim()
            .trim_matches('"')
            .trim_start_matches("./");
        if typed.is_empty() || typed.starts_with('=') || typed.contains(char::is_control) {
            return Err("write Include, a space and a file name".to_owned());
        }
        let name = match &self.cluster_name {
            Some(cluster) => typed.replace("%c", cluster),
            None if typed.contains("%c") => {
                return Err("%c needs a ClusterName line above it".to_owned());
            }
            None => typed.to_owned(),
        };
        let name = self.as_copied(name);
        // A name is looked for beside slurm.conf, and then beside the file that includes it.
        let beside_includer = Path::new(&*line.file)
            .with_file_name(&name)
            .to_string_lossy()
            .into_owned();
        let names = match [&name, &beside_includer]
            .into_iter()
            .find(|name| self.source.has(name))
        {
            Some(found) => vec![found.clone()],
            None if name.contains(['*', '?', '[']) => self
                .source
                .matching(&name)
                .map_err(|error| error.to_string())?,
            None => vec![name.clone()],
        };
        names.iter().try_for_each(|name| {
            self.append(name, lines, findings)
                .map_err(|cause| format!("{name}: {cause}"))
        })
    }
}
