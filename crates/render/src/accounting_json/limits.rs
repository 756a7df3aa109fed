//! Where each limit is in the JSON of an association and of a QOS.

use serde_json::Value;
use slalom_model::accounting::{Amounts, Limit, NO_RESOURCE};
use slalom_protocol::About;

use crate::json::{infinite, number};
use crate::tres;

/// Each limit, and the JSON pointer to it.
pub type LimitPaths = &'static [(Limit, &'static str)];

pub const ASSOCIATION_LIMITS: LimitPaths = &[
    (Limit::GrpJobs, "/max/jobs/per/count"),
    (Limit::GrpJobsAccrue, "/max/jobs/per/accruing"),
    (Limit::GrpSubmit, "/max/jobs/per/submitted"),
    (Limit::MaxWall, "/max/jobs/per/wall_clock"),
    (Limit::MaxJobs, "/max/jobs/active"),
    (Limit::MaxJobsAccrue, "/max/jobs/accruing"),
    (Limit::MaxSubmit, "/max/jobs/total"),
    (Limit::GrpTres, "/max/tres/total"),
    (Limit::GrpTresMins, "/max/tres/group/minutes"),
    (Limit::GrpTresRunMins, "/max/tres/group/active"),
    (Limit::MaxTresRunMinsPerUser, "/max/tres/minutes/total"),
    (Limit::MaxTresMins, "/max/tres/minutes/per/job"),
    (Limit::MaxTres, "/max/tres/per/job"),
    (Limit::MaxTresPerNode, "/max/tres/per/node"),
    (Limit::GrpWall, "/max/per/account/wall_clock"),
    (Limit::MinPrioThreshold, "/min/priority_threshold"),
];

#[rustfmt::skip]
pub const QOS_LIMITS: LimitPaths = &[
    (Limit::GrpJobsAccrue, "/limits/max/active_jobs/accruing"),
    (Limit::GrpJobs, "/limits/max/active_jobs/count"),
    (Limit::GrpSubmit, "/limits/max/jobs/count"),
    (Limit::MaxJobsPerAccount, "/limits/max/jobs/active_jobs/per/account"),
    (Limit::MaxJobs, "/limits/max/jobs/active_jobs/per/user"),
    (Limit::MaxSubmitPerAccount, "/limits/max/jobs/per/account"),
    (Limit::MaxSubmit, "/limits/max/jobs/per/user"),
    (Limit::GrpTres, "/limits/max/tres/total"),
    (Limit::GrpTresMins, "/limits/max/tres/minutes/total"),
    (Limit::GrpTresRunMins, "/limits/max/tres/minutes/per/qos"),
    (Limit::MaxTresMins, "/limits/max/tres/minutes/per/job"),
    (Limit::MaxTresRunMinsPerAccount, "/limits/max/tres/minutes/per/account"),
    (Limit::MaxTresRunMinsPerUser, "/limits/max/tres/minutes/per/user"),
    (Limit::MaxTresPerAccount, "/limits/max/tres/per/account"),
    (Limit::MaxTres, "/limits/max/tres/per/job"),
    (Limit::MaxTresPerNode, "/limits/max/tres/per/node"),
    (Limit::MaxTresPerUser, "/limits/max/tres/per/user"),
    (Limit::GrpWall, "/limits/max/wall_clock/per/qos"),
    (Limit::MaxWall, "/limits/max/wall_clock/per/job"),
    (Limit::MaxJobsAccruePerAccount, "/limits/max/accruing/per/account"),
    (Limit::MaxJobsAccrue, "/limits/max/accruing/per/user"),
    (Limit::MinPrioThreshold, "/limits/min/priority_threshold"),
    (Limit::MinTres, "/limits/min/tres/per/job"),
];

/// Puts the limit's value at the path, and makes the objects on the way there.
pub(super) fn write(
    object: &mut Value,
    path: &str,
    limit: Limit,
    amounts: &Amounts,
    about: &About,
) {
    let mut place = object;
    for key in path.split('/').skip(1) {
        place = &mut place[key];
    }
    if !limit.is_by_resource() {
        *place = amounts
            .0
            .get(NO_RESOURCE)
            .copied()
            .map_or_else(infinite, number);
        return;
    }
    let mut entries = Vec::new();
    for (id, name) in tres::numbered(about) {
        if let Some(count) = amounts.0.get(name) {
            entries.push(tres::entry_json(id, name, *count));
        }
    }
    *place = entries.into();
}
