//! Where accounts were in the tree before they were added, moved or removed, for past reports.

use slalom_model::Timestamp;

use crate::sql::{Connection, values};
use crate::tables::columns::encode;
use crate::tables::records::FORMER_PARENTS;
use crate::{Error, Reader};

/// `account` was just below `parent` until that time. An empty `parent` says that it was not in the
/// tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FormerParent {
    pub account: String,
    pub until: Timestamp,
    pub parent: String,
}

impl FormerParent {
    /// Of two moves in one millisecond the first is kept, since it says where the account had been.
    pub(crate) fn save(&self, sql: &Connection) -> Result<(), Error> {
        sql.run(
            "INSERT INTO records VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING",
            values![
                FORMER_PARENTS.name(),
                encode(&(&self.account, self.until)),
                encode(&self.parent)
            ],
        )
    }
}

impl Reader {
    /// Ordered by account, and then by time.
    pub fn former_parents(&self) -> Result<Vec<FormerParent>, Error> {
        let rows = FORMER_PARENTS.load(self)?;
        Ok(rows
            .into_iter()
            .map(|((account, until), parent)| FormerParent {
                account,
                until,
                parent,
            })
            .collect())
    }
}
