//! Which rows a command means: names, and conditions on columns.

use slalom_console::Failure;
use slalom_model::accounting::Association;
use slalom_options::words::{Word, items};

use super::entity::Entity;
use super::fields::{self, Field, Row};
use super::{Session, keys};

pub struct Selection {
    entity: Entity,
    /// Within a condition any value may match; all conditions must.
    conditions: Vec<(Field, Vec<String>)>,
    pub format: Vec<String>,
    pub with_associations: bool,
    pub with_coordinators: bool,
    pub as_tree: bool,
    with_subaccounts: bool,
    only_defaults: bool,
    inherits_limits: bool,
    inherits_qos: bool,
}

type Effect = fn(&mut Selection);

/// The words without a value, and how many letters of each are enough.
const FLAGS: &[(&str, usize, Effect)] = &[
    ("where", 5, |_| {}),
    ("WithAssociations", 5, |own| own.with_associations = true),
    ("WithCoordinators", 5, |own| own.with_coordinators = true),
    ("WithSubAccounts", 5, |own| own.with_subaccounts = true),
    ("WithRawQOSLevel", 5, |own| own.inherits_qos = false),
    ("WOPLimits", 4, |own| {
        (own.inherits_limits, own.inherits_qos) = (false, false)
    }),
    ("OnlyDefaults", 5, |own| own.only_defaults = true),
    ("Tree", 4, |own| own.as_tree = true),
    // Nothing is kept of what has been deleted, and the rest only spare Slurm some work.
    ("WithDeleted WOPInfo WOLimits", 5, |_| {}),
];

impl Selection {
    pub(super) fn read(entity: Entity, words: &[Word]) -> Result<Self, Failure> {
        let mut selection = Self {
            entity,
            conditions: Vec::new(),
            format: Vec::new(),
            with_associations: false,
            with_coordinators: false,
            as_tree: false,
            with_subaccounts: false,
            only_defaults: false,
            inherits_limits: true,
            inherits_qos: true,
        };
        for word in words {
            match (
                FLAGS
                    .iter()
                    .find(|(names, least, _)| word.is(names, *least)),
                word.of_key("Format", 2),
            ) {
                (Some((_, _, set)), _) => set(&mut selection),
                (_, Some(format)) => selection.format.extend(items(format).map(str::to_owned)),
                _ => selection.add_condition(word)?,
            }
        }
        Ok(selection)
    }

    fn add_condition(&mut self, word: &Word) -> Result<(), Failure> {
        let unknown = |cause: &str| {
            Failure::bare(format_args!(" Unknown condition: {}", word.text)).hint(cause)
        };
        let is_name = word.value.is_none()
            || word.of_key("Names", 1).is_some()
            || (self.entity == Entity::Qos && word.of_key("QOSLevel", 1).is_some());
        let key = match self.entity {
            Entity::Account | Entity::Coordinator if is_name => "Account",
            Entity::User if is_name => "User",
            Entity::Cluster if is_name => "Cluster",
            Entity::Association | Entity::Problem if is_name => "ID",
            _ if is_name => "Name",
            _ => word.key,
        };
        let field = fields::find(key, self.entity)
            .ok_or_else(|| unknown("a condition names a column, as in Account=physics"))?;
        let mut values: Vec<_> = items(word.value.unwrap_or(word.text))
            .map(str::to_owned)
            .collect();
        match field.name {
            "ID" if values.iter().any(|id| id.parse::<u32>().is_err()) => {
                return Err(unknown(
                    "a word alone is an id here; write Account=NAME or User=NAME",
                ));
            }
            "Admin" => {
                let levels = values
                    .iter()
                    .map(|level| Ok(keys::level(level)?.to_string()));
                values = levels
                    .collect::<Result<_, String>>()
                    .map_err(|cause| unknown(&cause))?;
            }
            _ if values.is_empty() => values.push(String::new()),
            _ => {}
        }
        match self
            .conditions
            .iter_mut()
            .find(|(own, _)| own.name == field.name)
        {
            Some((_, earlier)) => earlier.extend(values),
            None => self.conditions.push((field, values)),
        }
        Ok(())
    }

    pub fn has_conditions(&self) -> bool {
        !self.conditions.is_empty()
    }

    pub fn admits(&self, row: &Row) -> bool {
        self.conditions.iter().all(|(field, wanted)| {
            let text = row.text(field.value);
            let is_wanted = |text: &str| {
                wanted
                    .iter()
                    .any(|wanted| wanted.eq_ignore_ascii_case(text))
            };
            match (field.name, row.association) {
                ("Account", Some(own)) if self.with_subaccounts => row
                    .session
                    .directory
                    .lineage(own)
                    .any(|above| is_wanted(&above.key.account)),
                ("Cluster", None) => is_wanted(&row.session.about.cluster_name),
                _ => is_wanted(&text) || text.split(',').any(is_wanted),
            }
        })
    }

    pub(super) fn blank<'a>(&self, session: &'a Session) -> Row<'a> {
        let (inherits_limits, inherits_qos) = (self.inherits_limits, self.inherits_qos);
        let (account, user, association, qos, resource) = Default::default();
        Row {
            session,
            account,
            user,
            association,
            qos,
            resource,
            problem: "",
            indent: 0,
            inherits_limits,
            inherits_qos,
        }
    }

    /// The associations that it means, in the order of the tree, each with its account or its user.
    pub(super) fn associations<'a>(&self, session: &'a Session) -> Vec<Row<'a>> {
        let directory = &session.directory;
        let row = |own: &'a Association| {
            let account = directory
                .accounts
                .get(&own.key.account)
                .filter(|_| self.entity != Entity::User);
            let user = directory.users.get(&own.key.user);
            Row {
                association: Some(own),
                account: account.map(|own| &**own),
                user: user.map(|own| &**own),
                ..self.blank(session)
            }
        };
        let is_of_kind = |row: &Row| match self.entity {
            _ if self.only_defaults
                && row.user.map(|user| &user.default_account)
                    != row.association.map(|own| &own.key.account) =>
            {
                false
            }
            Entity::User => row.user.is_some(),
            Entity::Account => row.account.is_some(),
            Entity::Cluster => row.association.is_some_and(|own| own.parent.is_none()),
            _ => true,
        };
        directory
            .tree()
            .into_iter()
            .map(|(_, own)| row(own))
            .filter(|row| is_of_kind(row) && self.admits(row))
            .collect()
    }

    pub(super) fn qos<'a>(&self, session: &'a Session) -> Vec<Row<'a>> {
        let all = session.directory.qos.values().map(|qos| Row {
            qos: Some(qos),
            ..self.blank(session)
        });
        let mut rows: Vec<_> = all.filter(|row| self.admits(row)).collect();
        rows.sort_by_key(|row| row.qos.map(|qos| qos.id));
        rows
    }
}
