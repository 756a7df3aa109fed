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
    (
        "runawayjobs orphanjobs lostjobs",
        2,
        Ok(Entity::RunawayJobs),
    ),
    ("users", 1, Ok(Entity::User)),
    (
        "events",
        1,
        Err("a node's past states are not recorded; `sinfo -R` lists the present ones"),
    ),
    ("federations", 1, Err("there are no federations")),
    ("instances", 1, Err("there are no cloud nodes")),
    (
        "jobs",
        1,
        Err("the record of a job cannot be changed once it has left the queue"),
    ),
    (
        "reservations",
        5,
        Err("past reservations are not recorded; see `scontrol show reservation`"),
    ),
    (
        "resources",
        4,
        Err("licenses are set by Licenses in slurm.conf"),
    ),
    ("stats", 1, Err("the controller keeps the accounts itself")),
    (
        "transactions txn",
        2,
        Err("changes are written to the controller's log"),
    ),
    ("wckeys", 1, Err("wckeys are not tracked")),
];

impl Entity {
    pub fn named(typed: &str, verb: &str) -> Result<Self, Failure> {
        match ENTITIES
            .iter()
            .find(|(names, least, _)| shortens(typed, names, *least))
        {
            Some((_, _, Ok(entity))) => Ok(*entity),
            Some((_, _, Err(why))) => {
                Err(Failure::error(format_args!("{verb} {typed} is not supported")).hint(why))
            }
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
