//! Applies the settings of `scontrol create reservation` and `scontrol update ReservationName=`,
//! and checks the result.

use std::collections::BTreeSet;

use slalom_model::ReservationFlag::{
    AllNodes, AnyNodes, Daily, Hourly, NamedNodes, PartitionNodes, Weekly,
};
use slalom_model::accounting::ListChange;
use slalom_model::{
    AccessList, Fault, Period, Refusal, Reservation, ReservationFlag, ReservationSetting,
    ReservedNode, Timestamp, duration,
};

use super::selection::select_resources;
use crate::cluster::ClusterView;
use crate::nodes::unknown_node;

/// Each costs every placement a little.
const RESERVATIONS_LIMIT: usize = 1000;
/// A start that is this little in the past is taken to mean now.
const LATENESS_SECONDS: i64 = 600;

const HOUR_SECONDS: i64 = 3600;
const DAY_SECONDS: i64 = 24 * HOUR_SECONDS;
const LONGEST_SECONDS: i64 = 100 * 365 * DAY_SECONDS;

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
    use ReservationSetting::{Accounts, GroupMembers, Groups, Users};

    let mut new = old.clone();
    apply_and_check(cluster, &mut new, Some(old), settings)?;
    // Whom it is for can be changed even while its nodes could not be had again, because one is
    // down, say.
    let is_about_people = |setting: &ReservationSetting| {
        matches!(
            setting,
            Users(..) | Groups(..) | GroupMembers(_) | Accounts(..)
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
    new.period = changed_period(cluster, new, old, settings)?;
    check_period(cluster, new, old)?;

    // Its nodes are either counted or named.
    let is_node_count = |setting: &_| matches!(setting, ReservationSetting::NodeCount(_));
    if settings.iter().any(is_node_count) {
        forget_how_nodes_were_named(new);
    } else if new.has(NamedNodes) {
        new.node_count = None;
    }
    check_names(cluster, new)?;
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
        CoreCounts(counts) => new.core_counts = counts,
        Partition(name) => new.partition = name,
        Features(features) => new.features = features,
        Licenses(licenses) => new.licenses = licenses,
        Users(change, names) => change_audience(&mut new.users, change, &names)
            .map_err(|cause| Fault::INVALID_USER.because(cause))?,
        Accounts(change, names) => change_accounts(cluster, new, change, &names)?,
        Groups(change, names) => change_groups(new, change, &names)?,
        GroupMembers(members) => new.group_members = members,
        Flag(flag, true) => _ = new.flags.insert(flag),
        Flag(flag, false) => _ = new.flags.remove(&flag),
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
            change_list(&mut list, change, names);
        }
    }
    let whole_node = |name| ReservedNode { name, cpus: None };
    new.nodes = list.into_iter().map(whole_node).collect();
    Ok(())
}

/// A new start keeps the length, unless that or the end is given too.
fn changed_period(
    cluster: &ClusterView,
    new: &Reservation,
    old: Option<&Reservation>,
    settings: &[ReservationSetting],
) -> Result<Period, Refusal> {
    use ReservationSetting::{End, Length, Skip, Start};

    let has_begun = old.is_some_and(|old| old.period.start <= cluster.now);
    let mut start = new.period.start;
    let mut seconds = new.period.seconds();
    let mut end = None;
    for setting in settings {
        match *setting {
            Start(at) => {
                let is_moved = at != new.period.start;
                if is_moved && has_begun {
                    return Err(
                        Fault::RESERVATION_STARTED.because("only its end can still be moved")
                    );
                }
                if is_moved && at < cluster.now.plus_seconds(-LATENESS_SECONDS) {
                    return Err(Fault::INVALID_TIME.because("the start is in the past"));
                }
                start = Timestamp::from_seconds(at.seconds());
            }
            End(at) => end = Some(Timestamp::from_seconds(at.seconds())),
            Length(ListChange::Set, length) => seconds = length,
            Length(ListChange::Add, more) => seconds = seconds.saturating_add(more),
            Length(ListChange::Remove, less) => seconds = seconds.saturating_sub(less),
            Skip => {
                let Some(next) = new.periods(new.period.end, &cluster.policy.zone).next() else {
                    let cause = "only a reservation that recurs can skip";
                    return Err(Fault::NOT_SUPPORTED.because(cause));
                };
                start = next.start;
            }
            _ => {}
        }
    }
    Ok(Period {
        start,
        end: end.unwrap_or(start.plus_seconds(seconds)),
    })
}

fn check_period(
    cluster: &ClusterView,
    new: &Reservation,
    old: Option<&Reservation>,
) -> Result<(), Refusal> {
    let period = new.period;
    // One that exists may be given an end in the past, which ends it.
    let is_over_when_made = old.is_none() && period.end <= cluster.now;
    let has_a_date = jiff::Timestamp::from_millisecond(period.end.0).is_ok();
    if period.end <= period.start || is_over_when_made || !has_a_date {
        return Err(Fault::INVALID_TIME
            .because("the end must come after the start and after now, and before the year 9999"));
    }
    let longest_seconds = match new.recurrence() {
        None => LONGEST_SECONDS,
        Some(Hourly) => HOUR_SECONDS,
        Some(Weekly) => 7 * DAY_SECONDS,
        Some(_) => DAY_SECONDS,
    };
    if period.seconds() > longest_seconds {
        return Err(Fault::INVALID_TIME.because(format!(
            "such a reservation lasts at most {} at a time",
            duration::long(longest_seconds)
        )));
    }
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

/// Its settings must make sense together.
fn check_combination(new: &Reservation) -> Result<(), Refusal> {
    let invalid = |cause: &str| Err(Fault::INVALID_RESERVATION.because(cause));
    let has_users = !new.users.names.is_empty();
    let has_groups = !new.groups.is_empty();
    if !has_users && !has_groups && new.accounts.names.is_empty() {
        return Err(Fault::RESERVATION_FOR_NOBODY.because("give it Users, Groups or Accounts"));
    }
    if has_users && has_groups {
        return invalid("it can have Users or Groups, but not both; an empty value clears one");
    }
    let recurrences = ReservationFlag::RECURRING
        .iter()
        .filter(|flag| new.has(**flag));
    if recurrences.count() > 1 {
        return invalid(&format!(
            "it can recur in only one way; a flag is taken off as in Flags-={}",
            Daily.name()
        ));
    }
    if new.has(PartitionNodes) && (new.partition.is_none() || new.node_count.is_some()) {
        return invalid("PART_NODES needs PartitionName and Nodes=ALL");
    }
    let wants_nodes = !new.nodes.is_empty()
        || new.has(AllNodes)
        || new.node_count.is_some()
        || new.partition.is_some()
        || !new.core_counts.is_empty();
    let wants_only_licenses = !new.licenses.is_empty() && new.has(AnyNodes);
    if !wants_nodes && !wants_only_licenses {
        return invalid(
            "it needs Nodes, NodeCnt, CoreCnt or PartitionName, or else Licenses with Flags=ANY_NODES",
        );
    }
    Ok(())
}
