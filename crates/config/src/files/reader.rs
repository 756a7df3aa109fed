//! Turns a file into lines, following its Include lines, within limits on size and depth.

use std::path::Path;
use std::sync::Arc;

use super::{NamedFile, Source, is_glob_pattern, lexer};
use crate::report::{Findings, Line, Status};

/// The most text that all the files together may hold.
const MAX_MEGABYTES: usize = 32;
const MAX_BYTES: usize = MAX_MEGABYTES * 1024 * 1024;
/// The most files that may be read, counting each time that one is included.
const MAX_FILES: usize = 4096;
const MAX_INCLUDE_DEPTH: usize = 16;

pub(crate) struct Reader<'a> {
    pub source: Source<'a>,
    /// Each file that has been read, once, in the order first read.
    pub files: Vec<NamedFile>,
    /// The file being read, after those that include it.
    include_stack: Vec<String>,
    /// What `%c` stands for in an Include line.
    cluster_name: Option<String>,
    /// See [`Self::for_copied_files`].
    reads_copied_files: bool,
    lines_read: usize,
    files_read: usize,
    bytes_read: usize,
}

impl<'a> Reader<'a> {
    pub fn new(source: Source<'a>) -> Self {
        Self {
            source,
            files: Vec::new(),
            include_stack: Vec::new(),
            cluster_name: None,
            reads_copied_files: false,
            lines_read: 0,
            files_read: 0,
            bytes_read: 0,
        }
    }

    /// A reader for files that were copied from another host, so that the full paths in their
    /// Include lines may lead nowhere here.
    pub fn for_copied_files(source: Source<'a>) -> Self {
        Self {
            reads_copied_files: true,
            ..Self::new(source)
        }
    }

    /// The lines of a file, with each Include line replaced by the lines that it includes.
    pub fn lines(&mut self, name: &str, findings: &mut Findings) -> Vec<Arc<Line>> {
        let mut lines = Vec::new();
        let outcome = self.append_file(name, &mut lines, findings);
        findings.ok_or_wrong(&self.whole_file(name), "", outcome);
        lines
    }

    /// A stand-in line, for a finding about a file as a whole.
    pub fn whole_file(&mut self, name: &str) -> Arc<Line> {
        self.new_line(name.into(), 0, String::new())
    }

    fn new_line(&mut self, file: Arc<str>, number: usize, text: String) -> Arc<Line> {
        self.lines_read += 1;
        Arc::new(Line {
            file,
            number,
            text,
            order: self.lines_read,
        })
    }

    fn append_file(
        &mut self,
        name: &str,
        lines: &mut Vec<Arc<Line>>,
        findings: &mut Findings,
    ) -> Result<(), String> {
        let text = self.read_text(name)?;
        let file: Arc<str> = name.into();
        self.include_stack.push(name.to_owned());
        for (number, text) in lexer::logical_lines(&text) {
            let line = self.new_line(file.clone(), number, text);
            let key = lexer::first_key(&line.text);
            if key.eq_ignore_ascii_case("Include") {
                match self.append_included(&line, lines, findings) {
                    Ok(()) => findings.add(&line, Status::Honoured, "Include", ""),
                    Err(cause) => findings.wrong(&line, "Include", cause),
                }
                continue;
            }
            if key.eq_ignore_ascii_case("ClusterName") {
                let pairs = lexer::pairs(&line.text).ok();
                self.cluster_name = pairs.map(|pairs| pairs[0].value.to_lowercase());
            }
            lines.push(line);
        }
        self.include_stack.pop();
        Ok(())
    }

    /// Reads one file, counts it against the limits, and remembers it in `files`.
    pub fn read_text(&mut self, name: &str) -> Result<String, String> {
        let includes_itself = self.include_stack.iter().any(|outer| outer == name);
        if includes_itself || self.include_stack.len() > MAX_INCLUDE_DEPTH {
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
        let bytes_left = MAX_BYTES.saturating_sub(self.bytes_read);
        // One byte more than is allowed shows whether the file is too long.
        let bytes = self
            .source
            .read(name, bytes_left + 1)
            .map_err(|error| format!("it cannot be read: {error}"))?;
        self.bytes_read += bytes.len();
        if bytes.len() > bytes_left {
            return Err(format!(
                "a configuration may hold at most {MAX_MEGABYTES} MB"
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

    fn append_included(
        &mut self,
        include_line: &Line,
        lines: &mut Vec<Arc<Line>>,
        findings: &mut Findings,
    ) -> Result<(), String> {
        for name in self.included_files(include_line)? {
            self.append_file(&name, lines, findings)
                .map_err(|cause| format!("{name}: {cause}"))?;
        }
        Ok(())
    }

    /// The files that an Include line names. A pattern may match none.
    fn included_files(&self, line: &Line) -> Result<Vec<String>, String> {
        let typed = line.text.trim()["Include".len()..]
            .trim()
            .trim_matches('"')
            .trim_start_matches("./");
        if typed.is_empty() || typed.starts_with('=') || typed.contains(char::is_control) {
            return Err("write Include, a space and a file name".to_owned());
        }
        let mut name = match &self.cluster_name {
            Some(cluster_name) => typed.replace("%c", cluster_name),
            None if typed.contains("%c") => {
                return Err("%c needs a ClusterName line above it".to_owned());
            }
            None => typed.to_owned(),
        };
        if self.reads_copied_files && name.starts_with('/') {
            name = self.find_among_copies(&name).to_owned();
        }

        // A name is looked for beside slurm.conf, and then beside the file that includes it.
        if self.source.has(&name) {
            return Ok(vec![name]);
        }
        let beside_includer = Path::new(&*line.file).with_file_name(&name);
        let beside_includer = beside_includer.to_string_lossy().into_owned();
        if self.source.has(&beside_includer) {
            return Ok(vec![beside_includer]);
        }
        if is_glob_pattern(&name) {
            return self
                .source
                .matching(&name)
                .map_err(|error| error.to_string());
        }
        // Reading it reports that it is missing.
        Ok(vec![name])
    }

    /// Drops leading folders from a full path until it names something in slurm.conf's folder:
    /// `/etc/slurm/conf.d/*` becomes `conf.d/*`. A path that works as it is, or never, stays.
    fn find_among_copies<'p>(&self, full_path: &'p str) -> &'p str {
        let exists = |name: &str| {
            self.source.has(name) || self.source.matching(name).is_ok_and(|all| !all.is_empty())
        };
        if exists(full_path) {
            return full_path;
        }
        for (slash, _) in full_path.match_indices('/') {
            let shortened = &full_path[slash + 1..];
            // `*.conf` alone would match slurm.conf itself, and the files beside it.
            let is_bare_pattern = shortened.starts_with('*') && !shortened.contains('/');
            if !is_bare_pattern && exists(shortened) {
                return shortened;
            }
        }
        full_path
    }
}
