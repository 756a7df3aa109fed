//! `scontrol create reservation` and `scontrol update ReservationName=`: all of the settings, or none.

use slalom_model::ReservationFlag::{
    AllNodes, AnyNodes, Daily, Hourly, NamedNodes, PartitionNodes, Weekly,
};
use slalom_model::accounting::ListChange;
use slalom_model::{
    Audience, Fault, Period, Refusal, Reservation, ReservationFlag, ReservationSetting,
    ReservedNode, Timestamp,
};

use super::no_such_reservation;
use crate::Scheduler;
use crate::nodes::unknown_node;

/// Each costs every placement a little.
const RESERVATIONS_LIMIT: usize = 1000;
/// A start that is this little in the past is taken to mean now.
const LATENESS_SECONDS: i64 = 600;
const LONGEST_SECONDS: i64 = 100 * 365 * 86_400;

fn change_list(list: &mut Vec<String>, change: ListChange, names: &[String]) {
    let named: std::collections::BTreeSet<_> = names.iter().collect();
    list.retain(|name| change != ListChange::Set && !named.contains(name));
    let mut unlisted = if change == ListChange::Remove {
        Default::default()
    } else {
        named
    };
    list.extend(names.iter().filter(|name| unlisted.remove(name)).cloned());
}

/// To take a name from a list that has none allowed is to deny it, and to add one that is denied lifts that.
fn change_audience(
    audience: &mut Audience,
    change: ListChange,
    names: &[String],
) -> Result<(), String> {
    if audience.names.is_empty() || change == ListChange::Set {
        audience.is_denied = change == ListChange::Remove;
    }
    let change = match (change, audience.is_denied) {
        (ListChange::Add, true) => ListChange::Remove,
        (ListChange::Remove, true) => ListChange::Add,
        (change, _) => change,
    };
    if let Some(name) = names
        .iter()
        .find(|name| change == ListChange::Remove && !audience.names.contains(name))
    {
        return Err(format!(
            "{name} is not on the list, which names either those allowed or those denied"
        ));
    }
    change_list(&mut audience.names, change, names);
    Ok(())
}

impl Scheduler {
    /// Without a name it makes one up. It gives the name.
    pub fn create_reservation(
        &mut self,
        name: &str,
        settings: &[ReservationSetting],
    ) -> Result<String, Refusal> {
        if self.view.reservation(name).is_some() {
            return Err(Fault::DUPLICATE_RESERVATION
                .because("`scontrol update ReservationName=` changes the one there is"));
        }
        if name
            .contains(|letter: char| letter == ',' || letter.is_whitespace() || letter.is_control())
        {
            return Err(Fault::INVALID_RESERVATION.because("a name has no commas or spaces"));
        }
        if self.view.reservations.len() >= RESERVATIONS_LIMIT {
            return Err(Fault::QUEUE_FULL.because(format!(
                "there are {RESERVATIONS_LIMIT} reservations, the most there can be"
            )));
        }
        let period = Period {
            start: self.now,
            end: self.now,
        };
        let mut made = self.changed(
            Reservation {
                name: name.to_owned(),
                period,
                ..Default::default()
            },
            None,
            settings,
        )?;
        if name.is_empty() {
            let stem = made
                .accounts
                .names
                .iter()
                .chain(&made.users.names)
                .chain(&made.groups)
                .next();
            let mut names =
                (1..).map(|number| format!("{}_{number}", stem.map_or("resv", String::as_str)));
            made.name = names
                .find(|name| self.view.reservation(name).is_none())
                .unwrap_or_default();
        }
        let name = made.name.clone();
        self.replace_reservations(
            self.view
                .reservations
                .iter()
                .cloned()
                .chain([made.into()])
                .collect(),
        );
        Ok(name)
    }

    pub fn update_reservation(
        &mut self,
        name: &str,
        settings: &[ReservationSetting],
    ) -> Result<(), Refusal> {
        let old = self
            .view
            .reservation(name)
            .ok_or_else(|| no_such_reservation(name))?
            .clone();
        let new = self.changed((*old).clone(), Some(&old), settings)?;
        let mut all = self.view.reservations.to_vec();
        all.iter_mut()
            .filter(|own| own.is(&old))
            .for_each(|own| *own = new.clone().into());
        self.replace_reservations(all);
        if !settings.contains(&ReservationSetting::Skip) {
            self.move_ends(name, old.period.end);
        }
        // Its end may now be past.
        self.advance(self.now);
        Ok(())
    }

    fn changed(
        &self,
        mut new: Reservation,
        old: Option<&Reservation>,
        settings: &[ReservationSetting],
    ) -> Result<Reservation, Refusal> {
        settings
            .iter()
            .try_for_each(|setting| self.apply_setting(&mut new, setting))?;
        new.period = self.changed_period(&new, old.is_some(), settings)?;
        if settings
            .iter()
            .any(|setting| matches!(setting, ReservationSetting::NodeCount(_)))
        {
            new.flags
                .retain(|flag| ![NamedNodes, AllNodes].contains(flag));
        } else if new.has(NamedNodes) {
            new.node_count = None;
        }
        self.check_settings(&new)?;
        // Whom it is for can be changed even while its nodes could not be had again, because one is down, say.
        let is_about_people = |setting: &ReservationSetting| {
            use ReservationSetting::*;
            matches!(
                setting,
                Users(..) | Groups(..) | GroupMembers(_) | Accounts(..)
            )
        };
        if old.is_none() || !settings.iter().all(is_about_people) {
            self.furnish(&mut new, old)?;
        }
        Ok(new)
    }

    fn apply_setting(
        &self,
        new: &mut Reservation,
        setting: &ReservationSetting,
    ) -> Result<(), Refusal> {
        use ReservationSetting::*;
        match setting.clone() {
            Nodes(change, names) => self.change_reserved_nodes(new, change, &names)?,
            NodeCount(count) => new.node_count = Some(count),
            CoreCounts(counts) => new.core_counts = counts,
            Partition(name) => new.partition = name,
            Features(features) => new.features = features,
            Licenses(licenses) => new.licenses = licenses,
            Users(change, names) => {
                change_audience(&mut new.users, change, &names)
                    .map_err(|cause| Fault::INVALID_USER.because(cause))?;
            }
            Accounts(change, names) => {
                let is_known = |name: &&String| self.view.directory().accounts.contains_key(*name);
                let must_exist = self.policy.enforce.associations && change != ListChange::Remove;
                if let Some(name) = names.iter().find(|name| must_exist && !is_known(name)) {
                    return Err(
                        Fault::INVALID_ACCOUNT.because(format!("there is no account {name:?}"))
                    );
                }
                change_audience(&mut new.accounts, change, &names)
                    .map_err(|cause| Fault::INVALID_ACCOUNT.because(cause))?;
            }
            Groups(change, names) => {
                if let Some(name) = names
                    .iter()
                    .find(|name| change == ListChange::Remove && !new.groups.contains(name))
                {
                    return Err(Fault::INVALID_GROUP.because(format!(
                        "{name} is not on the list, and groups cannot be denied"
                    )));
                }
                change_list(&mut new.groups, change, &names);
            }
            GroupMembers(members) => new.group_members = members,
            Flag(flag, true) => _ = new.flags.insert(flag),
            Flag(flag, false) => _ = new.flags.remove(&flag),
            Purge(seconds) => new.purge_seconds = seconds,
            Start(_) | End(_) | Length(..) | Skip => {}
        }
        Ok(())
    }

    fn change_reserved_nodes(
        &self,
        new: &mut Reservation,
        change: ListChange,
        names: &[String],
    ) -> Result<(), Refusal> {
        new.flags
            .retain(|flag| ![NamedNodes, AllNodes].contains(flag));
        let mut list: Vec<_> = new.nodes.iter().map(|on| on.name.clone()).collect();
        match names {
            [] if change == ListChange::Set => {
                new.node_count = Some(list.len() as u32).filter(|count| *count > 0);
                list.clear();
            }
            [all] if all.eq_ignore_ascii_case("ALL") && change != ListChange::Remove => {
                new.flags.extend([NamedNodes, AllNodes]);
            }
            _ => {
                let is_unknown =
                    |name: &&String| self.inventory.find(name).is_none() && !list.contains(name);
                if let Some(name) = names.iter().find(is_unknown) {
                    return Err(unknown_node(name));
                }
                new.flags.insert(NamedNodes);
                change_list(&mut list, change, names);
            }
        }
        new.nodes = list
            .into_iter()
            .map(|name| ReservedNode { name, cpus: None })
            .collect();
        Ok(())
    }

    /// A new start keeps the length, unless that is given too.
    fn changed_period(
        &self,
        new: &Reservation,
        exists: bool,
        settings: &[ReservationSetting],
    ) -> Result<Period, Refusal> {
        let (mut start, mut seconds, mut end) = (new.period.start, new.period.seconds(), None);
        for setting in settings {
            match *setting {
                ReservationSetting::Start(at)
                    if exists && new.period.start <= self.now && at != new.period.start =>
                {
                    return Err(
                        Fault::RESERVATION_STARTED.because("only its end can still be moved")
                    );
                }
                ReservationSetting::Start(at)
                    if at != new.period.start && at < self.now.plus_seconds(-LATENESS_SECONDS) =>
                {
                    return Err(Fault::INVALID_TIME.because("the start is in the past"));
                }
                ReservationSetting::Start(at) => start = Timestamp::from_seconds(at.seconds()),
                ReservationSetting::End(at) => end = Some(Timestamp::from_seconds(at.seconds())),
                ReservationSetting::Length(ListChange::Set, length) => seconds = length,
                ReservationSetting::Length(ListChange::Add, more) => {
                    seconds = seconds.saturating_add(more)
                }
                ReservationSetting::Length(ListChange::Remove, less) => {
                    seconds = seconds.saturating_sub(less)
                }
                ReservationSetting::Skip => {
                    let next = new.periods(new.period.end, &self.policy.zone).next();
                    start = next
                        .ok_or_else(|| {
                            Fault::NOT_SUPPORTED.because("only a reservation that recurs can skip")
                        })?
                        .start;
                }
                _ => {}
            }
        }
        let period = Period {
            start,
            end: end.unwrap_or(start.plus_seconds(seconds)),
        };
        let is_on_the_calendar = jiff::Timestamp::from_millisecond(period.end.0).is_ok();
        let longest = match new.recurrence() {
            None => LONGEST_SECONDS,
            Some(Hourly) => 3600,
            Some(Weekly) => 7 * 86_400,
            Some(_) => 86_400,
        };
        if period.end <= start || (!exists && period.end <= self.now) || !is_on_the_calendar {
            Err(Fault::INVALID_TIME.because(
                "the end must come after the start and after now, and before the year 9999",
            ))
        } else if period.seconds() > longest {
            let longest = slalom_model::duration::long(longest);
            Err(Fault::INVALID_TIME.because(format!(
                "such a reservation lasts at most {longest} at a time"
            )))
        } else {
            Ok(period)
        }
    }

    fn check_settings(&self, new: &Reservation) -> Result<(), Refusal> {
        let invalid = |cause: &str| Err(Fault::INVALID_RESERVATION.because(cause));
        let names_nodes = !new.nodes.is_empty() || new.has(AllNodes) || new.has(PartitionNodes);
        let wants_nodes = names_nodes
            || new.node_count.is_some()
            || new.partition.is_some()
            || !new.core_counts.is_empty();
        if let Some(name) = new
            .partition
            .as_ref()
            .filter(|name| self.partition(name).is_none())
        {
            return Err(self.no_such_partition(name));
        }
        let mut features = new.features.iter().flat_map(|own| own.features());
        if let Some(name) = features.find(|name| !self.has_feature(name)) {
            return Err(Fault::INVALID_FEATURE.because(format!("no node has the feature {name:?}")));
        }
        if new.users.names.is_empty() && new.groups.is_empty() && new.accounts.names.is_empty() {
            Err(Fault::RESERVATION_FOR_NOBODY.because("give it Users, Groups or Accounts"))
        } else if !new.users.names.is_empty() && !new.groups.is_empty() {
            invalid("it can have Users or Groups, but not both; an empty value clears one")
        } else if ReservationFlag::RECURRING
            .iter()
            .filter(|flag| new.has(**flag))
            .count()
            > 1
        {
            invalid(&format!(
                "it can recur in only one way; a flag is taken off as in Flags-={}",
                Daily.name()
            ))
        } else if new.has(PartitionNodes) && (new.partition.is_none() || new.node_count.is_some()) {
            invalid("PART_NODES needs PartitionName and Nodes=ALL")
        } else if !wants_nodes && (new.licenses.is_empty() || !new.has(AnyNodes)) {
            invalid(
                "it needs Nodes, NodeCnt, CoreCnt or PartitionName, or else Licenses with Flags=ANY_NODES",
            )
        } else {
            Ok(())
        }
    }
}
