//! Applies the settings of `scontrol create reservation` and `scontrol update ReservationName=`,
//! and checks the result.

use std::collections::BTreeSet;

use slalom_model::ReservationFlag::{
    AllNodes, AnyNodes, Maintenance, NamedNodes, PartitionNodes, Replace, ReplaceDown, Static,
    TimeFloat,
};
use slalom_model::accounting::ListChange;
use slalom_model::{
    AccessList, Fault, GresRequest, Period, Refusal, Reservation, ReservationFlag,
    ReservationSetting, ReservedNode,
};

use super::devices;
use super::period::set_period;
use super::selection::select_resources;
use crate::cluster::ClusterView;
use crate::nodes::unknown_node;

/// Each costs every placement a little.
const RESERVATIONS_LIMIT: usize = 1000;
/// Every listing of the cluster carries it.
const COMMENT_LIMIT_BYTES: usize = 4096;

const USERS_AND_GROUPS: Fault =
    Fault::from_text("Reservations can't have users and groups specified, only one or the other");
const INVALID_CPU_COUNT: Fault = Fault::from_text("CPU count specification invalid");

/// A reservation with those settings. If `name` is empty, it makes one up.
pub(super) fn new_reservation(
    cluster: &ClusterView,
    name: &str,
    settings: &[ReservationSetting],
) -> Result<Reservation, Refusal> {
    if cluster.records.reservation(name).is_some() {
        return Err(Fault::DUPLICATE_RESERVATION
            .because("`scontrol update ReservationName=` changes the one there is"));
    }
    if name.contains(|letter: char| letter == ',' || letter.is_whitespace() || letter.is_control())
    {
        return Err(Fault::INVALID_RESERVATION.because("a name has no commas or spaces"));
    }
    if cluster.records.reservations().len() >= RESERVATIONS_LIMIT {
        return Err(Fault::QUEUE_FULL.because(format!(
            "there are {RESERVATIONS_LIMIT} reservations, the most there can be"
        )));
    }
    let mut new = Reservation {
        name: name.to_owned(),
        period: Period {
            start: cluster.now,
            end: cluster.now,
        },
        ..Reservation::default()
    };
    apply_and_check(cluster, &mut new, None, settings)?;
    // As in Slurm, one that is made of a whole partition follows that partition's nodes.
    let takes_all_nodes = new.has(AllNodes) || (new.nodes.is_empty() && new.node_count.is_none());
    if new.partition.is_some() && takes_all_nodes && new.has_whole_nodes() {
        new.flags.extend([NamedNodes, PartitionNodes]);
    }
    select_resources(cluster, &mut new, None)?;
    if name.is_empty() {
        new.name = made_up_name(cluster, &new);
    }
    Ok(new)
}

/// `old` with those settings.
pub(super) fn changed_reservation(
    cluster: &ClusterView,
    old: &Reservation,
    settings: &[ReservationSetting],
) -> Result<Reservation, Refusal> {
    use ReservationSetting::{
        Accounts, AllowedPartitions, Comment, GroupMembers, Groups, Qos, Users,
    };

    let mut new = old.clone();
    apply_and_check(cluster, &mut new, Some(old), settings)?;
    // Whom it is for can be changed even while its nodes could not be had again, because one is
    // down, say.
    let is_about_people = |setting: &ReservationSetting| {
        matches!(
            setting,
            Users(..)
                | Groups(..)
                | GroupMembers(_)
                | Accounts(..)
                | Qos(..)
                | AllowedPartitions(..)
                | Comment(_)
        )
    };
    if !settings.iter().all(is_about_people) {
        select_resources(cluster, &mut new, Some(old))?;
    }
    Ok(new)
}

/// Its first account, user or group, with the lowest number that is not taken.
fn made_up_name(cluster: &ClusterView, reservation: &Reservation) -> String {
    let mut people = reservation
        .accounts
        .names
        .iter()
        .chain(&reservation.users.names)
        .chain(&reservation.groups);
    let stem = people.next().map_or("resv", String::as_str);
    (1..=RESERVATIONS_LIMIT)
        .map(|number| format!("{stem}_{number}"))
        .find(|name| cluster.records.reservation(name).is_none())
        .unwrap_or_default()
}

fn apply_and_check(
    cluster: &ClusterView,
    new: &mut Reservation,
    old: Option<&Reservation>,
    settings: &[ReservationSetting],
) -> Result<(), Refusal> {
    for setting in settings {
        apply(cluster, new, setting)?;
    }
    set_period(cluster, new, old, settings)?;

    // Its nodes are either counted or named.
    let is_node_count = |setting: &_| matches!(setting, ReservationSetting::NodeCount(_));
    if settings.iter().any(is_node_count) {
        forget_how_nodes_were_named(new);
        if !settings.contains(&ReservationSetting::Flag(PartitionNodes, true)) {
            new.set_flag(PartitionNodes, false);
        }
    } else if new.has(NamedNodes) {
        new.node_count = None;
    }
    check_names(cluster, new)?;
    check_flags(new, settings)?;
    check_combination(new)
}

fn forget_how_nodes_were_named(reservation: &mut Reservation) {
    reservation.flags.remove(&NamedNodes);
    reservation.flags.remove(&AllNodes);
}

/// For all settings but those of the period.
fn apply(
    cluster: &ClusterView,
    new: &mut Reservation,
    setting: &ReservationSetting,
) -> Result<(), Refusal> {
    use ReservationSetting::*;

    match setting.clone() {
        Nodes(change, names) => change_nodes(cluster, new, change, &names)?,
        NodeCount(count) => new.node_count = Some(count),
        CoreCounts(counts) => {
            new.core_counts = counts;
            new.cores_per_node = None;
        }
        Partition(name) => new.partition = name,
        Features(features) => new.features = features,
        Licenses(licenses) => new.licenses = licenses,
        Users(change, names) => change_audience(&mut new.users, change, &names)
            .map_err(|cause| Fault::INVALID_USER.because(cause))?,
        Accounts(change, names) => change_accounts(cluster, new, change, &names)?,
        Groups(change, names) => change_groups(new, change, &names)?,
        GroupMembers(members) => new.group_members = members,
        Qos(change, names) => {
            let is_known = |name: &String| cluster.records.directory().qos.contains_key(name);
            change_known_audience(&mut new.qos, change, &names, is_known)
                .map_err(|cause| Fault::INVALID_QOS.because(cause))?;
        }
        AllowedPartitions(change, names) => {
            let is_known = |name: &String| cluster.partition(name).is_some();
            change_known_audience(&mut new.allowed_partitions, change, &names, is_known)
                .map_err(|cause| Fault::INVALID_PARTITION.because(cause))?;
        }
        Comment(Some(text)) if text.len() > COMMENT_LIMIT_BYTES => {
            let cause = format!("a comment has at most {COMMENT_LIMIT_BYTES} bytes");
            return Err(Fault::TOO_LONG.because(cause));
        }
        Comment(text) => new.comment = text,
        MaxStartDelay(seconds) => new.max_start_delay_seconds = seconds,
        Gres(gres) | GresPerNode(gres) => {
            check_gres(cluster, &gres)?;
            new.gres = gres;
            new.gres_is_per_node = matches!(setting, GresPerNode(_));
        }
        CoresPerNode(count) => {
            new.cores_per_node = Some(count);
            new.core_counts.clear();
        }
        Flag(flag, is_on) => new.set_flag(flag, is_on),
        Purge(seconds) => new.purge_seconds = seconds,
        Start(_) | End(_) | Length(..) | Skip => {}
    }
    Ok(())
}

/// The list ends with the added names, each once.
fn change_list(list: &mut Vec<String>, change: ListChange, names: &[String]) {
    let mut distinct: BTreeSet<&String> = names.iter().collect();
    match change {
        ListChange::Set => list.clear(),
        ListChange::Add | ListChange::Remove => list.retain(|name| !distinct.contains(name)),
    }
    if change != ListChange::Remove {
        list.extend(names.iter().filter(|name| distinct.remove(name)).cloned());
    }
}

/// The first of the names to remove that is not on the list.
fn missing_from<'a>(
    list: &[String],
    change: ListChange,
    names: &'a [String],
) -> Option<&'a String> {
    if change != ListChange::Remove {
        return None;
    }
    names.iter().find(|name| !list.contains(name))
}

/// To remove a name from an empty list is to deny it, and to add one that is denied lifts that.
fn change_audience(
    audience: &mut AccessList,
    change: ListChange,
    names: &[String],
) -> Result<(), String> {
    if audience.names.is_empty() || change == ListChange::Set {
        audience.is_denied = change == ListChange::Remove;
    }
    let change = match change {
        ListChange::Add if audience.is_denied => ListChange::Remove,
        ListChange::Remove if audience.is_denied => ListChange::Add,
        change => change,
    };
    if let Some(name) = missing_from(&audience.names, change, names) {
        return Err(format!(
            "{name} is not on the list, which names either those allowed or those denied"
        ));
    }
    change_list(&mut audience.names, change, names);
    Ok(())
}

/// [`change_audience`], for names that must exist unless they are on the list already.
fn change_known_audience(
    audience: &mut AccessList,
    change: ListChange,
    names: &[String],
    is_known: impl Fn(&String) -> bool,
) -> Result<(), String> {
    for name in names {
        if !is_known(name) && !audience.names.contains(name) {
            return Err(format!("there is none called {name:?}"));
        }
    }
    change_audience(audience, change, names)
}

fn check_gres(cluster: &ClusterView, requests: &[GresRequest]) -> Result<(), Refusal> {
    for wanted in requests {
        let has_some =
            |node_id| devices::count_matching(&cluster.nodes.get(node_id).total.gres, wanted) > 0;
        if wanted.count == 0 || !cluster.nodes.ids().any(has_some) {
            return Err(Fault::INVALID_TRES.because(format!(
                "no node has such devices as {wanted}; a GRES that is only a count cannot be reserved"
            )));
        }
    }
    Ok(())
}

fn change_accounts(
    cluster: &ClusterView,
    new: &mut Reservation,
    change: ListChange,
    names: &[String],
) -> Result<(), Refusal> {
    let accounts = &cluster.records.directory().accounts;
    if cluster.policy.enforce.associations
        && change != ListChange::Remove
        && let Some(name) = names.iter().find(|name| !accounts.contains_key(*name))
    {
        return Err(Fault::INVALID_ACCOUNT.because(format!("there is no account {name:?}")));
    }
    change_audience(&mut new.accounts, change, names)
        .map_err(|cause| Fault::INVALID_ACCOUNT.because(cause))
}

fn change_groups(
    new: &mut Reservation,
    change: ListChange,
    names: &[String],
) -> Result<(), Refusal> {
    if let Some(name) = missing_from(&new.groups, change, names) {
        return Err(Fault::INVALID_GROUP.because(format!(
            "{name} is not on the list, and groups cannot be denied"
        )));
    }
    change_list(&mut new.groups, change, names);
    Ok(())
}

fn change_nodes(
    cluster: &ClusterView,
    new: &mut Reservation,
    change: ListChange,
    names: &[String],
) -> Result<(), Refusal> {
    forget_how_nodes_were_named(new);
    let mut list: Vec<String> = new.nodes.iter().map(|node| node.name.clone()).collect();
    match names {
        // `Nodes=` leaves it as many nodes, which are then chosen for it.
        [] if change == ListChange::Set => {
            new.node_count = Some(list.len() as u32).filter(|count| *count > 0);
            new.flags.remove(&PartitionNodes);
            list.clear();
        }
        [name] if name.eq_ignore_ascii_case("ALL") && change != ListChange::Remove => {
            new.flags.extend([NamedNodes, AllNodes]);
        }
        _ => {
            let is_known =
                |name: &String| cluster.nodes.find(name).is_some() || list.contains(name);
            if let Some(name) = names.iter().find(|name| !is_known(name)) {
                return Err(unknown_node(name));
            }
            new.flags.insert(NamedNodes);
            new.flags.remove(&PartitionNodes);
            change_list(&mut list, change, names);
        }
    }
    new.nodes = list.into_iter().map(ReservedNode::whole).collect();
    Ok(())
}

/// Its partition and its features must exist.
fn check_names(cluster: &ClusterView, new: &Reservation) -> Result<(), Refusal> {
    if let Some(name) = &new.partition
        && cluster.partition(name).is_none()
    {
        return Err(cluster.records.no_such_partition(name));
    }
    let mut features = new
        .features
        .iter()
        .flat_map(|constraint| constraint.features());
    if let Some(name) = features.find(|name| !cluster.nodes.has_feature(name)) {
        return Err(Fault::INVALID_FEATURE.because(format!("no node has the feature {name:?}")));
    }
    Ok(())
}

/// Its flags must make sense together, and with how its nodes are chosen.
fn check_flags(new: &Reservation, settings: &[ReservationSetting]) -> Result<(), Refusal> {
    let refuse = |fault: Fault, line: &str| Err(Refusal::from(fault).with_preface(line));
    let recurrences = ReservationFlag::RECURRING
        .iter()
        .filter(|flag| new.has(**flag));
    if recurrences.count() > 1 {
        let line =
            "Reservation has multiple reoccurring flags. Please specify only one reoccurring flag";
        let refusal = Fault::NOT_SUPPORTED.because("a flag is taken off as in Flags-=DAILY");
        return Err(refusal.with_preface(line));
    }
    if new.has(TimeFloat) && new.recurrence().is_some() {
        let line = "Reservation request has mutually exclusive flags. Repeating floating reservations \
            are not supported.";
        return refuse(Fault::NOT_SUPPORTED, line);
    }

    let asks_for_replacement = |setting: &ReservationSetting| {
        matches!(
            setting,
            ReservationSetting::Flag(Replace | ReplaceDown, true)
        )
    };
    if !new.has(Replace) && !settings.iter().any(asks_for_replacement) {
        return Ok(());
    }
    let advice = "REPLACE or REPLACE_DOWN flags should be used with the NodeCnt reservation option; \
        do not specify";
    if new.has(Static) || new.has(Maintenance) {
        let line = "REPLACE and REPLACE_DOWN flags cannot be used with STATIC_ALLOC or MAINT flags";
        refuse(Fault::NOT_SUPPORTED, line)
    } else if new.has(Replace) && !new.has_whole_nodes() && !new.has(NamedNodes) {
        refuse(INVALID_CPU_COUNT, &format!("{advice} CoreCnt"))
    } else if new.node_count.is_none() {
        refuse(Fault::INVALID_NODE, &format!("{advice} Nodes"))
    } else {
        Ok(())
    }
}

/// Its settings must make sense together.
fn check_combination(new: &Reservation) -> Result<(), Refusal> {
    let invalid = |cause: &str| Err(Fault::INVALID_RESERVATION.because(cause));
    let has_users = !new.users.names.is_empty();
    let has_groups = !new.groups.is_empty();
    let other_lists = [&new.accounts, &new.qos, &new.allowed_partitions];
    if !has_users && !has_groups && other_lists.iter().all(|list| list.names.is_empty()) {
        let cause = "give it Users, Groups, Accounts, QOS or AllowedPartitions";
        return Err(Fault::RESERVATION_FOR_NOBODY.because(cause));
    }
    if has_users && has_groups {
        return Err(USERS_AND_GROUPS.because("an empty value clears one"));
    }
    if new.has(PartitionNodes) && (new.partition.is_none() || new.node_count.is_some()) {
        return invalid("PART_NODES needs PartitionName and Nodes=ALL");
    }
    let wants_nodes = !new.nodes.is_empty()
        || new.has(AllNodes)
        || new.node_count.is_some()
        || new.partition.is_some()
        || !new.has_whole_nodes();
    let wants_only_licenses = !new.licenses.is_empty() && new.has(AnyNodes);
    if !wants_nodes && !wants_only_licenses {
        return invalid(
            "it needs Nodes, NodeCnt, CoreCnt or PartitionName, or else Licenses with Flags=ANY_NODES",
        );
    }
    Ok(())
}
