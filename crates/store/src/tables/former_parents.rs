//! Where accounts were in the tree before they were moved or removed. Reports of past usage go by this.

use slalom_model::Timestamp;

use crate::sql::{Connection, values};
use crate::tables::columns::encode;
use crate::tables::records::FORMER_PARENTS;
use crate::{Error, Reader};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FormerParent {
    pub account: String,
    pub until: Timestamp,
    pub parent: String,
}

impl FormerParent {
    /// Of two moves in one millisecond, the first says where the account had been.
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
    /// By account, and then the earliest first.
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
