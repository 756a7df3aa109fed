//! slurmrestd's routes for accounts, users, associations and QOS. The shapes of the listings are
//! those of `sacctmgr --json`, which a case recorded from Slurm checks.

use serde_json::{Value, json};

use crate::harness::Cluster;
use crate::rest::{User, each, serving};

fn db(path: &str) -> String {
    format!("/slurmdb/v0.0.45/{path}")
}

fn associations(cluster: &Cluster, fields: &str) -> String {
    cluster.output(&format!(
        "sacctmgr -nP show assoc format=Account,User,{fields} | grep -v '^root|' | xargs"
    ))
}

/// The account `phys`, with `lab` below it, `nobody` in both, and the QOS `high`.
fn with_accounts(settings: &str) -> Cluster {
    let cluster = serving(settings);
    cluster.output(
        "sacctmgr -i add qos high Priority=9 Flags=NoDecay MaxTRESPU=cpu=4 UsageFactor=1.5 Preempt=normal
        sacctmgr -i add account phys MaxJobs=5 GrpTRES=cpu=8,mem=1G QOS=high,normal DefaultQOS=high
        sacctmgr -i add account lab Parent=phys
        sacctmgr -i add user nobody Account=phys,lab DefaultAccount=phys",
    );
    cluster
}

#[test]
fn listings_are_those_of_the_commands_and_their_filters_combine() {
    let cluster = with_accounts("Licenses=solver:2");
    let admin = User::with_token(&cluster, "");
    for (path, key, command) in [
        (
            db("accounts?WithAssociations"),
            "accounts",
            "sacctmgr --json show account WithAssoc",
        ),
        (db("users"), "users", "sacctmgr --json show user"),
        (
            db("associations"),
            "associations",
            "sacctmgr --json show assoc",
        ),
        (db("qos"), "qos", "sacctmgr --json show qos"),
        (db("tres"), "TRES", "sacctmgr --json show tres"),
        (db("clusters"), "clusters", "sacctmgr --json show cluster"),
        ("shares".into(), "shares", "sshare --json --all"),
        (
            "licenses".into(),
            "licenses",
            "scontrol --json show licenses",
        ),
    ] {
        let printed: Value = serde_json::from_str(&cluster.output(command)).unwrap();
        assert_ne!(printed[key], json!([]), "{command}");
        assert_eq!(admin.get(&path)[key], printed[key], "{path}");
    }

    for (query, lineages) in [
        ("account=phys&user=", json!(["/phys/"])),
        (
            "user=nobody&account=lab&account=root",
            json!(["/phys/lab/0-nobody/"]),
        ),
        (
            "user=nobody&Filter+to+only+defaults=true",
            json!(["/phys/0-nobody/"]),
        ),
        (
            "account=phys&user=&Include+sub+acct+information",
            json!(["/phys/", "/phys/lab/"]),
        ),
        ("parent_account=phys&qos=high", json!(["/phys/lab/"])),
        ("cluster=other", json!([])),
    ] {
        let reply = admin.get(&db(&format!("associations?{query}")));
        assert_eq!(each(&reply["associations"], "lineage"), lineages, "{query}");
    }
    admin.is_refused(
        "GET",
        &db("association?user=nobody"),
        "",
        422,
        "2 associations",
    );
    assert_eq!(admin.get(&db("account/absent"))["accounts"], json!([]));
    // Slurm-web asks so for the jobs that have ended.
    admin.get(&db("jobs?start_time=uts1&state=FAILED&state=OUT_OF_MEMORY"));
}

#[test]
fn accounts_users_and_qos_are_added_changed_and_removed() {
    let cluster = serving("");
    let admin = User::with_token(&cluster, "");
    let post = |path: &str, body: Value| admin.ask("POST", &db(path), body);
    let delete = |path: &str| admin.ask("DELETE", &db(path), Value::Null);

    post(
        "qos",
        json!({"qos": [
            {"name": "High", "priority": 3, "usage_factor": 0.5, "preempt": {"list": ["low"]}},
            {"name": "low", "flags": ["NO_DECAY"], "limits": {"max": {"wall_clock": {"per": {"job": 90}}}}},
        ]}),
    );
    post(
        "qos",
        json!({"qos": [{"name": "low", "flags": ["ADD", "DENY_LIMIT"]}]}),
    );
    assert_eq!(
        cluster.output(
            "sacctmgr -nP show qos high,low format=Name,Prio,UsageFactor,Preempt,Flags,MaxWall"
        ),
        "high|3|0.500000|low||\nlow|0|1.000000||DenyOnLimit,NoDecay|01:30:00"
    );

    post(
        "accounts",
        json!({"accounts": [{"name": "phys", "description": "Physics"}]}),
    );
    let cpus = |count: i64| json!([{"type": "cpu", "count": count}]);
    let addition = json!({"association_condition": {
        "accounts": ["lab", "phys"],
        "association": {"parent": "phys", "maxjobs": 3, "grptres": cpus(4)},
    }});
    assert_eq!(
        post("accounts_association", addition)["added_accounts"],
        " Adding Account(s)\n  lab\n"
    );
    post(
        "users_association",
        json!({
            "association_condition": {"users": ["ann", "bob"], "accounts": ["lab"], "wckeys": ["first"]},
            "user": {"adminlevel": ["Operator"]},
        }),
    );
    post(
        "users",
        json!({"users": [
            {"old_name": "bob", "name": "rob", "administrator_level": ["None"]},
            {"name": "cy", "default": {"account": "phys"}},
        ]}),
    );
    post(
        "associations",
        json!({"associations": [
            {"account": "lab", "max": {"tres": {"total": [{"type": "mem", "count": 100}]}}},
            {"account": "lab", "user": "ann", "shares_raw": 7, "qos": ["+high"], "max": {"jobs": {"active": 1}}},
            {"account": "phys", "user": "ann", "is_default": true},
        ]}),
    );
    assert_eq!(
        associations(&cluster, "Share,MaxJobs,GrpTRES,QOS"),
        "phys||1|||normal phys|ann|1|||normal phys|cy|1|||normal \
         lab||1|3|mem=100M|normal lab|ann|7|1||high,normal lab|rob|1|3||normal"
    );
    assert_eq!(
        cluster.output(
            "sacctmgr -nP show user ann,rob format=User,DefaultAccount,DefaultWCKey,AdminLevel"
        ),
        "ann|phys|first|Operator\nrob|lab|first|None"
    );

    delete("wckey/1");
    assert_eq!(
        each(&admin.get(&db("wckeys"))["wckeys"], "user"),
        json!(["rob"])
    );
    assert_eq!(delete("qos/high")["removed_qos"], json!(["high"]));
    assert_eq!(delete("user/rob")["removed_users"], json!(["rob"]));
    assert_eq!(
        delete("user/rob")["warnings"][0]["description"],
        "nothing was changed"
    );
    admin.is_refused("DELETE", &db("account/phys"), "", 422, "lab");
    delete("association?account=phys&user=cy");
    delete("associations?account=lab");
    assert_eq!(
        associations(&cluster, "QOS"),
        "phys||normal phys|ann|normal"
    );
    delete("account/phys");
    assert_eq!(associations(&cluster, "QOS"), "");
}

#[test]
fn a_listing_can_be_sent_back_as_it_is() {
    let cluster = with_accounts("");
    cluster.output("sacctmgr -i add coordinator Account=phys Names=nobody");
    let admin = User::with_token(&cluster, "");
    for (path, query) in [
        ("accounts", "with_assocs&with_coords"),
        ("users", "with_assocs&with_coords&with_wckeys"),
        ("qos", ""),
        ("associations", ""),
    ] {
        let list = || admin.get(&db(&format!("{path}?{query}")));
        let before = list();
        let reply = admin.ask("POST", &db(path), before.clone());
        assert_eq!(reply["warnings"], json!([]), "{path}");
        assert_eq!(list(), before, "{path}");
    }
}

#[test]
fn a_request_with_one_bad_item_changes_nothing() {
    let cluster = with_accounts("");
    let admin = User::with_token(&cluster, "");
    let before = associations(&cluster, "Share");
    let good = json!({"account": "lab", "shares_raw": 9});
    for (bad, cause) in [
        (
            json!({"account": "absent", "user": "ann"}),
            "no account absent",
        ),
        (
            json!({"account": "lab", "cluster": "other"}),
            "this cluster is called",
        ),
        (json!({"account": "lab", "priority": -7}), "out of range"),
        (
            json!({"account": "lab", "partition": "main"}),
            "only a user's",
        ),
        (
            json!({"account": "lab", "max": {"tres": {"total": [{"type": "x", "count": 1}]}}}),
            "not among",
        ),
        (
            json!({"account": "phys", "parent_account": "lab"}),
            "cannot go under",
        ),
        (json!({"user": "ann"}), "must be given"),
    ] {
        let body = json!({"associations": [good, bad]}).to_string();
        admin.is_refused("POST", &db("associations"), &body, 422, cause);
    }
    let new_user = r#"{"users": [{"name": "ann"}]}"#;
    admin.is_refused("POST", &db("users"), new_user, 422, "needs default.account");
    for query in ["", "user=", "partition=", "qos=high"] {
        admin.is_refused(
            "DELETE",
            &db(&format!("associations?{query}")),
            "",
            422,
            "must name",
        );
    }
    admin.is_refused(
        "DELETE",
        &db("associations?account=lab&usr=x"),
        "",
        400,
        "usr",
    );
    assert_eq!(associations(&cluster, "Share"), before);
}

#[test]
fn a_user_changes_only_what_they_coordinate_and_sees_what_private_data_allows() {
    let cluster = with_accounts("PrivateData=accounts,users,usage");
    cluster.output("sacctmgr -i add user daemon Account=phys");
    let user = User::with_token(&cluster, "username=nobody");
    assert_eq!(
        each(&user.get(&db("users"))["users"], "name"),
        json!(["nobody"])
    );
    assert_eq!(user.get(&db("accounts"))["accounts"], json!([]));
    for path in [db("associations"), "shares".into()] {
        assert!(!user.get(&path).to_string().contains("daemon"), "{path}");
    }

    let joins = |account: &str| json!({"associations": [{"account": account, "user": "bin"}]});
    user.is_refused(
        "POST",
        &db("associations"),
        &joins("lab").to_string(),
        403,
        "",
    );
    cluster.output("sacctmgr -i add coordinator Account=lab Names=nobody");
    user.ask("POST", &db("associations"), joins("lab"));
    user.is_refused(
        "POST",
        &db("associations"),
        &joins("phys").to_string(),
        403,
        "",
    );
    let promotion = r#"{"users": [{"name": "nobody", "administrator_level": ["Operator"]}]}"#;
    user.is_refused("POST", &db("users"), promotion, 403, "");
    user.is_refused("DELETE", &db("qos/high"), "", 403, "");
}
