//! An entry of `slurm.reservations`.

use std::rc::Rc;

use mlua::{MetaMethod, UserData, UserDataMethods};
use slalom_model::accounting::Directory;
use slalom_model::{Reservation, Shared, hostlist};

use crate::CallContext;
use crate::fields::sum_of_bits;
use crate::interpreter::unknown_field;
use crate::value::FieldValue::{self, Boolean, Integer};

type Reader = fn(&Reservation) -> FieldValue;

#[rustfmt::skip]
const FIELDS: &[(&str, Reader)] = &[
    ("name", |reservation| FieldValue::from_text(&reservation.name)),
    ("start_time", |reservation| FieldValue::from_time(Some(reservation.period.start))),
    ("end_time", |reservation| FieldValue::from_time(Some(reservation.period.end))),
    ("duration", minutes),
    ("node_list", |reservation| FieldValue::from_text(hostlist::fold(reservation.nodes.iter().map(|node| &node.name)))),
    ("node_cnt", |reservation| Integer(reservation.nodes.len() as i64)),
    ("full_nodes", |reservation| Boolean(reservation.nodes.iter().all(|node| node.cpus.is_none()))),
    ("flags", flags),
    ("flags_set_node", |_| Boolean(false)),
    ("partition", |reservation| FieldValue::from_optional_text(reservation.partition.as_ref())),
    ("features", |reservation| FieldValue::from_optional_text(reservation.features.as_ref())),
    ("licenses", |reservation| FieldValue::from_list(&reservation.licenses)),
    ("users", |reservation| FieldValue::from_list(reservation.users.signed())),
    ("accounts", |reservation| FieldValue::from_list(reservation.accounts.signed())),
    ("groups", |reservation| FieldValue::from_list(&reservation.groups)),
];

/// The one field that takes more than the reservation to read.
const ASSOCIATIONS_FIELD: &str = "assoc_list";

/// Each flag, as scontrol shows it, and its bit in `flags`.
const FLAG_BITS: &[(&str, i64)] = &[
    ("MAINT", 1),
    ("DAILY", 1 << 2),
    ("WEEKLY", 1 << 4),
    ("IGNORE_JOBS", 1 << 6),
    ("ANY_NODES", 1 << 8),
    ("STATIC", 1 << 10),
    ("OVERLAP", 1 << 14),
    ("SPEC_NODES", 1 << 15),
    ("TIME_FLOAT", 1 << 17),
    ("REPLACE", 1 << 18),
    ("WEEKDAY", 1 << 21),
    ("WEEKEND", 1 << 23),
    ("FLEX", 1 << 25),
    ("NO_HOLD_JOBS_AFTER_END", 1 << 29),
    ("REPLACE_DOWN", 1 << 30),
    ("MAGNETIC", 1 << 32),
    ("HOURLY", 1 << 35),
    ("USER_DELETE", 1 << 39),
];
const PURGE_COMP_BIT: i64 = 1 << 20;

pub(crate) fn has_field(name: &str) -> bool {
    name == ASSOCIATIONS_FIELD || FIELDS.iter().any(|(known, _)| *known == name)
}

pub(crate) struct ResvRec {
    reservation: Shared<Reservation>,
    context: Rc<CallContext>,
}

impl ResvRec {
    pub fn new(reservation: Shared<Reservation>, context: &Rc<CallContext>) -> Self {
        let context = context.clone();
        Self {
            reservation,
            context,
        }
    }
}

impl UserData for ResvRec {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Index, |lua, this, name: String| {
            if name == ASSOCIATIONS_FIELD {
                return Ok(associations(
                    &this.reservation,
                    this.context.cluster.directory(),
                ));
            }
            Ok(match FIELDS.iter().find(|(known, _)| *known == name) {
                Some((_, read)) => read(&this.reservation),
                None => unknown_field(lua, "slurm.reservations", &name),
            })
        });
    }
}

/// The ids of the associations that it names, as in `,5,7,`. One that is denied has a minus sign.
///
/// Users stand for all their associations, within the accounts if those are named too. Accounts
/// alone stand for their own.
fn associations(reservation: &Reservation, directory: &Directory) -> FieldValue {
    let users = &reservation.users;
    let accounts = &reservation.accounts;
    let needs_both = [users, accounts]
        .iter()
        .all(|list| !list.names.is_empty() && !list.is_denied);
    let mut list = String::new();
    for (key, association) in directory.associations.iter() {
        let names_user =
            users.names.contains(&key.user) || reservation.group_members.contains(&key.user);
        let names_account = accounts.names.contains(&key.account);
        let is_denied = if names_user && (names_account || !needs_both) {
            users.is_denied
        } else if names_account && key.user.is_empty() && !needs_both {
            accounts.is_denied
        } else {
            continue;
        };
        let sign = if is_denied { "-" } else { "" };
        list.push_str(&format!(",{sign}{}", association.id));
    }
    if list.is_empty() {
        return FieldValue::Nil;
    }
    FieldValue::from_text(list + ",")
}

fn minutes(reservation: &Reservation) -> FieldValue {
    let period = &reservation.period;
    Integer((period.end.seconds() - period.start.seconds()) / 60)
}

fn flags(reservation: &Reservation) -> FieldValue {
    let has = |name: &str| reservation.all_flags().any(|flag| flag.name() == name);
    let named = FLAG_BITS.iter().map(|(name, bit)| (has(name), *bit));
    let purges = (reservation.purge_seconds.is_some(), PURGE_COMP_BIT);
    Integer(sum_of_bits(named.chain([purges])))
}
