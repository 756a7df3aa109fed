//! What scancel, scontrol and sacct do beyond the conformance cases.

use crate::harness::Cluster;

#[test]
fn scancel_asks_about_each_job_and_spares_the_rest() {
    let cluster = Cluster::start();
    let [kept, dropped, unasked] = [(); 3].map(|()| cluster.submit("-H -J x --wrap true"));
    let asked = cluster.output("printf 'n\\nwhat\\ny\\n' | scancel -i --me");
    assert!(
        asked.contains(&format!(
            "Cancel job_id={dropped} name=x partition=main [y/n]? "
        )),
        "{asked}"
    );
    assert_eq!(
        cluster.output("squeue -h -S i -o %i"),
        format!("{kept}\n{unasked}")
    );
    assert_eq!(cluster.run("scancel --me ''").status, 1);
    assert_eq!(cluster.output("scancel --me -n ''; squeue -h | wc -l"), "2");
}

#[test]
fn scontrol_reads_verbs_from_its_input_and_goes_on_after_a_wrong_one() {
    let cluster = Cluster::start();
    let job = cluster.submit("-J old --begin=2099-01-01 --wrap true");
    cluster.write(
        "verbs",
        "nonsense\r\nupdate name=old Name=new Comment='a b'\nhold JobName=new\nquit\nrelease JobName=new\n",
    );
    let ran = cluster.run("scontrol < verbs");
    assert!(
        ran.status == 1 && ran.stderr.ends_with("invalid keyword: nonsense\n"),
        "{ran:?}"
    );
    assert_eq!(
        cluster.output(&format!("squeue -h -j {job} -o '%j|%k|%Q'")),
        "new|a b|0"
    );
}

#[test]
fn what_slalom_lacks_is_refused_by_name() {
    let cluster = Cluster::without_daemons();
    for (line, name) in [
        ("scontrol create reservation Watts=5", "Watts"),
        ("scontrol create reservation BurstBuffer=5", "BurstBuffer"),
        ("scontrol update job 1 DelayBoot=1", "DelayBoot"),
        ("sacct --file=log", "file"),
    ] {
        let ran = cluster.run(line);
        assert!(
            ran.status == 1 && ran.stderr.contains(": hint: ") && ran.stderr.contains(name),
            "{ran:?}"
        );
    }
}

#[test]
fn sacct_serves_what_workflow_tools_ask() {
    let cluster = Cluster::start();
    let done =
        cluster.submit("-J uuid --comment=rule --wait --export=ALL,COLOUR=red --wrap 'srun true'");
    let array = cluster.submit("-H -a 0-5%2 --wrap true");
    let window = "--starttime $(date -d '1 hour ago' +%FT%H:00) --endtime now";
    let status = format!(
        "sacct -X --parsable2 --clusters all --noheader --format=JobIdRaw,State {window} --name uuid"
    );
    assert_eq!(cluster.output(&status), format!("{done}|COMPLETED"));
    let listed = cluster.output(&format!(
        "sacct -o JobID,Comment --parsable2 -nX -j {done} --job {array}_[1-3]"
    ));
    assert_eq!(listed, format!("{done}|rule\n{array}_[1-3%2]|"));
    assert!(
        cluster
            .output(&format!("sacct -j {done} -B"))
            .ends_with("srun true")
    );
    assert!(
        cluster
            .output(&format!("sacct -j {done} --env-vars"))
            .contains("\nCOLOUR=red")
    );
    for stray in ["'|' tail -1", "'|' tail"] {
        let ran = cluster.run(&format!("sacct -nu $(id -un) -o Account%256 {stray}"));
        assert_eq!((ran.status, &*ran.stdout), (1, ""));
    }
}
