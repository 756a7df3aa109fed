//! An entry of `slurm.reservations`.

use mlua::{MetaMethod, UserData, UserDataMethods};
use slalom_model::{Reservation, Shared, hostlist};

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
    FIELDS.iter().any(|(known, _)| *known == name)
}

pub(crate) struct ResvRec(pub Shared<Reservation>);

impl UserData for ResvRec {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Index, |lua, this, name: String| {
            Ok(match FIELDS.iter().find(|(known, _)| *known == name) {
                Some((_, read)) => read(&this.0),
                None => unknown_field(lua, "slurm.reservations", &name),
            })
        });
    }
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
