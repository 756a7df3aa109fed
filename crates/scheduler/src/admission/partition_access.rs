//! Whom a partition is for, and where mail may go.

use slalom_model::accounting::Directory;
use slalom_model::{Fault, Job, Partition, Refusal};

pub(super) fn check_access(
    job: &Job,
    partition: &Partition,
    directory: &Directory,
    groups: Option<&[String]>,
) -> Result<(), Refusal> {
    let (name, spec, is_root) = (&partition.name, &job.spec, job.owner.uid == 0);
    let only = |fault: Fault, kind: &str, list: &[String]| {
        Err(fault.because(format!(
            "partition {name:?} is only for the {kind} {}",
            list.join(", ")
        )))
    };
    let lists = |list: &[String], value: &Option<String>| {
        list.iter().any(|item| {
            value
                .as_ref()
                .is_some_and(|own| own.eq_ignore_ascii_case(item))
        })
    };
    let has_account = |list: &[String]| {
        let is_below = |top: &String| {
            spec.account
                .as_ref()
                .is_some_and(|own| directory.is_under(own, &top.to_lowercase()))
        };
        lists(list, &spec.account) || list.iter().any(is_below)
    };
    let in_group = groups.is_none_or(|groups| {
        groups
            .iter()
            .any(|group| partition.allow_groups.contains(group))
    });
    if (partition.root_only && !is_root) || (partition.disable_root_jobs && is_root) {
        Err(Fault::ACCESS_DENIED.because(format!(
            "partition {name:?} is {} for root",
            if is_root { "not" } else { "only" }
        )))
    } else if partition.needs_reservation && spec.reservation.is_none() {
        Err(Fault::ACCESS_DENIED.because(format!(
            "partition {name:?} takes only jobs with --reservation"
        )))
    } else if !partition.allow_groups.is_empty() && !in_group && !is_root {
        only(
            Fault::GROUP_NOT_PERMITTED,
            "groups",
            &partition.allow_groups,
        )
    } else if !partition.submit_hosts.is_empty()
        && !partition.submit_hosts.contains(&spec.submit_host)
    {
        only(
            Fault::ACCESS_DENIED,
            "submit hosts",
            &partition.submit_hosts,
        )
    } else if !partition.allow_accounts.is_empty() && !has_account(&partition.allow_accounts) {
        only(
            Fault::INVALID_ACCOUNT,
            "accounts",
            &partition.allow_accounts,
        )
    } else if partition.allow_accounts.is_empty() && has_account(&partition.deny_accounts) {
        Err(Fault::INVALID_ACCOUNT.because(format!("partition {name:?} denies that account")))
    } else if !partition.allow_qos.is_empty() && !lists(&partition.allow_qos, &spec.qos) {
        only(Fault::INVALID_QOS, "QOS", &partition.allow_qos)
    } else if partition.allow_qos.is_empty() && lists(&partition.deny_qos, &spec.qos) {
        Err(Fault::INVALID_QOS.because(format!("partition {name:?} denies that QOS")))
    } else {
        Ok(())
    }
}

/// MailProg runs as SlurmUser, and mail programs take such an address for an option, a command or a file.
pub(crate) fn check_mail_user(addresses: Option<&str>) -> Result<(), Refusal> {
    let mut words = addresses
        .unwrap_or_default()
        .split(|letter: char| letter == ',' || letter.is_whitespace());
    match words.find(|word| {
        word.starts_with(['-', '+']) || word.contains(['|', '/']) || word.contains(char::is_control)
    }) {
        Some(word) => Err(Fault::INVALID_VALUE.because(format!("{word:?} is not a mail address"))),
        None => Ok(()),
    }
}
