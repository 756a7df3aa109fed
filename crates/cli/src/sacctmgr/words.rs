//! The words of sacctmgr and sreport: `NAME`, `Key=value`, `Key+=value`. Keywords may be cut short.

use slalom_model::accounting::ListChange;

use crate::failure::Failure;

#[derive(Clone, Copy)]
pub struct Word<'a> {
    pub text: &'a str,
    pub key: &'a str,
    pub change: ListChange,
    pub value: Option<&'a str>,
}

/// Whether it is one of the names, which have blanks between them, or at least that much of the start of one.
pub fn shortens(typed: &str, names: &str, least: usize) -> bool {
    names.split(' ').any(|name| {
        typed.len() >= least.min(name.len())
            && name.get(..typed.len()).is_some_and(|start| start.eq_ignore_ascii_case(typed))
    })
}

/// The row with exactly that name, or else the first with a name that starts so.
pub fn find<T>(typed: &str, rows: impl Iterator<Item = T> + Clone, names: impl Fn(&T) -> &str) -> Option<T> {
    let with = |least| rows.clone().find(|row| shortens(typed, names(row), least));
    with(usize::MAX).or_else(|| with(1))
}

pub fn unquoted(text: &str) -> &str {
    ['\'', '"'].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text)
}

pub fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(|item| unquoted(item.trim())).filter(|item| !item.is_empty())
}

impl<'a> Word<'a> {
    pub fn of(text: &'a str) -> Self {
        let Some((key, value)) = text.split_once('=') else {
            return Self { text, key: text, change: ListChange::Set, value: None };
        };
        let (key, change) = match (key.strip_suffix('+'), key.strip_suffix('-')) {
            (Some(key), _) => (key, ListChange::Add),
            (_, Some(key)) => (key, ListChange::Remove),
            _ => (key, ListChange::Set),
        };
        Self { text, key: key.trim(), change, value: Some(unquoted(value.trim())) }
    }

    /// A word without a value.
    pub fn is(&self, names: &str, least: usize) -> bool {
        self.value.is_none() && shortens(self.key, names, least)
    }

    /// The value, if this is its key.
    pub fn of_key(&self, names: &str, least: usize) -> Option<&'a str> {
        self.value.filter(|_| shortens(self.key, names, least))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entity {
    Account,
    Association,
    Cluster,
    Configuration,
    Coordinator,
    Problem,
    Qos,
    Resource,
    RunawayJobs,
    User,
}

const ENTITIES: &[(&str, usize, Result<Entity, &str>)] = &[
    ("accounts acct", 2, Ok(Entity::Account)),
    ("associations", 2, Ok(Entity::Association)),
    ("clusters", 2, Ok(Entity::Cluster)),
    ("configuration", 3, Ok(Entity::Configuration)),
    ("coordinators", 3, Ok(Entity::Coordinator)),
    ("problems", 1, Ok(Entity::Problem)),
    ("qos", 1, Ok(Entity::Qos)),
    ("tres", 3, Ok(Entity::Resource)),
    ("runawayjobs orphanjobs lostjobs", 2, Ok(Entity::RunawayJobs)),
    ("users", 1, Ok(Entity::User)),
    ("events", 1, Err("a node's past states are not recorded; `sinfo -R` lists the present ones")),
    ("federations", 1, Err("there are no federations")),
    ("instances", 1, Err("there are no cloud nodes")),
    ("jobs", 1, Err("the record of a job cannot be changed once it has left the queue")),
    ("reservations", 5, Err("past reservations are not recorded; see `scontrol show reservation`")),
    ("resources", 4, Err("licenses are set by Licenses in slurm.conf")),
    ("stats", 1, Err("the controller keeps the accounts itself")),
    ("transactions txn", 2, Err("changes are written to the controller's log")),
    ("wckeys", 1, Err("wckeys are not tracked")),
];

impl Entity {
    pub fn named(typed: &str, verb: &str) -> Result<Self, Failure> {
        match ENTITIES.iter().find(|(names, least, _)| shortens(typed, names, *least)) {
            Some((_, _, Ok(entity))) => Ok(*entity),
            Some((_, _, Err(why))) => Err(Failure::error(format_args!("{verb} {typed} is not supported")).hint(why)),
            None => Err(Self::invalid(verb)),
        }
    }

    pub fn invalid(verb: &str) -> Failure {
        Failure::bare(format_args!("No valid entity in {verb} command")).hint(match verb {
            "add" | "delete" => "name one of account, user, coordinator and qos",
            "modify" => "name one of account, user, association, cluster and qos",
            _ => "name one of account, user, association, cluster, qos, tres, problem and configuration",
        })
    }
}
