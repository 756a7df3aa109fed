//! Which rows a command means: names, and conditions on columns.

use slalom_console::Failure;
use slalom_model::accounting::{Association, DirectoryFilter};
use slalom_options::words::{Word, items};

use super::entity::Entity;
use super::fields::{self, Field, Row};
use super::{Session, values};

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
    ("WithAssociations", 5, |selection| {
        selection.with_associations = true
    }),
    ("WithCoordinators", 5, |selection| {
        selection.with_coordinators = true
    }),
    ("WithSubAccounts", 5, |selection| {
        selection.with_subaccounts = true
    }),
    ("WithRawQOSLevel", 5, |selection| {
        selection.inherits_qos = false
    }),
    ("WOPLimits", 4, |selection| {
        selection.inherits_limits = false;
        selection.inherits_qos = false;
    }),
    ("OnlyDefaults", 5, |selection| {
        selection.only_defaults = true
    }),
    ("Tree", 4, |selection| selection.as_tree = true),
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
            let flag = FLAGS
                .iter()
                .find(|(names, least, _)| word.is(names, *least));
            if let Some((_, _, effect)) = flag {
                effect(&mut selection);
            } else if let Some(format) = word.of_key("Format", 2) {
                selection.format.extend(items(format).map(str::to_owned));
            } else {
                selection.add_condition(word)?;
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
                    .map(|level| Ok(values::level(level)?.to_string()));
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
            .find(|(earlier, _)| earlier.name == field.name)
        {
            Some((_, earlier)) => earlier.extend(values),
            None => self.conditions.push((field, values)),
        }
        Ok(())
    }

    pub fn has_conditions(&self) -> bool {
        !self.conditions.is_empty()
    }

    /// The values that a column must have one of, if there is a condition on it.
    fn values_for(&self, column: &str) -> Option<&Vec<String>> {
        let condition = self
            .conditions
            .iter()
            .find(|(field, _)| field.name == column);
        condition.map(|(_, values)| values)
    }

    /// A part of the directory that has every row that it means. `None` if only the whole has.
    pub fn directory_filter(&self) -> Option<DirectoryFilter> {
        // That column's text comes from accounts anywhere in the tree.
        if self.values_for("Coord Accounts").is_some() {
            return None;
        }
        let accounts = self.values_for("Account").cloned().unwrap_or_default();
        let mut users = self.values_for("User").cloned().unwrap_or_default();
        // An empty user means the accounts' own associations.
        if users.iter().any(String::is_empty) {
            users.clear();
        }
        if accounts.is_empty() && users.is_empty() {
            return None;
        }
        Some(DirectoryFilter {
            with_subaccounts: self.with_subaccounts,
            with_members: users.is_empty() && self.entity != Entity::Account,
            accounts,
            users,
        })
    }

    pub fn matches(&self, row: &Row) -> bool {
        self.conditions
            .iter()
            .all(|(field, values)| self.meets(row, field, values))
    }

    fn meets(&self, row: &Row, field: &Field, values: &[String]) -> bool {
        let is_wanted = |text: &str| values.iter().any(|value| value.eq_ignore_ascii_case(text));
        match (field.name, row.association) {
            ("Account", Some(association)) if self.with_subaccounts => {
                let mut lineage = row.session.directory.lineage(association);
                lineage.any(|above| is_wanted(&above.key.account))
            }
            ("Cluster", None) => is_wanted(&row.session.about.cluster_name),
            _ => {
                let text = row.text(field.value);
                is_wanted(&text) || text.split(',').any(is_wanted)
            }
        }
    }

    pub(super) fn blank_row<'a>(&self, session: &'a Session) -> Row<'a> {
        Row {
            session,
            account: None,
            user: None,
            association: None,
            qos: None,
            resource: None,
            problem: "",
            indent: 0,
            inherits_limits: self.inherits_limits,
            inherits_qos: self.inherits_qos,
        }
    }

    /// The associations that it means, in the order of the tree, each with its account or its user.
    pub(super) fn associations<'a>(&self, session: &'a Session) -> Vec<Row<'a>> {
        let directory = &session.directory;
        let mut rows = Vec::new();
        for (_, association) in directory.tree() {
            let key = &association.key;
            let mut row = self.blank_row(session);
            row.association = Some(association);
            row.user = directory.users.get(&key.user).map(|user| &**user);
            if self.entity != Entity::User {
                row.account = directory
                    .accounts
                    .get(&key.account)
                    .map(|account| &**account);
            }
            if self.is_of_wanted_kind(&row, association) && self.matches(&row) {
                rows.push(row);
            }
        }
        rows
    }

    fn is_of_wanted_kind(&self, row: &Row, association: &Association) -> bool {
        let is_default = row
            .user
            .is_some_and(|user| user.default_account == association.key.account);
        if self.only_defaults && !is_default {
            return false;
        }
        match self.entity {
            Entity::User => row.user.is_some(),
            Entity::Account => row.account.is_some(),
            Entity::Cluster => association.parent.is_none(),
            _ => true,
        }
    }

    /// The QOS that it means, in the order in which they were added.
    pub(super) fn qos<'a>(&self, session: &'a Session) -> Vec<Row<'a>> {
        let all = session.directory.qos.values().map(|qos| Row {
            qos: Some(qos),
            ..self.blank_row(session)
        });
        let mut rows: Vec<_> = all.filter(|row| self.matches(row)).collect();
        rows.sort_by_key(|row| row.qos.map(|qos| qos.id));
        rows
    }
}
