//! `slalom enable` and `slalom disable`, with stand-ins for systemctl and loginctl.

use crate::harness::Cluster;

const LOGINCTL: &str = "#!/bin/sh
case $1 in
  show-user) if [ $2 = --property=RemoveIPC ]; then echo yes; else cat ~/linger; fi ;;
  enable-linger) [ -e ~/strict ] && echo 'Access denied' >&2 && exit 1; echo yes > ~/linger ;;
esac
";
const LASTING: &str = "--wrap 'until [ -e go ]; do sleep 0.05; done; exit 3'";
const SERVING: &str = "slalom status | grep -o 'pid [0-9]*' | cut -c5-";
const UNIT: &str = "cat ~/systemd/*.pid";

fn with_systemd() -> Option<Cluster> {
    let cluster = Cluster::personal()?;
    cluster.write(
        "../bin/systemctl",
        include_str!("../../../../tests/kit/systemctl.sh"),
    );
    cluster.write("../bin/loginctl", LOGINCTL);
    Some(cluster)
}

#[test]
fn systemd_takes_a_running_cluster_over_and_gives_it_back_with_its_job() {
    let Some(cluster) = with_systemd() else {
        return;
    };
    let job = cluster.submit(LASTING);
    cluster.await_state(&job, "RUNNING");
    assert!(
        cluster
            .output("slalom enable")
            .contains("after logout and reboot")
    );
    assert_eq!(cluster.output(SERVING), cluster.output(UNIT));
    assert_eq!(cluster.read("~/linger"), "yes");
    // By the machine's id if it has one, since its name may change.
    cluster.output(
        r#"grep -qr "^ConditionHost=|$(cat /etc/machine-id 2> /dev/null)" ~/.config/systemd/user"#,
    );
    // Jobs inherit these, from a node's unit too.
    let node_unit = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../packaging/systemd/slurmd.service"
    );
    for unit in ["~/.config/systemd/user/*.service", node_unit] {
        let limits = cluster.output(&format!(
            "grep -E '^Limit(STACK|NOFILE)' {unit} | sort | xargs"
        ));
        assert_eq!(limits, "LimitNOFILE=131072:524288 LimitSTACK=infinity");
    }

    cluster.output("slalom stop");
    let stopped = cluster.run("slalom status");
    assert!(
        stopped.status == 3 && stopped.stdout.contains("systemd starts it at boot"),
        "{stopped:?}"
    );
    assert_eq!(cluster.output("squeue -h -o %T"), "RUNNING");
    assert_eq!(
        cluster.output(SERVING),
        cluster.output(UNIT),
        "the next command starts it through systemd"
    );

    cluster.output("slalom disable");
    assert!(!cluster.output("slalom status").contains("systemd"));
    assert_eq!(
        cluster.output("find ~ -name '*.service' -o -name '*.pid'"),
        ""
    );
    cluster.output("touch go");
    cluster.await_output(
        &format!("sacct -XnP -j {job} -o State,ExitCode"),
        "FAILED|3:0",
    );
}

#[test]
fn a_state_folder_with_blanks_and_percent_signs_is_named_as_it_is() {
    let Some(cluster) = with_systemd() else {
        return;
    };
    let line = format!(
        "export XDG_STATE_HOME=~/'a %h b'; slalom enable >&2 && {SERVING} && {UNIT}; slalom stop >&2"
    );
    let pids = cluster.output(&line);
    assert!(
        pids.split_once('\n')
            .is_some_and(|(serving, unit)| serving == unit),
        "{pids}"
    );
    let refused = cluster.run("XDG_STATE_HOME=~/$'a\\nExecStartPre=b' slalom enable");
    assert!(
        refused.status == 1 && refused.stderr.contains("special character"),
        "{refused:?}"
    );
}

#[test]
fn a_cluster_starts_by_itself_when_systemd_does_not_answer() {
    let Some(cluster) = with_systemd() else {
        return;
    };
    cluster.output("slalom enable && slalom stop");
    cluster.write("../bin/systemctl", "#!/bin/sh\nexit 1\n");
    assert_eq!(cluster.output("srun echo hello"), "hello");
    assert!(
        cluster
            .output("slalom doctor")
            .contains("enabled, but runs outside")
    );
}

#[test]
fn nothing_is_enabled_without_lingering_or_without_systemd() {
    let Some(cluster) = with_systemd() else {
        return;
    };
    let denied = cluster.run("touch ~/strict; slalom enable");
    assert!(
        denied.status == 1 && denied.stderr.contains("sudo loginctl enable-linger"),
        "{denied:?}"
    );
    cluster.write("../bin/systemctl", "#!/bin/sh\necho offline; exit 1\n");
    let absent = cluster.run("slalom enable");
    assert!(
        absent.status == 1 && absent.stderr.contains("@reboot"),
        "{absent:?}"
    );
    assert_eq!(cluster.output("find ~ -name '*.service'"), "");
}

#[test]
fn doctor_says_that_a_logout_takes_shared_memory_away_until_the_cluster_is_enabled() {
    let Some(cluster) = with_systemd() else {
        return;
    };
    let finding = "slalom doctor | grep -A1 ' logouts '";
    let before = cluster.output(finding);
    assert!(
        before.starts_with("warning") && before.ends_with("`slalom enable`"),
        "{before}"
    );
    cluster.output("slalom enable");
    assert!(cluster.output(finding).starts_with("ok"));
}
