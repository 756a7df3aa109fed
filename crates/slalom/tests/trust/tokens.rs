//! How long a token lasts, and how all are ended.

use slalom_client::Client;
use slalom_model::Fault;
use slalom_protocol::Bearer;
use slalom_protocol::calls;

use crate::harness::{Cluster, as_nobody};
use crate::peer;

const WEEK_SECONDS: u32 = 7 * 86_400;

#[test]
fn a_users_token_lasts_a_week_at_most_unless_the_site_allows_more() {
    let cluster = Cluster::start();
    let Some(nobody) = as_nobody(&cluster) else {
        return;
    };
    cluster.output(&format!("{nobody} scontrol token lifespan={WEEK_SECONDS}"));
    let longer = format!("{nobody} scontrol token lifespan={}", WEEK_SECONDS + 1);
    for line in [
        &longer,
        &format!("{nobody} scontrol token lifespan=infinite"),
    ] {
        let ran = cluster.run(line);
        assert!(
            ran.stdout.is_empty() && ran.stderr.contains("over 604800 seconds"),
            "{ran:?}"
        );
    }
    cluster.output("scontrol token username=nobody lifespan=infinite");
    cluster.output(
        "echo AuthAltParameters=max_token_lifespan=9999999 >> $SLURM_CONF; scontrol reconfigure",
    );
    cluster.output(&longer);
}

#[test]
fn a_token_is_never_exchanged_for_another() {
    let cluster = Cluster::start();
    let token = cluster.output("scontrol token lifespan=60 | cut -d= -f2");
    let client =
        Client::new(peer::contact(&cluster, "../slurm.conf")).bearing(Bearer { token, user: None });
    client.call(calls::ping()).unwrap();
    let refusal = client.call(calls::token(None, Some(120))).unwrap_err();
    assert_eq!(refusal.fault, Fault::ACCESS_DENIED);
}

#[test]
fn replacing_the_key_ends_every_token_and_stream_for_good() {
    let mut cluster = Cluster::start();
    cluster.start_daemon("slurmrestd unix:rest.sock");
    let new_token = |cluster: &Cluster| cluster.output("scontrol token | cut -d= -f2");
    let curl = |token: &str| format!("curl -s --unix-socket rest.sock --oauth2-bearer {token}");
    let status = |token: &str| {
        format!(
            "{} -o /dev/null -w %{{http_code}} http://rest/slurm/v0.0.45/jobs",
            curl(token)
        )
    };
    let old = new_token(&cluster);
    cluster.await_output(&status(&old), "200");
    cluster.output(&format!(
        "{} -N http://rest/slalom/v1/events > events 2>&1 &",
        curl(&old)
    ));
    cluster.await_success("grep -x 'event: ready' events");

    cluster.output("slalom revoke-tokens");
    assert_eq!(cluster.output(&status(&old)), "401");
    cluster.await_success("grep -x 'event: end' events");
    let new = new_token(&cluster);
    cluster.kill_daemon(0);
    cluster.start_daemon("slurmctld -D");
    cluster.await_output(&status(&new), "200");
    assert_eq!(cluster.output(&status(&old)), "401");

    cluster.output("umask 077; echo own > ../state/jwt_hs256.key");
    let ran = cluster.run("slalom revoke-tokens");
    assert!(
        ran.status == 1 && ran.stderr.contains("jwt_hs256.key"),
        "{ran:?}"
    );
}
