//! An export: a private folder with one file for each table.
//!
//! Each line of a file is a JSON array of a checksum and then cells. The first line names the
//! columns, and the last has no cells. A cell is a string or, if it is not UTF-8, a list of bytes.
//!
//! ```text
//! ["1f0c9a52","NodeList","Reason"]
//! ["77be03d1","n4","bad disk"]
//! ["c2a4e910"]
//! ```
//!
//! The checksum is the CRC-32 of the export's id, the table's name, the row's number and the rest
//! of the line. So a row that is changed, lost, repeated or from another export is found at its
//! line. The table [`ABOUT`] has the id. It is written last, so an unfinished export lacks it.

use std::borrow::Cow;
use std::fmt::Display;
use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::tz::Offset;
use slalom_console::Failure;
use slalom_model::Timestamp;

use super::cells::Cells;

pub const ABOUT: &str = "about";
/// An entry of `sacctmgr dump` in each row.
pub const ACCOUNTS: &str = "accounts";
/// What some dumps leave out of an account.
pub const ACCOUNT_DETAILS: &str = "account-details";
pub const USAGE: &str = "usage";
pub const RESERVATIONS: &str = "reservations";
pub const NODES: &str = "nodes";
/// The jobs that wait or run.
pub const QUEUE: &str = "queue";
/// The lines of sacct. Each job's steps follow it.
pub const HISTORY: &str = "history";
pub const LICENSES: &str = "licenses";
/// Also those that have been removed.
pub const ASSOCIATIONS: &str = "associations";
pub const EVENTS: &str = "events";
pub const TRANSACTIONS: &str = "transactions";
pub const PAST_RESERVATIONS: &str = "past-reservations";
/// A sentence for each thing that the export could not save.
pub const LEFT_OUT: &str = "left-out";

/// The version of this layout, which [`ABOUT`] states.
pub const FORMAT: u32 = 1;

/// A row can hold a script and an environment, spelt out as lists of bytes.
const LINE_LIMIT_BYTES: u64 = 256 << 20;
/// `["1f0c9a52"`.
const CHECKSUM_BYTES: usize = 11;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Folder {
    path: PathBuf,
    pub id: String,
}

impl Folder {
    /// The folder must be new or empty.
    pub fn create(path: &Path, id: String) -> Result<Self, Failure> {
        let failure = |cause: &dyn Display| {
            Failure::error(format_args!("cannot export to {}: {cause}", path.display()))
        };
        let made = DirBuilder::new().mode(0o700).create(path);
        if made
            .as_ref()
            .is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists)
        {
            let mut entries = path.read_dir().map_err(|error| failure(&error))?;
            if entries.next().is_some() {
                return Err(failure(&"it is not empty").hint("name a new folder"));
            }
            std::fs::set_permissions(path, Permissions::from_mode(0o700))
                .map_err(|error| failure(&error))?;
        } else {
            made.map_err(|error| failure(&error))?;
        }
        let path = path.to_owned();
        Ok(Self { path, id })
    }

    /// Also gives the one row of [`ABOUT`].
    pub fn open(path: &Path) -> Result<(Self, Row), Failure> {
        let mut folder = Self {
            path: path.to_owned(),
            id: String::new(),
        };
        let unfinished =
            "`slalom migrate export` writes that file last, so it may not have finished";
        let mut table = folder
            .read(ABOUT)
            .map_err(|failure| failure.hint(unfinished))?;
        let Some(about) = table.next_row()? else {
            return Err(table.damaged("the table is empty"));
        };
        table.next_row()?;
        if about.parse::<u32>("Format")? != FORMAT {
            return Err(about.invalid("the export was made by a later version of Slalom"));
        }
        folder.id = about.text("Id").into_owned();
        Ok((folder, about))
    }

    fn checksum_of(&self, table: &str) -> RowChecksum {
        let mut start = crc32fast::Hasher::new();
        if table != ABOUT {
            start.update(self.id.as_bytes());
        }
        start.update(table.as_bytes());
        RowChecksum { start, row: 0 }
    }

    fn file(&self, table: &str) -> PathBuf {
        self.path.join(format!("{table}.jsonl"))
    }

    pub fn write(&self, table: &str, columns: &[&str]) -> Result<TableWriter, Failure> {
        let path = self.file(table);
        let file = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&path);
        let mut writer = TableWriter {
            file: BufWriter::new(file.map_err(|error| cannot_write(&path, &error))?),
            checksum: self.checksum_of(table),
            path,
        };
        writer.row(columns)?;
        Ok(writer)
    }

    pub fn write_all<Cell: AsRef<[u8]>>(
        &self,
        table: &str,
        columns: &[&str],
        rows: impl IntoIterator<Item = impl AsRef<[Cell]>>,
    ) -> Result<(), Failure> {
        let mut writer = self.write(table, columns)?;
        for row in rows {
            writer.row(row.as_ref())?;
        }
        writer.finish()
    }

    pub fn read(&self, table: &str) -> Result<TableReader, Failure> {
        let path = self.file(table);
        let file = File::open(&path).map_err(|error| {
            Failure::error(format_args!("cannot read {}: {error}", path.display()))
        })?;
        let mut reader = TableReader {
            file: BufReader::new(file),
            checksum: self.checksum_of(table),
            line_number: 0,
            line: Vec::new(),
            header: Arc::new(Header {
                path: path.clone(),
                positions: HashMap::default(),
            }),
        };
        let names = reader.next_cells()?;
        let names = names
            .iter()
            .map(|name| String::from_utf8_lossy(name).into_owned());
        let positions = names.zip(0..).collect();
        reader.header = Arc::new(Header { path, positions });
        Ok(reader)
    }

    /// For a table that is no larger than what the controller keeps in memory.
    pub fn read_all(&self, table: &str) -> Result<Vec<Row>, Failure> {
        let mut reader = self.read(table)?;
        std::iter::from_fn(|| reader.next_row().transpose()).collect()
    }
}

struct RowChecksum {
    start: crc32fast::Hasher,
    row: u64,
}

impl RowChecksum {
    /// How the next row's line begins, if it goes on with `rest`.
    fn next(&mut self, rest: &[u8]) -> String {
        let mut hasher = self.start.clone();
        hasher.update(&self.row.to_be_bytes());
        hasher.update(rest);
        self.row += 1;
        format!("[\"{:08x}\"", hasher.finalize())
    }
}

pub struct TableWriter {
    path: PathBuf,
    file: BufWriter<File>,
    checksum: RowChecksum,
}

impl TableWriter {
    pub fn row(&mut self, cells: &[impl AsRef<[u8]>]) -> Result<(), Failure> {
        self.write_line(cells)
            .map_err(|error| cannot_write(&self.path, &error))
    }

    /// On return the table is on disk.
    pub fn finish(mut self) -> Result<(), Failure> {
        self.row(&[""; 0])?;
        let saved = self
            .file
            .flush()
            .and_then(|()| self.file.get_ref().sync_all());
        saved.map_err(|error| cannot_write(&self.path, &error))
    }

    fn write_line(&mut self, cells: &[impl AsRef<[u8]>]) -> io::Result<()> {
        let mut rest = Vec::new();
        for cell in cells {
            rest.push(b',');
            match str::from_utf8(cell.as_ref()) {
                Ok(text) => serde_json::to_writer(&mut rest, text)?,
                Err(_) => serde_json::to_writer(&mut rest, cell.as_ref())?,
            }
        }
        rest.push(b']');
        self.file.write_all(self.checksum.next(&rest).as_bytes())?;
        self.file.write_all(&rest)?;
        self.file.write_all(b"\n")
    }
}

fn cannot_write(path: &Path, error: &io::Error) -> Failure {
    Failure::error(format_args!("cannot write {}: {error}", path.display()))
}

struct Header {
    path: PathBuf,
    positions: HashMap<String, usize>,
}

impl Header {
    fn failure(&self, line_number: u64, cause: impl Display) -> Failure {
        Failure::error(format_args!(
            "{}, line {line_number}: {cause}",
            self.path.display()
        ))
    }
}

pub struct TableReader {
    file: BufReader<File>,
    checksum: RowChecksum,
    header: Arc<Header>,
    line_number: u64,
    line: Vec<u8>,
}

impl TableReader {
    /// `None` at the table's end. Do not call it again after that.
    pub fn next_row(&mut self) -> Result<Option<Row>, Failure> {
        let cells = self.next_cells()?;
        if cells.is_empty() {
            if self.read_line()? {
                return Err(self.damaged("the file goes on after the table's last line"));
            }
            return Ok(None);
        }
        Ok(Some(Row {
            header: self.header.clone(),
            line_number: self.line_number,
            cells,
        }))
    }

    /// Where a column's cell is in each row.
    pub fn position(&self, column: &str) -> Option<usize> {
        self.header.positions.get(column).copied()
    }

    fn damaged(&self, cause: impl Display) -> Failure {
        self.header.failure(self.line_number, cause)
    }

    fn next_cells(&mut self) -> Result<Cells, Failure> {
        if !self.read_line()? {
            return Err(self.damaged("the file ends before its table does"));
        }
        let line = self
            .line
            .strip_prefix(BYTE_ORDER_MARK)
            .unwrap_or(&self.line);
        let line = line.trim_ascii();
        let (start, rest) = line.split_at(CHECKSUM_BYTES.min(line.len()));
        if start != self.checksum.next(rest).as_bytes() {
            return Err(self.damaged("it is not the line that the export wrote here"));
        }
        Cells::after_checksum(line).map_err(|error| self.damaged(error))
    }

    /// Reads the next line that is not blank. False at the end of the file.
    fn read_line(&mut self) -> Result<bool, Failure> {
        loop {
            self.line.clear();
            self.line_number += 1;
            let read = (&mut self.file)
                .take(LINE_LIMIT_BYTES)
                .read_until(b'\n', &mut self.line);
            if read.map_err(|error| self.damaged(error))? == 0 {
                return Ok(false);
            }
            if !self.line.trim_ascii().is_empty() {
                return Ok(true);
            }
        }
    }
}

/// A column that the table lacks reads as empty, since each version of Slurm has other fields.
pub struct Row {
    header: Arc<Header>,
    line_number: u64,
    cells: Cells,
}

impl Row {
    pub fn at(&self, position: usize) -> &[u8] {
        self.cells.at(position)
    }

    pub fn bytes(&self, column: &str) -> &[u8] {
        let position = self.header.positions.get(column);
        position.map_or(&[], |position| self.at(*position))
    }

    pub fn text(&self, column: &str) -> Cow<'_, str> {
        String::from_utf8_lossy(self.bytes(column))
    }

    /// `None` if it is empty, or one of Slurm's words for nothing.
    pub fn given(&self, column: &str) -> Option<String> {
        let text = self.text(column);
        is_given(&text).then(|| text.into_owned())
    }

    pub fn parse<T: FromStr>(&self, column: &str) -> Result<T, Failure> {
        self.text(column)
            .parse()
            .map_err(|_| self.invalid_cell(column))
    }

    /// `None` for one of Slurm's words for no time.
    pub fn time(&self, column: &str) -> Result<Option<Timestamp>, Failure> {
        let text = self.text(column);
        if !text.starts_with(|letter: char| letter.is_ascii_digit()) {
            return Ok(None);
        }
        utc_time(&text)
            .map(Some)
            .ok_or_else(|| self.invalid_cell(column))
    }

    pub fn invalid_cell(&self, column: &str) -> Failure {
        self.invalid(format_args!(
            "{column} cannot be {:.80?}",
            self.text(column)
        ))
    }

    pub fn invalid(&self, cause: impl Display) -> Failure {
        self.header.failure(self.line_number, cause)
    }
}

pub fn is_given(text: &str) -> bool {
    !matches!(text, "" | "(null)" | "N/A")
}

/// Slurm's commands are run in UTC, where no hour comes twice.
pub fn utc_time(text: &str) -> Option<Timestamp> {
    let moment = Offset::UTC.to_timestamp(text.parse().ok()?).ok()?;
    Some(Timestamp::from_seconds(moment.as_second()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROWS: [[&[u8]; 2]; 3] = [[b"a|b", b"two\nlines"], [b"\"'\\", b"\xff\0"], [b"", b"x"]];

    /// Writes a table, changes its file, and reads it again.
    fn read_after(change: impl Fn(Vec<String>) -> String) -> Result<Vec<[Vec<u8>; 2]>, String> {
        let place = tempfile::tempdir().unwrap();
        let folder = Folder::create(place.path(), "id".into()).unwrap();
        folder.write_all(NODES, &["A", "B"], ROWS).unwrap();
        let text = std::fs::read_to_string(folder.file(NODES)).unwrap();
        std::fs::write(
            folder.file(NODES),
            change(text.lines().map(String::from).collect()),
        )
        .unwrap();
        let rows = folder
            .read_all(NODES)
            .map_err(|failure| failure.lines.concat())?;
        Ok(rows
            .iter()
            .map(|row| [row.bytes("A").into(), row.bytes("B").into()])
            .collect())
    }

    #[test]
    fn any_bytes_come_back_however_the_lines_are_ended() {
        let expected = ROWS.map(|row| row.map(Vec::from));
        assert_eq!(read_after(|lines| lines.join("\n")).unwrap(), expected);
        let from_windows = read_after(|lines| format!("\u{feff}{}\r\n", lines.join("\r\n\r\n")));
        assert_eq!(from_windows.unwrap(), expected);
    }

    #[test]
    fn a_changed_lost_or_repeated_line_is_named() {
        for (order, line) in [
            (&[0, 1, 3, 4][..], 3),
            (&[0, 2, 1, 3, 4], 2),
            (&[0, 1, 1, 2, 3, 4], 3),
            (&[0, 1, 2, 3], 5),
            (&[0, 1, 2, 3, 4, 4], 6),
            (&[], 1),
        ] {
            let rearrange =
                |lines: Vec<String>| order.iter().map(|at| lines[*at].clone() + "\n").collect();
            let failure = read_after(rearrange).unwrap_err();
            assert!(
                failure.contains(&format!("nodes.jsonl, line {line}: ")),
                "{order:?}: {failure}"
            );
        }
        let failure = read_after(|lines| lines.join("\n").replace("two", "tw0")).unwrap_err();
        assert!(failure.contains("line 2: "), "{failure}");
    }
}
