//! job_submit.lua.

use crate::harness::{Cluster, as_nobody};

const SITE: &str = r#"
local count = 0
function slurm_job_submit(job, partitions, uid)
    count = count + 1
    if job.name == "refused" then
        slurm.log_user("%s may not, in %s", job.name, partitions.main.name)
        slurm.user_msg("ask first")
        return slurm.ESLURM_ACCESS_DENIED
    elseif job.name == "slip" then
        job.time_limt = 5
    elseif job.name == "endless" then
        while true do pcall(function() while true do end end) end
    elseif job.name == "hungry" then
        local all = {}
        while true do all[#all + 1] = string.rep("x", 1 << 20) end
    elseif job.name == "hung" then
        io.open(job.comment):read()
    end
    if job.time_limit == slurm.NO_VAL then job.time_limit = partitions.main.max_time == slurm.INFINITE and 7 end
    if job.pn_min_memory == slurm.NO_VAL64 then job.min_mem_per_cpu = 100 / 2 end
    if job.tres_per_node == "gres/gpu:1" then job.gres = "gpu:2" end
    job.admin_comment = count .. "/" .. tostring(job.user_id == uid)
    job.environment.SITE = (job.environment.SITE or "") .. "here"
    slurm.log_user("checked")
    return slurm.SUCCESS
end

function slurm_job_modify(job, record, partitions, uid)
    if job.comment == "no" then return slurm.ESLURM_INVALID_ACCOUNT end
    if job.time_limit ~= slurm.NO_VAL and job.time_limit > 2 * record.time_limit then
        job.time_limit, job.comment = 2 * record.time_limit, "capped"
        slurm.log_user("at most twice as long")
    end
    return slurm.SUCCESS
end
"#;

fn site() -> Cluster {
    let cluster = Cluster::with_settings("ScronParameters=enable");
    cluster.write("../job_submit.lua", &SITE.replace('\n', "\r\n"));
    cluster.output("echo JobSubmitPlugins=lua >> $SLURM_CONF; slalom check; scontrol reconfigure");
    cluster
}

#[track_caller]
fn assert_refused(cluster: &Cluster, line: &str, words: &str) {
    let ran = cluster.run(line);
    assert!(
        ran.status == 1 && ran.stderr.contains(words),
        "{line}: {ran:?}"
    );
}

#[test]
fn the_script_changes_jobs_however_they_are_submitted() {
    let cluster = site();
    let ran =
        cluster.run("SITE=t sbatch --wait --gres=gpu:1 -o out --wrap 'echo $SITE $SLURM_MEM_PER_CPU $SLURM_JOB_GPUS'");
    assert_eq!(
        (&*ran.stderr, &*cluster.read("out")),
        ("sbatch: checked\n", "there 50 0,1")
    );
    cluster.output("srun true && salloc true && sbatch -H -t 3 : -n 1 --wrap true && echo '@yearly true' | scrontab");
    assert_eq!(
        cluster.output("squeue -h -t all -O TimeLimit,admin_comment | sort -k 2 | xargs"),
        "7:00 1/true 7:00 2/true 7:00 3/true 3:00 4/true 3:00 5/true 7:00 6/true"
    );
    let job = cluster.submit("-H --wrap true");
    let said = cluster
        .run(&format!(
            "scontrol update JobId={job} TimeLimit=+60 Name=new"
        ))
        .stderr;
    assert_eq!(said, "scontrol: at most twice as long\n");
    assert_refused(
        &cluster,
        &format!("scontrol update JobId={job} Comment=no"),
        "Invalid account",
    );
    assert_eq!(
        cluster.output(&format!("squeue -h -j {job} -o '%l %k %j'")),
        "14:00 capped new"
    );
}

#[test]
fn the_script_refuses_jobs_in_its_own_words() {
    let cluster = site();
    assert_eq!(
        cluster.run("sbatch -J refused --wrap true").stderr,
        "sbatch: error: refused may not, in main\nsbatch: error: ask first\n\
         sbatch: error: Batch job submission failed: Access/permission denied\n"
    );
    assert_refused(&cluster, "srun --test-only -J refused true", "ask first");
    assert_refused(
        &cluster,
        "sbatch -n 1 : -J refused --wrap true",
        "ask first",
    );
    assert_refused(
        &cluster,
        "printf '#SCRON -J refused\\n@daily true\\n' | scrontab",
        "line 2: ",
    );
    assert_refused(
        &cluster,
        "sbatch -J slip --wrap true",
        "job_submit.lua:10: job_desc.time_limt: there is no such",
    );
    assert_refused(&cluster, "sbatch -J hungry --wrap true", "more than 128 MB");
    assert_eq!(cluster.submit("-H --wrap true"), "1");
}

#[test]
fn the_script_sees_the_queue_and_the_reservations() {
    let cluster = site();
    cluster.submit("-H -J first --wrap true");
    cluster.output("scontrol create reservation ReservationName=r StartTime=now Duration=90 Nodes=n2 Users=$(id -un)");
    let tell = "local r = slurm.reservations.r slurm.log_user('%s %s %d', slurm.jobs['1'].name, r.node_list, r.duration)";
    cluster.write(
        "../job_submit.lua",
        &SITE.replace("slurm.log_user(\"checked\")", tell),
    );
    assert_eq!(
        cluster.run("sbatch -H --wrap true").stderr,
        "sbatch: first n2 90\n"
    );
}

#[test]
fn a_reservation_names_its_associations_and_times_have_slurms_signs() {
    let cluster = site();
    cluster.output("sacctmgr -i add account physics");
    cluster.output("scontrol create reservation ReservationName=r StartTime=now+1day Duration=9 Nodes=n2 Accounts=physics");
    let id = cluster.output("sacctmgr -nP show assoc Account=physics format=ID");
    let tell = "local minutes = slurm.time_str2mins job.time_limit = minutes('infinite') \
        slurm.log_user('%s %d %d %d %d', slurm.reservations.r.assoc_list, minutes('x'), minutes('infinite'), minutes('0'), minutes('1:30:00'))";
    cluster.write(
        "../job_submit.lua",
        &SITE.replace("slurm.log_user(\"checked\")", tell),
    );
    let submitted = cluster.run("sbatch -H --wrap true");
    assert_eq!(submitted.stderr, format!("sbatch: ,{id}, -2 -1 0 90\n"));
    assert_eq!(cluster.output("squeue -h -o %l"), "UNLIMITED");
}

#[test]
fn a_script_that_loops_for_ever_is_stopped() {
    let cluster = site();
    assert_refused(
        &cluster,
        "sbatch -J endless --wrap true",
        "job_submit.lua:12: it ran for more than 5 seconds",
    );
    assert_eq!(cluster.submit("-H --wrap true"), "1");
}

#[test]
fn a_script_that_hangs_holds_up_nothing_else() {
    let cluster = site();
    let job = cluster.submit("-H --wrap true");
    // Opening the pipe returns once the script has opened it too, and the script then waits to
    // read.
    let line = format!(
        "mkfifo pipe; sbatch -J hung --comment=$PWD/pipe --wrap true & exec 3> pipe; \
         scancel {job} && kill -0 $! && echo meanwhile >&2; wait $!"
    );
    assert_refused(
        &cluster,
        &line,
        "meanwhile\nsbatch: hint: the site's job_submit.lua failed",
    );
    assert_eq!(cluster.submit("-H --wrap true"), "2");
}

#[test]
fn a_script_that_does_not_load_is_named_by_line_and_the_last_good_one_stays() {
    let mut cluster = site();
    cluster.write("../job_submit.lua", "#!/usr/bin/lua\nlocal x = = 1\n");
    for line in [
        "slalom check",
        "slalom check ../job_submit.lua",
        "scontrol reconfigure",
    ] {
        assert_refused(&cluster, line, "job_submit.lua:2: unexpected symbol");
    }
    assert_eq!(
        cluster.field(&cluster.submit("-H --wrap true"), "TimeLimit"),
        "00:07:00"
    );
    cluster.write("../job_submit.lua", &SITE.replace("and 7", "and 9"));
    assert_eq!(
        cluster.field(&cluster.submit("-H --wrap true"), "TimeLimit"),
        "00:09:00"
    );
    cluster.kill_daemon(0);
    cluster.write("../job_submit.lua", "function slurm_job_submit() end\n");
    assert_refused(&cluster, "slurmctld -D", "no function slurm_job_modify");
    cluster.write("../job_submit.lua", SITE);
    cluster.start_daemon("slurmctld -D");
}

/// A script whose `slurm_job_submit` has this body, from line 2 on.
fn with_body(body: &str) -> String {
    format!("function slurm_job_submit(job)\n{body}\nend\nfunction slurm_job_modify() end\n")
}

#[test]
fn check_names_the_fields_and_modules_that_are_lacking_with_their_lines() {
    let cluster = site();
    let body = "if job.name == 'rare' then job.container = '/image' end\n\
                job.reboot = job.colour\n\
                job.time_limit = job.site_factor and require('absent').minutes";
    cluster.write("../job_submit.lua", &with_body(body));
    let report = cluster.output("slalom check --quiet | grep job_submit.lua | tr -s ' '");
    let expected = [
        "job_submit.lua:2 unsupported job_desc.container: setting it refuses the job",
        "job_submit.lua:3 unsupported job_desc.reboot: setting it has no effect",
        "job_submit.lua:3 unsupported job_desc.colour: there is no such field",
        "job_submit.lua:4 unsupported require \"absent\": module 'absent' not found",
    ];
    assert_eq!(report.lines().count(), expected.len(), "{report}");
    for (line, start) in report.lines().zip(expected) {
        assert!(line.starts_with(start), "{report}");
    }
}

#[test]
#[cfg(target_env = "gnu")]
fn a_script_can_require_a_module_that_is_written_in_c() {
    let cluster = site();
    cluster.write("uid_plus.c", include_str!("lua_module.c"));
    cluster.output("cc -shared -fPIC -o uid_plus.so uid_plus.c");
    let body = format!(
        "package.cpath = '{}'\njob.comment = require('uid_plus')(job.name) - job.user_id",
        cluster.path("?.so").display()
    );
    cluster.write("../job_submit.lua", &with_body(&body));
    assert_refused(&cluster, "sbatch -J x --wrap true", "number expected");
    let job = cluster.submit("-H -J 7 --wrap true");
    assert_eq!(cluster.field(&job, "Comment"), "7");
}

#[test]
fn the_script_gives_an_ordinary_users_job_a_site_factor_and_a_cpu_frequency() {
    let cluster = site();
    let body = "job.site_factor = 40 job.cpu_freq_min = 1000 job.cpu_freq_gov = 0x84000000";
    cluster.write("../job_submit.lua", &with_body(body));
    let user = as_nobody(&cluster).unwrap_or_default();
    let job = cluster.output(&format!(
        "{user} sbatch --parsable -b now+1hour --wrap true"
    ));
    assert_eq!(cluster.field(&job, "Priority"), "40");
    cluster.output("sbatch --wait -o out --wrap 'echo $SLURM_CPU_FREQ_REQ'");
    assert_eq!(cluster.read("out"), "1000-High:OnDemand");
}
