//! An entry of `slurm.reservations`.

use mlua::{Lua, MetaMethod, UserData, UserDataMethods};
use slalom_model::{Reservation, Shared, hostlist};

use crate::interpreter::unknown_field;
use crate::value::FieldValue::{self, Integer};

pub(crate) struct ResvRec(pub Shared<Reservation>);

impl ResvRec {
    fn read(&self, lua: &Lua, name: &str) -> FieldValue {
        let reservation = &self.0;
        let period = &reservation.period;
        match name {
            "name" => FieldValue::from_text(&reservation.name),
            "start_time" => FieldValue::from_time(Some(period.start)),
            "end_time" => FieldValue::from_time(Some(period.end)),
            // In minutes.
            "duration" => Integer((period.end.seconds() - period.start.seconds()) / 60),
            "node_list" => {
                let names = reservation.nodes.iter().map(|node| &node.name);
                FieldValue::from_text(hostlist::fold(names))
            }
            "node_cnt" => Integer(reservation.nodes.len() as i64),
            "partition" => FieldValue::from_optional_text(reservation.partition.as_ref()),
            "features" => FieldValue::from_optional_text(reservation.features.as_ref()),
            "licenses" => FieldValue::from_list(&reservation.licenses),
            "users" => FieldValue::from_list(reservation.users.signed()),
            "accounts" => FieldValue::from_list(reservation.accounts.signed()),
            "groups" => FieldValue::from_list(&reservation.groups),
            _ => unknown_field(lua, "slurm.reservations", name),
        }
    }
}

impl UserData for ResvRec {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Index, |lua, this, name: String| {
            Ok(this.read(lua, &name))
        });
    }
}
