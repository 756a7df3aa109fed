//! History goes from the controller to a command in pages.

use std::os::unix::net::UnixStream;

use slalom_model::{HistoryFilter, JobFilter, JobId};
use slalom_protocol::{Opening, Reply, Request, frame};
use slalom_transport::local;

use crate::harness::Cluster;
use crate::versions::contact;

fn ask(cluster: &Cluster, filter: HistoryFilter) -> UnixStream {
    let mut stream = local::connect(&contact(cluster)).unwrap();
    let request = Request::History(Box::new(filter));
    frame::write(&mut stream, &Opening::Request(request)).unwrap();
    stream
}

fn next_reply(stream: &mut UnixStream) -> Reply {
    frame::read(stream, frame::NO_LIMIT).unwrap()
}

#[test]
fn live_and_finished_jobs_come_once_and_in_order_across_pages() {
    let cluster = Cluster::start();
    // Each task that is given a name, and each that is cancelled alone, gets a record of its own.
    cluster.output(
        "set -e; sbatch --hold -a 1-600 --wrap true
        for task in $(seq 1 3 600); do echo update JobId=1_$task Name=n$task; done | scontrol
        scancel $(seq -f 1_%g 2 3 600) $(seq -f 1_%g 3 3 600)",
    );
    let ids = cluster.output("sacct -nXP -j 1 -o JobIDRaw | sort -n | uniq");
    let ids: Vec<u32> = ids.lines().map(|id| id.parse().unwrap()).collect();
    assert!(ids.len() > 256, "{}", ids.len());
    assert_eq!(ids, Vec::from_iter(1..=ids.len() as u32));

    let paged = HistoryFilter {
        in_pages: true,
        ..HistoryFilter::default()
    };
    let mut stream = ask(&cluster, paged);
    let mut paged_ids = Vec::new();
    while let Reply::HistoryPage(page) = next_reply(&mut stream) {
        assert!(page.jobs.len() < ids.len());
        paged_ids.extend(page.jobs.iter().map(|job| job.id.0));
    }
    assert_eq!(paged_ids, ids);

    // As a command of release 0.1.0 asks.
    let Reply::Jobs(whole) = next_reply(&mut ask(&cluster, HistoryFilter::default())) else {
        panic!("it was sent pages that it cannot read");
    };
    assert_eq!(Vec::from_iter(whole.jobs.iter().map(|job| job.id.0)), ids);
}

#[test]
fn a_page_has_an_arrays_request_once() {
    let cluster = Cluster::start();
    cluster.output("printf '#!/bin/sh' > job.sh; sbatch --wait -a 1-20 job.sh $(seq 10000 12000)");
    let filter = HistoryFilter {
        jobs: JobFilter::of(JobId(1)),
        with_steps: true,
        in_pages: true,
        ..HistoryFilter::default()
    };
    let Reply::HistoryPage(page) = next_reply(&mut ask(&cluster, filter)) else {
        panic!("there is no page");
    };
    assert_eq!((page.jobs.len(), page.steps.len()), (20, 20));
    assert!(
        page.jobs
            .iter()
            .all(|task| task.request.is(&page.jobs[0].request))
    );
    let request_bytes = frame::to_bytes(&page.jobs[0].request).len();
    assert!(request_bytes > 20_000);
    assert!(frame::to_bytes(&page).len() < 2 * request_bytes);
}

#[test]
fn a_command_that_stops_reading_holds_no_transaction_open() {
    let cluster = Cluster::start();
    // Far more than a socket holds.
    cluster.output(
        "set -e; for job in $(seq 12); do sbatch --hold --comment=$(printf %0100000d 0) --wrap true; done
        scancel $(seq 12)",
    );
    let paged = HistoryFilter {
        in_pages: true,
        ..HistoryFilter::default()
    };
    let mut stalled = ask(&cluster, paged);
    let mut length = [0; 4];
    std::io::Read::read_exact(&mut stalled, &mut length).unwrap();
    // This waits until no reader has a transaction open.
    cluster.output("slalom purge-environments");
    assert_eq!(cluster.output("sacct -nXP -j 12 -o JobID"), "12");
}
