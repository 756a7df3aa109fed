//! A connection that only reads. Its queries are beside the tables that they read.

use std::path::PathBuf;

use crate::files::FileId;
use crate::sql::{Connection, Row, Value};
use crate::{Error, Location};

pub struct Reader {
    pub(crate) connection: Connection,
    /// The SQLite database that it opened.
    pub(crate) file: Option<(PathBuf, FileId)>,
}

impl Reader {
    pub fn open(location: impl Into<Location>) -> Result<Self, Error> {
        let location = location.into();
        let mut file = None;
        if !location.is_shared() {
            file = FileId::at(&location.file())?.map(|id| (location.file(), id));
        }
        Ok(Self {
            connection: location.connect_to_read()?,
            file,
        })
    }

    /// Whether the store has been copied to a new file, so that this reader sees no more commits.
    pub fn is_outdated(&self) -> bool {
        let Some((path, opened)) = &self.file else {
            return false;
        };
        matches!(FileId::at(path), Ok(Some(found)) if found != *opened)
    }

    /// All the rows of a query, each converted.
    pub(crate) fn rows<T>(
        &self,
        query: &str,
        values: &[Value],
        mut convert: impl FnMut(&Row) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut rows = Vec::new();
        self.connection.each(query, values, |row| {
            rows.push(convert(row)?);
            Ok(())
        })?;
        Ok(rows)
    }

    /// The row of a query that has at most one.
    pub(crate) fn row<T>(
        &self,
        query: &str,
        values: &[Value],
        convert: impl FnMut(&Row) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        Ok(self.rows(query, values, convert)?.pop())
    }

    pub(crate) fn has_row(&self, query: &str, values: &[Value]) -> Result<bool, Error> {
        Ok(self.row(query, values, |_| Ok(()))?.is_some())
    }
}
