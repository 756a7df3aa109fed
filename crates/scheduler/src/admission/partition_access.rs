//! Whom a partition is for: its AllowGroups, AllowAccounts, AllowQos and their kin.

use slalom_model::accounting::Directory;
use slalom_model::{Fault, Job, Partition, Refusal};

/// `groups` are those of the job's owner, or `None` if an operator vouches for the job.
pub(super) fn check_access(
    job: &Job,
    partition: &Partition,
    directory: &Directory,
    groups: Option<&[String]>,
) -> Result<(), Refusal> {
    let refuse = |fault: Fault, rule: &str| {
        Err(fault.because(format!("partition {:?} {rule}", partition.name)))
    };
    let only_for = |fault: Fault, kind: &str, allowed: &[String]| {
        let allowed = allowed.join(", ");
        refuse(fault, &format!("is only for the {kind} {allowed}"))
    };

    let is_root = job.owner.uid == 0;
    if partition.root_only && !is_root {
        return refuse(Fault::ACCESS_DENIED, "is only for root");
    }
    if partition.disable_root_jobs && is_root {
        return refuse(Fault::ACCESS_DENIED, "is not for root");
    }
    if partition.needs_reservation && job.admitted.reservation.is_none() {
        return refuse(Fault::ACCESS_DENIED, "takes only jobs with --reservation");
    }

    let allowed = &partition.allow_groups;
    if let Some(groups) = groups
        && !is_root
        && !allowed.is_empty()
        && !groups.iter().any(|group| allowed.contains(group))
    {
        return only_for(Fault::GROUP_NOT_PERMITTED, "groups", allowed);
    }

    let allowed = &partition.submit_hosts;
    if !allowed.is_empty() && !allowed.contains(&job.request.submit_host) {
        return only_for(Fault::ACCESS_DENIED, "submit hosts", allowed);
    }

    // As in Slurm, a Deny list counts only where there is no Allow list.
    let account = job.admitted.account.as_deref();
    let allowed = &partition.allow_accounts;
    if allowed.is_empty() {
        if covers_account(&partition.deny_accounts, account, directory) {
            return refuse(Fault::INVALID_ACCOUNT, "denies that account");
        }
    } else if !covers_account(allowed, account, directory) {
        return only_for(Fault::INVALID_ACCOUNT, "accounts", allowed);
    }

    let qos = job.admitted.qos.as_deref();
    let allowed = &partition.allow_qos;
    if allowed.is_empty() {
        if lists(&partition.deny_qos, qos) {
            return refuse(Fault::INVALID_QOS, "denies that QOS");
        }
    } else if !lists(allowed, qos) {
        return only_for(Fault::INVALID_QOS, "QOS", allowed);
    }
    Ok(())
}

fn lists(names: &[String], name: Option<&str>) -> bool {
    name.is_some_and(|name| names.iter().any(|listed| listed.eq_ignore_ascii_case(name)))
}

/// Whether the account is listed, or is below one that is.
fn covers_account(listed: &[String], account: Option<&str>, directory: &Directory) -> bool {
    let Some(name) = account else {
        return false;
    };
    let is_above = |top: &String| directory.is_under(name, &top.to_lowercase());
    lists(listed, account) || listed.iter().any(is_above)
}
