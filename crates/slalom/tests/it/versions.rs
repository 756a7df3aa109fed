//! Other versions of Slalom: the stores that earlier ones wrote, and what later ones will send.

use std::fs;

use minicbor::{Decode, Encode};
use slalom_config::{Contact, Site};
use slalom_model::{Attempt, Fault, JobId, Megabytes, NodeReport, StepId, StepKey};
use slalom_protocol::{FromAgent, Opening, Reply, ToAgent, frame};
use slalom_transport::async_frame;
use slalom_transport::{Authority, Stream, Uplink, local};

use crate::harness::Cluster;
use crate::stores::Postgres;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/stores");

/// Leaves something in every table, and of every kind of record.
const WORKLOAD: &str = r#"set -e
    sacctmgr -i add qos brief MaxWall=10
    sacctmgr -i add account physics Fairshare=7
    sbatch --wait -J done --wrap 'srun -J inner true'
    ! sbatch --wait -J array --array=1-3 --wrap 'exit $SLURM_ARRAY_TASK_ID'
    sbatch --wait -J both -n1 : -n2 --wrap true
    sbatch --hold -J held --array=1-9%2 --comment=kept --wrap 'echo held'
    sbatch -J running -w n2 --gres=gpu:1 --wrap 'srun -J sleeper sh -c "echo \$\$ > sleeper; exec sleep 600"'
    sbatch -J dependent -d afterok:8 --wrap true
    until [[ -s sleeper ]]; do sleep 0.05; done
    scontrol update NodeName=n1 State=DRAIN Reason=fan
    scontrol create ReservationName=repairs StartTime=now EndTime=2099-01-01 Nodes=n1 Users=root Flags=MAINT
    strigger --set --idle --node=n1 --offset=30000 --program=/bin/true
    echo '@yearly true' | scrontab -
    slalom revoke n1 n2"#;

const QUERIES: &[&str] = &[
    "sacct -anP -j 1,2,5,7,8,9 -E 2099-01-01 -o JobID,JobName,ExitCode,Submit",
    "squeue -h -S i -t PD,R -o '%i %j %T %E %k %b'",
    "scontrol write batch_script 7 -",
    "sinfo -hR -n n1 -o '%N %E'",
    "sacctmgr -nP show qos format=Name,MaxWall",
    "sacctmgr -nP show assoc account=physics format=Account,Fairshare",
    "scontrol -o show reservation | cut -d' ' -f1,2",
];

/// With `SLALOM_WRITE_FIXTURE=1`, first writes this version's. A released one is never written
/// again.
#[test]
fn the_store_of_every_format_opens_on_both_backends() {
    let current = format!("{FIXTURES}/format-{}", slalom_store::MIGRATIONS.len());
    if std::env::var_os("SLALOM_WRITE_FIXTURE").is_some() {
        let cluster = Cluster::with_settings("ScronParameters=enable");
        cluster.output(&format!(
            "{WORKLOAD}; rm -f {current}.db; slalom backup {current}.db; chmod 644 {current}.db"
        ));
        let answers = QUERIES
            .iter()
            .map(|query| format!("$ {query}\n{}\n", cluster.output(query)));
        fs::write(format!("{current}.txt"), answers.collect::<String>()).unwrap();
        // The agents are revoked, so the job would outlive the test.
        cluster.output("kill $(cat sleeper)");
        cluster.abandon();
    }
    let mut postgres = Postgres::new();
    for format in 1..=slalom_store::MIGRATIONS.len() {
        let (fixture, mut cluster) = (format!("{FIXTURES}/format-{format}"), Cluster::start());
        (0..3).for_each(|daemon| cluster.kill_daemon(daemon));
        cluster.output(&format!(
            "rm ../state/*; cat {fixture}.db > ../state/slalom.db"
        ));
        compare(&mut cluster, &fixture, 3);
        if let Some(postgres) = &mut postgres {
            postgres.start(&cluster);
            cluster.output(&format!("slalom restore --force {fixture}.db"));
            compare(&mut cluster, &fixture, 4);
            postgres.crash();
        }
        cluster.abandon();
    }
}

fn compare(cluster: &mut Cluster, fixture: &str, daemon: usize) {
    cluster.start_daemon("slurmctld -D");
    let recorded = format!(
        "\n{}",
        fs::read_to_string(format!("{fixture}.txt")).unwrap()
    );
    for (query, answer) in recorded
        .split("\n$ ")
        .filter_map(|part| part.split_once('\n'))
    {
        assert_eq!(cluster.output(query), answer.trim_end(), "{query}");
    }
    cluster.kill_daemon(daemon);
}

/// `Opening`, `Request`, `ToAgent` or `FromAgent`, as a later version might have it.
#[derive(Encode)]
enum Later {
    /// `Opening::Request`, with a field more.
    #[n(0)]
    Request(#[n(0)] LaterRequest, #[n(9)] Vec<String>),
    #[n(9999)]
    Novelty(#[n(0)] String),
}

#[derive(Encode)]
enum LaterRequest {
    #[n(0)]
    Ping {
        #[n(3)]
        flavour: String,
    },
    #[n(9999)]
    Novelty,
}

/// `Reply::Pong` as an earlier version had it.
#[derive(Decode)]
enum EarlierReply {
    #[n(2)]
    Pong {
        #[n(0)]
        pid: u32,
    },
}

pub fn contact(cluster: &Cluster) -> Contact {
    Contact::read(&Site::Cluster(cluster.path("../slurm.conf"))).unwrap()
}

#[test]
fn an_unknown_field_is_skipped_and_an_unknown_request_is_refused() {
    fn ask<T: for<'b> Decode<'b, ()>>(cluster: &Cluster, opening: &Later) -> T {
        let mut stream = local::connect(&contact(cluster)).unwrap();
        frame::write(&mut stream, opening).unwrap();
        frame::read(&mut stream, frame::NO_LIMIT).unwrap()
    }
    let cluster = Cluster::start();
    let EarlierReply::Pong { pid } = ask(
        &cluster,
        &Later::Request(
            LaterRequest::Ping {
                flavour: "new".into(),
            },
            vec!["x".into()],
        ),
    );
    assert_eq!(pid, cluster.daemon_pid(0));
    for novelty in [
        Later::Request(LaterRequest::Novelty, vec![]),
        Later::Novelty("x".into()),
    ] {
        let reply = ask(&cluster, &novelty);
        assert!(
            matches!(&reply, Reply::Refused(refusal) if refusal.fault == Fault::NOT_SUPPORTED),
            "{reply:?}"
        );
    }
}

/// Fails if the connection ends first.
async fn hear<T: for<'b> Decode<'b, ()>>(stream: &mut Stream, is_awaited: impl Fn(T) -> bool) {
    while !is_awaited(async_frame::receive(stream, frame::NO_LIMIT).await.unwrap()) {}
}

#[tokio::test]
async fn a_controller_and_an_agent_stay_connected_past_a_message_that_they_do_not_know() {
    let mut cluster = Cluster::start();
    let (contact, novelty) = (contact(&cluster), Later::Novelty("x".into()));
    cluster.kill_daemon(1);
    let uplink = Uplink::new(contact.clone(), "n1", &cluster.path("../spool/n1"));
    let opening = Opening::Agent {
        node: "n1".into(),
        report: Box::new(NodeReport::default()),
    };
    let (mut stream, _) = uplink.open(&opening).await.unwrap();
    let alive = FromAgent::Alive {
        load_hundredths: 0,
        free_memory: Megabytes(0),
        can_launch: true,
        enforced: None,
    };
    async_frame::send(&mut stream, &novelty)
        .await
        .and(async_frame::send(&mut stream, &alive).await)
        .unwrap();
    hear(&mut stream, |message| matches!(message, ToAgent::Alive)).await;

    cluster.kill_daemon(0);
    let port = tokio::net::TcpListener::bind(("127.0.0.1", contact.controller_port))
        .await
        .unwrap();
    let acceptor = Authority::open(&contact.state_dir)
        .unwrap()
        .acceptor()
        .unwrap();
    let mut stream: Stream = Box::new(
        acceptor
            .accept(port.accept().await.unwrap().0)
            .await
            .unwrap(),
    );
    hear(&mut stream, |opening| {
        matches!(opening, Opening::Agent { .. })
    })
    .await;
    let step = StepKey {
        attempt: Attempt {
            job: JobId(1),
            number: 0,
        },
        step: StepId::Batch,
    };
    async_frame::send(&mut stream, &Reply::Done).await.unwrap();
    async_frame::send(&mut stream, &ToAgent::Welcome { epoch: u64::MAX })
        .await
        .unwrap();
    async_frame::send(&mut stream, &novelty).await.unwrap();
    async_frame::send(&mut stream, &ToAgent::Measure { ticket: 7, step })
        .await
        .unwrap();
    hear(&mut stream, |message| {
        matches!(message, FromAgent::Measured { ticket: 7, .. })
    })
    .await;
    cluster.abandon();
}
