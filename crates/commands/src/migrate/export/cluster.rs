//! Saves the reservations and the states of the nodes.

use slalom_console::Failure;

use super::Export;
use crate::migrate::folder::{NODES, RESERVATIONS};

const NODE_FIELDS: &[&str] = &[
    "NodeList",
    "StateComplete",
    "Reason",
    "UserLong",
    "TimeStamp",
    "Comment",
    "Extra",
];

impl Export {
    /// Each row has all that scontrol shows of one reservation, from its name on.
    pub(super) fn save_reservations(&mut self) -> Result<(), Failure> {
        let words = ["--details", "show", "reservation"];
        let shown = format!("\n\n{}", self.slurm.text("scontrol", &words)?);
        let rows = shown.split("\n\nReservationName=").skip(1);
        self.folder
            .write_all(RESERVATIONS, &["Shown"], rows.map(|shown| [shown]))
    }

    pub(super) fn save_nodes(&mut self) -> Result<(), Failure> {
        let mut rows = self.slurm.listing("sinfo", NODE_FIELDS, &["--Node"])?;
        // A node has a line for each of its partitions.
        rows.sort();
        rows.dedup();
        self.folder.write_all(NODES, NODE_FIELDS, rows)
    }
}
