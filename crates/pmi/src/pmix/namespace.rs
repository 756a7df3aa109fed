//! Describes a world to libpmix, which answers its clients' questions from that. The keys are the
//! standard's.

use std::collections::HashMap;

use slalom_model::{Bytes, IndexSet};
use slalom_protocol::step::World;

use super::abi::Datum;
use super::host_names;

pub type InfoList = Vec<(&'static str, Datum)>;

pub fn text(text: impl Into<Bytes>) -> Datum {
    Datum::Text(text.into())
}

fn listed(ranks: &IndexSet) -> String {
    ranks
        .iter()
        .map(|rank| rank.to_string())
        .collect::<Vec<_>>()
        .join(",")
}

fn first(ranks: &IndexSet) -> Datum {
    Datum::Rank(ranks.iter().next().unwrap_or(0))
}

/// What every server says of the world. `more_by_rank` is added for some ranks.
pub fn of_world(world: &World, mut more_by_rank: HashMap<u32, InfoList>) -> InfoList {
    let names = host_names(world);
    let ranks: Vec<String> = world.hosts.iter().map(|host| listed(&host.ranks)).collect();
    let mut infos = vec![
        ("pmix.jobid", text(world.name.as_str())),
        ("pmix.univ.size", Datum::U32(world.size())),
        ("pmix.job.size", Datum::U32(world.size())),
        ("pmix.max.size", Datum::U32(world.size())),
        (
            "pmix.job.napps",
            Datum::U32(world.applications.len() as u32),
        ),
        ("pmix.num.nodes", Datum::U32(world.hosts.len() as u32)),
        ("pmix.offset", Datum::Rank(0)),
        ("pmix.spawned", Datum::Flag(false)),
        ("pmix.nmap", text(format!("raw:{}", names.join(",")))),
        ("pmix.pmap", text(format!("raw:{}", ranks.join(";")))),
    ];
    // For each rank: its application, and its rank within that.
    let mut application_ranks = HashMap::new();
    for (number, ranks) in (0..).zip(&world.applications) {
        let size = Datum::U32(ranks.len());
        let application = vec![
            ("pmix.appnum", Datum::U32(number)),
            ("pmix.app.size", size),
            ("pmix.aldr", first(ranks)),
        ];
        infos.push(("pmix.app.arr", Datum::List(application)));
        for (rank, application_rank) in ranks.iter().zip(0..) {
            application_ranks.insert(rank, (number, application_rank));
        }
    }
    for ((index, host), name) in (0..).zip(&world.hosts).zip(&names) {
        for (rank, local) in host.ranks.iter().zip(0..=u16::MAX) {
            let (application, application_rank) =
                application_ranks.get(&rank).copied().unwrap_or((0, rank));
            let mut of_rank = vec![
                ("pmix.rank", Datum::Rank(rank)),
                ("pmix.grank", Datum::Rank(rank)),
                ("pmix.apprank", Datum::Rank(application_rank)),
                ("pmix.appnum", Datum::U32(application)),
                ("pmix.lrank", Datum::U16(local)),
                ("pmix.nrank", Datum::U16(local)),
                ("pmix.nodeid", Datum::U32(index)),
                ("pmix.hname", text(name.as_str())),
            ];
            of_rank.extend(more_by_rank.remove(&rank).unwrap_or_default());
            infos.push(("pmix.pdata", Datum::List(of_rank)));
        }
    }
    infos
}

/// What a server says of its own host, which has these ranks and this temporary folder.
pub fn of_host(ranks: &IndexSet, folder: &Bytes) -> InfoList {
    vec![
        ("pmix.local.size", Datum::U32(ranks.len())),
        ("pmix.node.size", Datum::U32(ranks.len())),
        ("pmix.lpeers", text(listed(ranks))),
        ("pmix.lldr", first(ranks)),
        ("pmix.tmpdir", text(folder.clone())),
        ("pmix.nsdir", text(folder.clone())),
        ("pmix.tdir.rmclean", Datum::Flag(true)),
    ]
}
