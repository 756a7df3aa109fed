//! The reports that there are: their names, the keys that each takes, and what makes each.

use slalom_console::Failure;
use slalom_options::words::shortens;

use super::query::Query;
use super::sheet::Sheet;
use super::{reservations, sizes, usage, utilization};

/// The first word of a report.
pub struct Kind {
    names: &'static str,
    /// Slurm's line for a report that the kind does not have.
    valid_reports: &'static str,
    reports: &'static [Report],
}

pub struct Report {
    names: &'static str,
    /// How many letters of a name are enough.
    least: usize,
    /// Beside those that every report takes. A word that is no key is a value of the first.
    pub keys: &'static str,
    pub make: fn(&Query) -> Result<Sheet, Failure>,
}

const fn report(
    names: &'static str,
    least: usize,
    keys: &'static str,
    make: fn(&Query) -> Result<Sheet, Failure>,
) -> Report {
    Report {
        names,
        least,
        keys,
        make,
    }
}

const BY_ACCOUNT: &str = "Users Accounts QOS Tree GID Jobs Nodes Partitions Wckeys";
const BY_WCKEY: &str = "Wckeys Users Accounts Tree";
const TOP: &str = "Users Accounts Group TopCount QOS GID Jobs Nodes Partitions Wckeys";
const SIZES: &str = "Clusters Accounts AcctAsParent Associations FlatView GID Grouping Jobs Nodes \
    Partitions PrintJobCount QOS Users Wckeys";

#[rustfmt::skip]
const KINDS: &[Kind] = &[
    Kind {
        names: "cluster",
        valid_reports: "Valid cluster reports are, \"AccountUtilizationByUser\", \"AccountUtilizationByQOS\", \
            \"UserUtilizationByAccount\", \"UserUtilizationByWckey\", \"Utilization\", and \"WCKeyUtilizationByUser\"",
        reports: &[
            report("AccountUtilizationByUser", 1, BY_ACCOUNT, usage::accounts_by_user),
            report("AccountUtilizationByQOS AQ", 2, BY_ACCOUNT, usage::accounts_by_qos),
            report("UserUtilizationByAccount UA", 2, BY_ACCOUNT, usage::users_by_account),
            report("UserUtilizationByWckey UW", 2, BY_WCKEY, usage::users_by_wckey),
            report("Utilization", 2, "Clusters", utilization::of_cluster),
            report("WCKeyUtilizationByUser WU", 1, BY_WCKEY, usage::wckeys_by_user),
        ],
    },
    Kind {
        names: "job",
        valid_reports: "Valid job reports are, \"SizesByAccount, SizesByAccountAndWcKey, and  SizesByWckey\"",
        reports: &[
            report("SizesByAccount", 1, SIZES, sizes::by_account),
            report("SizesByAccountAndWckey", 1, SIZES, sizes::by_account_and_wckey),
            report("SizesByWckey", 1, SIZES, sizes::by_wckey),
        ],
    },
    Kind {
        names: "reservation resv",
        valid_reports: "Valid reservation reports are, \"Utilization\"",
        reports: &[report("Utilization", 1, "Names ID Nodes", reservations::utilization)],
    },
    Kind {
        names: "user",
        valid_reports: "Valid user reports are, \"Top\"",
        reports: &[report("TopUsage", 1, TOP, usage::top_users)],
    },
];

impl Kind {
    pub fn named(typed: &str) -> Option<&'static Self> {
        KINDS.iter().find(|kind| shortens(typed, kind.names, 1))
    }

    pub fn report(&self, typed: &str) -> Result<&'static Report, Failure> {
        let mut reports = self.reports.iter();
        let found = reports.find(|report| shortens(typed, report.names, report.least));
        found.ok_or_else(|| {
            Failure::bare(format_args!("Not valid report {typed}")).then(self.valid_reports)
        })
    }
}
