//! slurmrestd's routes that stand for an administrator's scontrol and `sacctmgr modify job`.

use serde_json::{Value, json};

use crate::rest::{User, serving};

const DB: &str = "/slurmdb/v0.0.45";

#[test]
fn a_partition_is_made_changed_sent_back_and_removed() {
    let cluster = serving("");
    let admin = User::with_token(&cluster, "");
    let post =
        |partition: Value| admin.ask("POST", "partitions", json!({"partitions": [partition]}));
    post(json!({
        "name": "new", "nodes": {"configured": "n[1-2]"}, "flags": ["HIDDEN", "LLN"],
        "maximums": {"time": {"set": true, "number": 30}, "partition_memory_per_cpu": 500},
        "partition": {"oversubscribe": "FORCE:2"},
    }));
    post(json!({"name": "new", "flags": ["HIDDEN_CLEAR"], "partition": {"state": ["DOWN"]}}));
    let shown = cluster.output("scontrol -o show partition new");
    for word in "Nodes=n[1-2] Hidden=NO LLN=YES MaxTime=00:30:00 MaxMemPerCPU=500 OverSubscribe=FORCE:2 State=DOWN".split(' ') {
        assert!(shown.split(' ').any(|found| found == word), "{word}: {shown}");
    }

    let all_shown = cluster.output("scontrol -a show partition");
    let listing = admin.get("partitions");
    assert_eq!(
        admin.ask("POST", "partitions", listing)["warnings"],
        json!([])
    );
    assert_eq!(cluster.output("scontrol -a show partition"), all_shown);

    let bound = r#"{"partitions": [{"name": "new", "cpus": {"task_binding": ["CPU_BIND_NONE"]}}]}"#;
    admin.is_refused("POST", "partitions", bound, 422, "slurm.conf");
    let second_is_wrong = r#"{"partitions": [{"name": "a"}, {"name": "b", "flags": ["ODD"]}]}"#;
    admin.is_refused("POST", "partitions", second_is_wrong, 422, "ODD");
    admin.is_refused("GET", "partition/a", "", 404, "no partition");
    admin.ask("DELETE", "partition/new", Value::Null);
    admin.is_refused("DELETE", "partition/new", "", 404, "Invalid partition");
}

#[test]
fn several_nodes_and_reservations_are_changed_in_one_request() {
    let cluster = serving("");
    let admin = User::with_token(&cluster, "");
    admin.ask(
        "POST",
        "nodes",
        json!({"name": ["n1", "n2"], "comment": "both"}),
    );
    assert_eq!(admin.get("node/n2")["nodes"][0]["comment"], "both");
    admin.is_refused("POST", "nodes", r#"{"comment": "all"}"#, 422, "name");

    let reservation = |name: &str, start: &str| {
        json!({
            "name": name, "start_time": start, "duration": 5, "users": ["root"],
            "tres": [{"type": "node", "count": 2}], "max_start_delay": 120,
            "flags": ["MAGNETIC"], "purge_completed": {"time": 60},
        })
    };
    let both = [reservation("a", "now+1day"), reservation("b", "now+2days")];
    admin.ask("POST", "reservations", json!({"reservations": both}));
    let second = &admin.get("reservation/b")["reservations"][0];
    assert_eq!(
        [&second["node_count"], &second["max_start_delay"]],
        [2, 120]
    );
    assert_eq!(second["purge_completed"]["time"]["number"], 60);
    assert_eq!(second["flags"][0], "MAGNETIC");
}

#[test]
fn a_running_job_shows_what_it_holds_and_is_requeued() {
    let cluster = serving("");
    let admin = User::with_token(&cluster, "");
    let job = cluster.submit("-w n1 --mem=50 --wrap 'sleep 1000'");
    cluster.await_success(&format!("squeue -h -t running -j {job} | grep -q ."));
    let node = &admin.get(&format!("resources/{job}"))["nodes"][0];
    assert_eq!(
        [&node["node"], &node["mem_alloc"]],
        [&json!("n1"), &json!(50)]
    );
    assert!(node["core_bitmap"].as_str().unwrap().ends_with('1'));

    admin.get(&format!("job/{job}/requeue?SpecialExit=true"));
    cluster.await_success(&format!("squeue -h -j {job} -o %T | grep -qx SPECIAL_EXIT"));
    let record = &admin.get(&format!("job/{job}"))["jobs"][0];
    assert_eq!(record["job_state"], json!(["PENDING", "SPECIAL_EXIT"]));
    admin.is_refused(
        "GET",
        &format!("resources/{job}"),
        "",
        409,
        "holds no nodes",
    );
    admin.is_refused("POST", "jobs/requeue", r#"{"jobs": ["99"]}"#, 404, "99");
    admin.is_refused("POST", "jobs/requeue", r#"{"jobs": []}"#, 422, "jobs");
}

#[test]
fn a_past_job_is_amended() {
    let cluster = serving("");
    let admin = User::with_token(&cluster, "");
    let jobs = [(); 2].map(|()| cluster.submit("--wait --wrap true"));
    let change = json!({"comment": {"job": "a|b"}, "derived_exit_code": {"return_code": 3}});
    admin.ask("POST", &format!("{DB}/job/{}", jobs[0]), change);
    let change = json!({"job_id_list": jobs, "job_rec": {"extra": "x"}});
    admin.ask("POST", &format!("{DB}/jobs"), change);
    assert_eq!(
        cluster.output("sacct -nXP -o Comment,DerivedExitCode,Extra"),
        "a|b|3:0|x\n|0:0|x"
    );
    admin.is_refused(
        "POST",
        &format!("{DB}/job/99"),
        r#"{"extra": "x"}"#,
        404,
        "no job 99",
    );
    let cpus = r#"{"tres": {"allocated": [{"type": "cpu", "count": 1}]}}"#;
    admin.is_refused("POST", &format!("{DB}/job/1"), cpus, 422, "billing");
}

#[test]
fn only_an_administrator_changes_partitions_or_reconfigures() {
    let cluster = serving("");
    let nobody = User::with_token(&cluster, "username=nobody");
    let new = r#"{"partitions": [{"name": "mine"}]}"#;
    nobody.is_refused("POST", "partitions", new, 403, "");
    nobody.is_refused("DELETE", "partition/main", "", 403, "");
    nobody.is_refused("GET", "reconfigure", "", 403, "");
    let job = cluster.submit("--wait --wrap true");
    nobody.is_refused("GET", &format!("job/{job}/requeue"), "", 403, "");
    nobody.is_refused(
        "POST",
        &format!("{DB}/job/{job}"),
        r#"{"extra": "x"}"#,
        403,
        "",
    );
    User::with_token(&cluster, "").get("reconfigure");
}

#[test]
fn host_lists_are_folded_and_a_route_that_is_left_out_says_why() {
    let cluster = serving("");
    let user = User::with_token(&cluster, "");
    let names = user.ask(
        "POST",
        "/util/v0.0.45/hostnames",
        json!({"hostlist": "a[1-2],b"}),
    );
    assert_eq!(names["hostnames"], json!(["a1", "a2", "b"]));
    let names = json!({"hostnames": names["hostnames"]});
    assert_eq!(
        user.ask("POST", "/util/v0.0.45/hostlist", names)["hostlist"],
        "a[1-2],b"
    );
    assert_eq!(
        user.get(&format!("{DB}/config"))["qos"][0]["name"],
        "normal"
    );

    user.is_refused("POST", "job/allocate", "{}", 404, "salloc");
    user.is_refused("DELETE", "node/n1", "", 405, "slurm.conf");
    user.is_refused(
        "POST",
        &format!("{DB}/tres"),
        "{}",
        405,
        "AccountingStorageTRES",
    );
}
