//! `--qos=low,high`: the job gets the QOS of highest priority under which it is admitted.

use std::cmp::Reverse;

use slalom_model::{Fault, Job, Refusal};

use super::{Admission, EarlierChoices, admit_with_one_qos};
use crate::cluster::ClusterView;

pub(super) fn admit_with_best_qos(
    cluster: &ClusterView,
    job: &Job,
    groups: Option<&[String]>,
    earlier: &EarlierChoices,
    list: &str,
) -> Result<Admission, Refusal> {
    let known = &cluster.records.directory().qos;
    let mut listed = Vec::new();
    for name in list.split(',').filter(|name| !name.is_empty()) {
        let qos = known.get(name).or_else(|| known.get(&name.to_lowercase()));
        if qos.is_none() && cluster.policy.enforce.qos {
            return Err(Fault::INVALID_QOS.because(format!("there is no QOS {name:?}")));
        }
        // Where any name is taken, an unknown one is only a label, and the first will do.
        if (qos.is_some() || listed.is_empty()) && !listed.iter().any(|(other, _)| *other == name) {
            listed.push((name, qos.map(|qos| qos.priority)));
        }
    }
    listed.sort_by_key(|(_, priority)| Reverse(*priority));

    let mut first_refusal = None;
    for (name, _) in listed {
        match admit_with_one_qos(cluster, job, groups, &earlier.with_qos(name)) {
            Ok(admission) => return Ok(admission),
            Err(refusal) => first_refusal.get_or_insert(refusal),
        };
    }
    Err(first_refusal.unwrap_or_else(|| Fault::INVALID_QOS.because("the list names no QOS")))
}
