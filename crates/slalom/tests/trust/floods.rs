//! One user's flood or stalled connections hold up nobody else.
//!
//! Each flood has more connections than the daemon has descriptors. It is still in place once the
//! other job is done, so that job did not just wait for a time-out.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;

use slalom_model::*;
use slalom_protocol::{Opening, Reply, Request, RunStep, StepPart, Submit, frame};

use super::peer::{self, Host};
use crate::harness::{Cluster, as_nobody};

const FEW_DESCRIPTORS: &str = "prlimit --nofile=256";
const FLOOD: usize = 300;
/// Half of the connections, which are three quarters of the descriptors.
const SHARE: usize = 96;

fn cramped_cluster() -> Cluster {
    let mut cluster = Cluster::start();
    cluster.kill_daemon(0);
    cluster.start_daemon(&format!("{FEW_DESCRIPTORS} slurmctld -D"));
    cluster.await_output("sinfo -h -o %T", "idle");
    cluster
}

fn is_silent(stream: &mut impl Read) -> bool {
    stream
        .read(&mut [0])
        .is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

/// Connections that send `bytes` and no more. It gives those that were let in, once the last has
/// been refused.
fn stall(cluster: &Cluster, conf: &str, bytes: &[u8]) -> Vec<UnixStream> {
    let contact = peer::contact(cluster, conf);
    let mut flood = Vec::from_iter((0..FLOOD).map(|_| peer::connect(&contact)));
    flood
        .iter_mut()
        .for_each(|stream| _ = stream.write_all(bytes));
    let refusal = peer::hear(&mut flood.pop().unwrap()).unwrap().unwrap_err();
    assert!(
        refusal.hint.as_ref().unwrap().contains("one user's limit"),
        "{refusal:?}"
    );
    flood.retain_mut(|stream| stream.set_nonblocking(true).is_ok() && is_silent(stream));
    assert!(!flood.is_empty());
    flood
}

#[test]
fn stalled_connections_to_the_controllers_socket_hold_up_no_other_user() {
    let cluster = cramped_cluster();
    let Some(nobody) = as_nobody(&cluster) else {
        return;
    };
    // They use up this user's turns for large requests, too.
    let mut flood = stall(
        &cluster,
        "../slurm.conf",
        &frame::REQUEST_LIMIT_BYTES.to_be_bytes(),
    );
    assert!(flood.len() <= SHARE);
    cluster.output("{ echo '#!/bin/sh'; echo exit; head -c 1M /dev/zero | tr '\\0' x; } > large");
    cluster.output(&format!(
        "{nobody} sbatch --wait large && {nobody} srun true"
    ));
    assert!(flood.iter_mut().all(is_silent));
}

#[test]
fn stalled_connections_to_a_relay_hold_up_no_other_user() {
    let mut cluster = Cluster::start();
    let Some(nobody) = as_nobody(&cluster) else {
        return;
    };
    peer::start_login_host(&mut cluster, FEW_DESCRIPTORS);
    let mut flood = stall(&cluster, "login/slurm.conf", &[0]);
    cluster.output(&format!(
        "SLURM_CONF=login/slurm.conf {nobody} sbatch --wait --wrap true"
    ));
    assert!(flood.iter_mut().all(is_silent));
}

#[test]
fn connections_that_never_shake_hands_keep_no_member_out() {
    let mut cluster = cramped_cluster();
    let port = peer::contact(&cluster, "../slurm.conf").controller_port;
    let mut flood =
        Vec::from_iter((0..FLOOD).map(|_| TcpStream::connect(("127.0.0.1", port)).unwrap()));
    cluster.kill_daemon(1);
    cluster.start_daemon("slurmd -D -N n1");
    cluster.output("sbatch --wait -w n1 --wrap true");
    Host::node(&cluster, "n2")
        .call(1000, Request::Ping)
        .unwrap();
    flood
        .iter()
        .for_each(|stream| stream.set_nonblocking(true).unwrap());
    assert!(!is_silent(&mut flood[0]) && is_silent(&mut flood[FLOOD - 1]));
}

#[test]
fn commands_that_wait_leave_room_for_their_own_user_to_cancel() {
    let cluster = cramped_cluster();
    let (host, user) = (Host::node(&cluster, "n1"), 1000);
    let Ok(Reply::Submitted { job, .. }) = host.call(user, Request::Submit(Box::default())) else {
        panic!("no job")
    };
    let wait = || {
        let mut stream = host.relay(user, Request::Wait(job.id.into())).unwrap();
        peer::hear(&mut stream).unwrap().ok().map(|_| stream)
    };
    // That is more than a user has turns, so a request that waits has given its own up.
    let waiting = Vec::from_iter(std::iter::from_fn(wait).take(FLOOD));
    assert!(
        (SHARE / 2..=SHARE * 3 / 4).contains(&waiting.len()),
        "{}",
        waiting.len()
    );
    cluster.output("sbatch --wait --wrap true");
    host.call(
        user,
        Request::Act {
            filter: JobFilter::of(job.id).into(),
            action: JobAction::Cancel,
        },
    )
    .unwrap();
    for mut stream in waiting {
        while !matches!(peer::hear(&mut stream).unwrap(), Ok(Reply::Progress(progress)) if progress.is_over())
        {
        }
    }
}

#[test]
fn a_squatter_on_the_controllers_socket_name_keeps_nobody_from_the_relay() {
    let mut cluster = Cluster::start();
    if as_nobody(&cluster).is_none() {
        return;
    }
    peer::start_login_host(&mut cluster, "");
    // There is no controller on a login host, so anybody can take its name there, and then accept
    // nothing.
    let relay = format!(
        "$(ls -l /proc/{}/fd | grep -oP 'socket:\\[\\K[0-9]+')",
        cluster.daemon_pid(3)
    );
    let name = cluster.output(&format!(
        "grep -wF \"{relay}\" /proc/net/unix | grep -om1 'slalom/.*/'"
    ));
    let squat = format!(
        "import socket, time; s = socket.socket(socket.AF_UNIX); s.bind(b'\\0{name}Controller'); s.listen(0); \
         open('squatting', 'w'); time.sleep(600)"
    );
    cluster.start_daemon(&format!(
        "setpriv --reuid=65534 --regid=65534 --clear-groups python3 -c \"{squat}\""
    ));
    cluster.await_success("test -e squatting");
    // The first fills its backlog.
    cluster.output("export SLURM_CONF=login/slurm.conf; sinfo && sinfo && sinfo");
}

#[test]
fn what_is_too_large_is_refused_with_its_limit() {
    let cluster = Cluster::start();
    let contact = peer::contact(&cluster, "../slurm.conf");
    let megabytes = |count: usize| Bytes(vec![b'x'; count << 20]);
    let submit = |change: &dyn Fn(&mut Submit)| {
        let mut submit = Box::<Submit>::default();
        submit.submission.request.kind = JobKind::Batch(Batch::default());
        change(&mut submit);
        Request::Submit(submit)
    };
    let parts = vec![StepPart {
        job: JobId(1),
        spec: StepSpec::default(),
        instructions: megabytes(17),
    }];
    let filter = JobFilter {
        names: vec![megabytes(5).to_string()],
        ..JobFilter::default()
    };
    for (request, limit) in [
        (
            submit(&|submit| submit.script = megabytes(5)),
            "max_script_size is 4194304",
        ),
        (
            submit(&|submit| submit.context.environment = vec![megabytes(9)]),
            "environment is over 8 MB",
        ),
        (
            submit(&|submit| submit.submission.request.submit_line = megabytes(5)),
            "arguments are over 4 MB",
        ),
        (
            Request::RunStep(
                RunStep {
                    retry_key: RetryKey::default(),
                    parts,
                }
                .into(),
            ),
            "are over 16 MB",
        ),
        (
            Request::Jobs {
                filter: filter.into(),
                with_steps: false,
            },
            "at most 4 MB",
        ),
    ] {
        let refusal = peer::ask(&mut peer::connect(&contact), &Opening::Request(request))
            .unwrap()
            .unwrap_err();
        assert!(
            refusal.fault == Fault::TOO_LONG && refusal.hint.as_ref().unwrap().contains(limit),
            "{refusal:?}"
        );
    }
    let mut stream = peer::connect(&contact);
    stream
        .write_all(&(frame::REQUEST_LIMIT_BYTES + 1).to_be_bytes())
        .unwrap();
    assert!(
        peer::hear(&mut stream)
            .unwrap()
            .unwrap_err()
            .hint
            .unwrap()
            .contains("over the limit of 67108864")
    );
    assert_eq!(cluster.output("sacct -nX"), "");
}
