"""A client that was generated from Slurm's own OpenAPI document, and checks each reply's types against it."""

import os
import time

import slurmrestapi as api
from server import output, serving

with serving() as (url, token):
    client = api.ApiClient(api.Configuration(host=url, access_token=token))
    slurm, history = api.SlurmApi(client), api.SlurmdbApi(client)
    assert slurm.slurm_v0044_get_ping().pings[0].responding
    assert history.slurmdb_v0044_get_ping().pings[0].responding
    assert slurm.slurm_v0044_get_diag().statistics.req_time.set

    job = api.V0044JobDescMsg(
        script="#!/bin/sh\necho $WORD > out",
        environment=["WORD=hello"],
        current_working_directory=os.getcwd(),
        time_limit=api.V0044Uint32NoValStruct(set=True, number=5),
        tres_per_node="gres/gpu:1",
        hold=True,
        mail_type=["TIME=90%", "INVALID_DEPENDENCY"],
    )
    first, second = (str(slurm.slurm_v0044_post_job_submit(api.V0044JobSubmitReq(job=job)).job_id) for _ in range(2))
    slurm.slurm_v0044_post_job(first, api.V0044JobDescMsg(name="renamed", hold=False))
    output("swait", first)
    assert slurm.slurm_v0044_delete_job(second).status[0].step_id == second
    assert [job.job_state for job in slurm.slurm_v0044_get_jobs().jobs] == [["COMPLETED"], ["CANCELLED"]]
    assert history.slurmdb_v0044_get_job(first).jobs[0].steps[0].state == ["COMPLETED"]
    assert history.slurmdb_v0044_get_jobs(job_name="renamed").jobs[0].time.limit.number == 5

    output("scontrol", "create", "res=later", "Start=now+1day", "Duration=5", "Nodes=n1", "Users=root")
    assert slurm.slurm_v0044_get_reservations().reservations[0].node_list == "n1"
    slurm.slurm_v0044_delete_reservation("later")
    assert [node.name for node in slurm.slurm_v0044_get_nodes().nodes] == ["n1", "n2", "n3", "n4"]
    assert slurm.slurm_v0044_get_partition("gpu").partitions[0].nodes.total == 2

    gpu_job = output("sbatch", "--parsable", "--gpus=1", "--wrap", "sleep 1000")
    while slurm.slurm_v0044_get_job(gpu_job).jobs[0].job_state != ["RUNNING"]:
        time.sleep(0.1)
    assert slurm.slurm_v0044_get_resources(gpu_job).nodes[0].gres[0].index == "0"
    slurm.slurm_v0044_delete_job(gpu_job)

    assert slurm.slurm_v0042_get_job(first).jobs[0].name == "renamed"
    assert slurm.slurm_v0043_get_job(first).jobs[0].name == "renamed"
    for version in ("v0042", "v0043"):
        assert len(getattr(slurm, f"slurm_{version}_get_nodes")().nodes) == 4
        assert len(getattr(slurm, f"slurm_{version}_get_partitions")().partitions) == 3
        assert getattr(history, f"slurmdb_{version}_get_job")(first).jobs[0].name == "renamed"

    cpus = [api.V0044Tres(type="cpu", count=8)]
    history.slurmdb_v0044_post_qos(
        v0044_openapi_slurmdbd_qos_resp=api.V0044OpenapiSlurmdbdQosResp(
            qos=[api.V0044Qos(name="high", flags=["NO_DECAY"])]
        )
    )
    accounts = api.V0044AccountsAddCond(accounts=["physics"], association=api.V0044AssocRecSet(grptres=cpus))
    history.slurmdb_v0044_post_accounts_association(api.V0044OpenapiAccountsAddCondResp(association_condition=accounts))
    users = api.V0044UsersAddCond(users=["ada"], accounts=["physics"], wckeys=["first"])
    history.slurmdb_v0044_post_users_association(
        v0044_openapi_users_add_cond_resp=api.V0044OpenapiUsersAddCondResp(
            association_condition=users, user=api.V0044UserShort()
        )
    )
    for version in ("v0042", "v0043", "v0044"):
        # The client's own types check every listing.
        listed = {
            name: getattr(history, f"slurmdb_{version}_get_{name}")()
            for name in ("accounts", "associations", "clusters", "qos", "tres", "users", "wckeys")
        }
        assert [account.name for account in listed["accounts"].accounts] == ["physics", "root"]
        assert listed["associations"].associations[-2].max.tres.total[0].count == 8
        assert listed["qos"].qos[1].flags == ["NO_DECAY"]
        assert listed["users"].users[0].default.account == "physics"
        assert listed["wckeys"].wckeys[0].name == "first"
        assert getattr(slurm, f"slurm_{version}_get_shares")().shares.shares[-1].name == "ada"
        assert getattr(slurm, f"slurm_{version}_get_licenses")().licenses[0].total == 2
    assert history.slurmdb_v0044_get_config().wckeys[0].name == "first"
    history.slurmdb_v0044_post_associations(history.slurmdb_v0044_get_associations())
    assert history.slurmdb_v0044_delete_account("physics").removed_accounts == ["physics"]
