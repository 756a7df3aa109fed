//! The kinds of thing that a verb can be about.

use slalom_console::Failure;
use slalom_options::words::shortens;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entity {
    Account,
    Association,
    Cluster,
    Configuration,
    Coordinator,
    Federation,
    Instance,
    Job,
    Problem,
    Qos,
    /// A remote license.
    Resource,
    RunawayJobs,
    Tres,
    User,
    Wckey,
}

#[rustfmt::skip]
const ENTITIES: &[(&str, usize, Result<Entity, &str>)] = &[
    ("accounts acct", 2, Ok(Entity::Account)),
    ("associations", 2, Ok(Entity::Association)),
    ("clusters", 2, Ok(Entity::Cluster)),
    ("configuration", 3, Ok(Entity::Configuration)),
    ("coordinators", 3, Ok(Entity::Coordinator)),
    ("events", 1, Err("it is a record, which can only be shown")),
    ("federations", 1, Ok(Entity::Federation)),
    ("instances", 1, Ok(Entity::Instance)),
    ("jobs", 1, Ok(Entity::Job)),
    ("problems", 1, Ok(Entity::Problem)),
    ("qos", 1, Ok(Entity::Qos)),
    ("reservations", 5, Err("it is a record, which can only be shown")),
    ("resources", 4, Ok(Entity::Resource)),
    ("runawayjobs orphanjobs lostjobs", 2, Ok(Entity::RunawayJobs)),
    ("stats", 1, Err("the controller keeps the accounts itself; `sdiag` counts its requests")),
    ("tres", 3, Ok(Entity::Tres)),
    ("transactions txn", 2, Err("it is a record, which can only be shown")),
    ("users", 1, Ok(Entity::User)),
    ("wckeys", 1, Ok(Entity::Wckey)),
];

const TO_ADD_OR_DELETE: &str =
    r#""Account", "Cluster", "Coordinator", "Federation", "QOS", "Resource", or "User""#;
const TO_MODIFY: &str = r#""Account", "Cluster", "Federation", "Job", "QOS", "Resource" or "User""#;
const TO_LIST: &str = r#""Account", "Association", "Cluster", "Configuration",
"Event", "Federation", "Problem", "QOS", "Resource", "Reservation",
"RunAwayJobs", "Stats", "Transaction", "TRES", "User", or "WCKey""#;

impl Entity {
    pub fn named(typed: &str, verb: &str) -> Result<Self, Failure> {
        match ENTITIES
            .iter()
            .find(|(names, least, _)| shortens(typed, names, *least))
        {
            Some((_, _, Ok(Self::Federation))) if verb != "list" => Err(Failure::error(
                format_args!("{verb} {typed} is not supported"),
            )
            .hint("there are no federations")),
            Some((_, _, Ok(entity))) => Ok(*entity),
            Some((_, _, Err(why))) => {
                Err(Failure::error(format_args!("{verb} {typed} is not supported")).hint(why))
            }
            None => Err(Self::invalid(verb)),
        }
    }

    pub fn invalid(verb: &str) -> Failure {
        let valid = match verb {
            "add" | "delete" => TO_ADD_OR_DELETE,
            "modify" => TO_MODIFY,
            _ => TO_LIST,
        };
        let failure = Failure::bare(format_args!("No valid entity in {verb} command"));
        format!("Input line must include {valid}")
            .lines()
            .fold(failure, Failure::then)
    }
}
