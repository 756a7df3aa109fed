//! Which rows a command means: names, and conditions on columns.

use slalom_console::Failure;
use slalom_model::accounting::{Association, AssociationKey, DirectoryFilter};
use slalom_options::words::{Word, items};

use super::entity::Entity;
use super::fields::{self, Field, Row};
use super::{Session, values};

pub struct Selection {
    pub entity: Entity,
    /// Within a condition any value may match; all conditions must.
    conditions: Vec<(Field, Vec<String>)>,
    pub format: Vec<String>,
    pub with_associations: bool,
    pub with_coordinators: bool,
    pub as_tree: bool,
    pub with_clusters: bool,
    pub with_federation: bool,
    pub without_limits: bool,
    shows_parent: bool,
    with_subaccounts: bool,
    only_defaults: bool,
    inherits_limits: bool,
    shows_raw_qos: bool,
}

type Effect = fn(&mut Selection);

/// The words without a value, and how many letters of each are enough.
#[rustfmt::skip]
const FLAGS: &[(&str, usize, Effect)] = &[
    ("where", 5, |_| {}),
    ("WithAssociations", 5, |selection| selection.with_associations = true),
    ("WithCoordinators", 5, |selection| selection.with_coordinators = true),
    ("WithClusters", 5, |selection| selection.with_clusters = true),
    ("WithFed", 5, |selection| selection.with_federation = true),
    ("WithSubAccounts", 5, |selection| selection.with_subaccounts = true),
    ("WithRawQOSLevel", 5, |selection| selection.shows_raw_qos = true),
    ("WOLimits", 3, |selection| selection.without_limits = true),
    ("WOPLimits", 4, |selection| selection.inherits_limits = false),
    ("WOPInfo", 4, |selection| {
        selection.inherits_limits = false;
        selection.shows_parent = false;
    }),
    ("OnlyDefaults", 5, |selection| selection.only_defaults = true),
    ("Tree", 4, |selection| selection.as_tree = true),
    // Nothing is kept of what has been deleted.
    ("WithDeleted", 5, |_| {}),
];

/// The columns of an account or a user itself. The others are those of its associations.
const OF_ACCOUNT: &[&str] = &["Account", "Descr", "Org", "Flags", "Coord Accounts"];
const OF_USER: &[&str] = &[
    "User",
    "Def Acct",
    "Def WCKey",
    "WCKeys",
    "Admin",
    "Coord Accounts",
];

pub fn unknown_condition(word: &Word) -> Failure {
    Failure::bare(format_args!(" Unknown condition: {}", word.text))
        .then(" Use keyword 'set' to modify value")
}

impl Selection {
    pub(super) fn read(entity: Entity, words: &[Word]) -> Result<Self, Failure> {
        let mut selection = Self {
            entity,
            conditions: Vec::new(),
            format: Vec::new(),
            with_associations: false,
            with_coordinators: false,
            as_tree: false,
            with_clusters: false,
            with_federation: false,
            without_limits: false,
            shows_parent: true,
            with_subaccounts: false,
            only_defaults: false,
            inherits_limits: true,
            shows_raw_qos: false,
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
        let unknown = |cause: &str| unknown_condition(word).hint(cause);
        let is_name = word.value.is_none()
            || word.of_key("Names", 1).is_some()
            || (self.entity == Entity::Qos && word.of_key("QOSLevel", 1).is_some());
        let key = match self.entity {
            Entity::Account | Entity::Coordinator if is_name => "Account",
            Entity::User if is_name => "User",
            Entity::Cluster if is_name => "Cluster",
            Entity::Association | Entity::Problem if is_name => "ID",
            Entity::Wckey if is_name => "WCKey",
            Entity::Tres if word.value.is_none() => "Type",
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

    /// `column` is its title.
    pub fn has_condition_on(&self, column: &str) -> bool {
        self.values_for(column).is_some()
    }

    /// Whether a command about accounts picks out users' associations with them.
    pub fn names_members(&self) -> bool {
        self.has_condition_on("User") || self.has_condition_on("Partition")
    }

    /// The values that a column must have one of, if there is a condition on it.
    pub fn values_for(&self, column: &str) -> Option<&Vec<String>> {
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
            with_members: users.is_empty()
                && (self.entity != Entity::Account || self.names_members()),
            accounts,
            users,
        })
    }

    pub fn matches(&self, row: &Row) -> bool {
        self.conditions
            .iter()
            .all(|(field, values)| self.meets(row, field, values))
    }

    /// Whether the row's account or user meets the conditions that are not about associations.
    pub fn matches_owner(&self, row: &Row) -> bool {
        let own_columns = if self.entity == Entity::User {
            OF_USER
        } else {
            OF_ACCOUNT
        };
        self.conditions
            .iter()
            .filter(|(field, _)| own_columns.contains(&field.name))
            .all(|(field, values)| self.meets(row, field, values))
    }

    fn meets(&self, row: &Row, field: &Field, values: &[String]) -> bool {
        let is_wanted = |text: &str| values.iter().any(|value| value.eq_ignore_ascii_case(text));
        match (field.name, row.association) {
            ("Account", Some(association)) if self.with_subaccounts => {
                let mut lineage = row.session.directory.lineage(association);
                lineage.any(|above| is_wanted(&above.key.account))
            }
            ("Account", None) if self.with_subaccounts => {
                let name = row.text(field.value);
                values
                    .iter()
                    .any(|top| row.session.directory.is_under(&name, &top.to_lowercase()))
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
            tres: None,
            resource: None,
            wckey: None,
            cluster: None,
            problem: "",
            indent: 0,
            inherits_limits: self.inherits_limits,
            shows_raw_qos: self.shows_raw_qos,
            shows_parent: self.shows_parent,
            with_clusters: self.with_clusters,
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

    pub(super) fn association_keys<'a>(&self, session: &'a Session) -> Vec<&'a AssociationKey> {
        let rows = self.associations(session).into_iter();
        rows.filter_map(|row| Some(&row.association?.key)).collect()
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

    pub(super) fn qos_names(&self, session: &Session) -> Vec<String> {
        let rows = self.qos(session).into_iter();
        rows.filter_map(|row| Some(row.qos?.name.clone())).collect()
    }

    /// The resources that it means, in the order in which they were added.
    pub(super) fn resources<'a>(&self, session: &'a Session) -> Vec<Row<'a>> {
        let mut rows = Vec::new();
        for resource in session.directory.resources.values() {
            let row = Row {
                resource: Some(resource),
                ..self.blank_row(session)
            };
            if self.matches(&row) && (resource.allowed.is_some() || !self.with_clusters) {
                rows.push(row);
            }
        }
        rows.sort_by_key(|row| row.resource.map(|resource| resource.id));
        rows
    }

    /// The wckeys that it means, by name and then by user.
    pub(super) fn wckeys<'a>(&self, session: &'a Session) -> Vec<Row<'a>> {
        let mut rows = Vec::new();
        for user in session.directory.users.values() {
            for (name, id) in &user.wckeys {
                let row = Row {
                    user: Some(user),
                    wckey: Some((*id, name)),
                    ..self.blank_row(session)
                };
                if self.matches(&row) {
                    rows.push(row);
                }
            }
        }
        rows.sort_by_key(|row| row.wckey.map(|(_, name)| name));
        rows
    }
}
