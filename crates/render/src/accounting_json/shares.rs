//! The JSON of sshare's rows.

use serde_json::{Value, json};
use slalom_model::accounting::{AssociationShares, BILLING, Limit};
use slalom_protocol::About;

use super::raw_shares;
use crate::json::{infinite, number, text, unset};
use crate::tres::every_resource;

const SECONDS_PER_MINUTE: u64 = 60;

/// What goes under the key `shares`.
pub fn listing(holders: &[AssociationShares], about: &About) -> Value {
    let rows: Vec<Value> = holders.iter().map(|holder| row(holder, about)).collect();
    // Slurm's total is always zero too.
    json!({"shares": rows, "total_shares": 0})
}

fn row(holder: &AssociationShares, about: &About) -> Value {
    let AssociationShares {
        association,
        share,
        consumption,
    } = holder;
    let key = &association.key;
    let is_root = association.parent.is_none();
    let by_resource = |value: &dyn Fn(&str) -> Value| -> Value {
        let entry = |name| json!({"name": name, "value": value(name)});
        every_resource(about).map(entry).collect()
    };
    let seconds_left = |name: &str| {
        let minutes = consumption.minutes_left.get(name);
        number(minutes.saturating_mul(SECONDS_PER_MINUTE))
    };
    let budget = |name: &str| {
        let minutes = association.limits.get(Limit::GrpTresMins, name);
        minutes.map_or_else(infinite, number)
    };
    json!({
        "id": association.id,
        "cluster": about.cluster_name,
        "name": if key.is_user() { &key.user } else { &key.account },
        "parent": text(association.parent.as_ref()),
        "partition": key.partition,
        "shares_normalized": fraction(Some(share.shares)),
        "shares": if is_root { unset() } else { number(raw_shares(association.shares)) },
        "tres": {
            "run_seconds": by_resource(&seconds_left),
            "group_minutes": by_resource(&budget),
            "usage": by_resource(&|name| consumption.used.get(name).into()),
        },
        "effective_usage": fraction(Some(share.usage)),
        "usage_normalized": fraction((!is_root).then_some(share.usage_overall)),
        "usage": consumption.used.get(BILLING) as u64,
        "fairshare": {
            "factor": fraction(Some(share.factor.unwrap_or(0.0))),
            "level": fraction(share.level),
        },
        "type": [if key.is_user() { "USER" } else { "ASSOCIATION" }],
    })
}

/// JSON has no number for infinity, which is the level of those who have used nothing.
fn fraction(value: Option<f64>) -> Value {
    match value {
        Some(value) if value.is_finite() => number(value),
        value => json!({"set": false, "infinite": value.is_some(), "number": 0.0}),
    }
}
