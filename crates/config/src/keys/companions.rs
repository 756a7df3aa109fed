//! What lies beside slurm.conf: the keys of slalom.conf, and the files that are not read.

use slalom_model::hostlist;

use super::unsupported::TOPOLOGY;
use crate::Config;
use crate::keys::table::{Key, Table, field};

type Row = Key<Config>;

/// Files that Slurm would read from the same folder, and what happens without them.
pub(crate) const UNREAD_FILES: [(&str, &str); 3] = [
    ("oci.conf", "jobs are not run in containers"),
    ("resources.yaml", "hierarchical resources are not counted"),
    ("topology.yaml", TOPOLOGY),
];

pub(crate) const SLALOM: Table<Config> = Table {
    place: "slalom.conf",
    has_defaults: false,
    sections: &[
        super::store::KEYS,
        &[
            Row::honoured("AcceptUnsupported", crate::load::protections::accept).repeated(),
            field!("AdminHosts", admin_hosts, hostlist::expand),
            field!(
                "CertificateLifetime",
                certificate_seconds,
                crate::keys::value::lifetime_seconds
            ),
            field!(
                "NewUserAccount",
                policy.new_user_account,
                crate::keys::value::account
            ),
            field!("PmixLibrary", agent.pmix_library),
            super::monitoring::LIMIT,
            Row::choice("SchedulingPolicy", super::parameters::STRATEGIES),
        ],
    ],
};
