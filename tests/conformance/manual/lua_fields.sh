# job_submit.lua sees Slurm's fields with Slurm's values, set or not, and what it writes reaches the job.
# isolated
# since: after 22.05
cat > "$KIT_ROOT/etc/job_submit.lua" <<'END'
function say(object, names)
    local parts = {}
    for name in names:gmatch("%S+") do
        local value = object[name]
        if type(value) == "number" then value = string.format("%.0f", value) end
        parts[#parts + 1] = name .. "=" .. tostring(value):gsub("\n", "|")
    end
    slurm.log_user("%s", table.concat(parts, " "))
end
-- The job's --comment is the code to run.
function slurm_job_submit(job_desc, part_list)
    job, parts = job_desc, part_list
    return loadstring(job.comment or "")() or slurm.SUCCESS
end
function slurm_job_modify(job_desc, job_rec)
    job, record = job_desc, job_rec
    return loadstring(job.comment or "")() or slurm.SUCCESS
end
END
echo 'PartitionName=odd Nodes=n[1-2] DefMemPerNode=300 MaxMemPerCPU=4000 OverSubscribe=FORCE:3 Hidden=YES LLN=YES' \
  'TRESBillingWeights=CPU=1.0,Mem=0.25G MaxCPUsPerSocket=4' >> "$SLURM_CONF"
echo JobSubmitPlugins=lua >> "$SLURM_CONF"; scontrol reconfigure
lua() { sbatch --parsable -H --comment="$1" "${@:2}" --wrap true 2>&1 | unhinted | sed "s|$PWD|HERE|" | grep -v '^[0-9]*$'; }
eventually lua 'say(job, "name")'

echo '-- not set'
lua 'say(job, "acctg_freq batch_features burst_buffer clusters container core_spec mcs_label selinux_context thread_spec")'
lua 'say(job, "cpu_freq_min cpu_freq_max cpu_freq_gov delay_boot end_time immediate max_cpus reboot req_switch")'
lua 'say(job, "segment_size site_factor tres_bind tres_freq wait4switch pn_min_cpus min_cpus std_in std_out bitflags")'
lua 'say(job, "boards_per_node sockets_per_board ntasks_per_board pack_job_offset spank_job_env_size mail_type")'
echo '-- set'
lua 'say(job, "pn_min_cpus min_cpus tres_per_task bitflags")' -n 2 -c 2 --gpus-per-task=1 -p gpu
lua 'say(job, "pn_min_cpus min_cpus")' -n 4 -c 2 --mincpus=3 --overcommit
lua 'say(job, "req_switch wait4switch acctg_freq tres_bind std_out")' --switches=2@10 --acctg-freq=task=5 -G 1 \
  --gpu-bind=closest -o out
for frequency in 2000000 highm1 Performance low-high:OnDemand; do
  lua 'say(job, "cpu_freq_min cpu_freq_max cpu_freq_gov")' --cpu-freq=$frequency
done
srun -I --comment='say(job, "immediate") return slurm.ESLURM_INVALID_MCS_LABEL' true 2>&1 | unhinted
echo '-- partitions'
for name in debug odd; do
  lua "say(parts.$name, 'total_cpus def_mem_per_node def_mem_per_cpu max_mem_per_node max_mem_per_cpu')"
  lua "say(parts.$name, 'flags max_share billing_weights_str max_cpus_per_socket')"
done
echo '-- functions'
lua 'say(slurm.from_json([[{"a": 1, "b": "x", "c": null}]]), "a b c") say({p = slurm.get_qos_priority("normal")}, "p")'
lua 'slurm.log_user("%s", slurm.to_json({a = "b"}))'
lua 'slurm.log_user("%d%% %s %5d %.1f", 5 / 2, "of", -7 / 2, 1 / 4)'
echo '-- written'
written() { job=$(submit -H --comment="$1" --wrap true 2>/dev/null); fields "$job" "${@:2}"; }
written 'job.wait4switch = 60 job.req_switch = 2' Switches
written 'job.mcs_label = "x" job.reboot = 1 job.clusters = "kit" job.end_time = 5' MCS_label Reboot
written 'job.batch_features = "ib" job.features = "ib"' BatchFeatures
lua 'say(job, "licenses") job.licenses = "solver:1" say(job, "licenses")' -L 'solver:2|solver:1'
job=$(submit -H -N 1,3 --comment='job.min_nodes = 2 job.max_nodes = 2' --wrap true); squeue -h -j "$job" -o %D
lua 'job.site_factor = -5 job.cpu_freq_min = 2147483649 job.delay_boot = 90 say(job, "site_factor cpu_freq_min delay_boot")'
salloc -Q --comment='job.std_out = "/dev/null"' echo granted
echo '-- a record'
job=$(submit -c 2 --wrap 'sleep 600'); await "$job" RUNNING
update() { scontrol update JobId="$job" Comment="$1" 2>&1 | unhinted; }
update 'say(record, "total_cpus total_nodes tres_req_str tres_fmt_req_str tres_fmt_alloc_str batch_host") return -1'
update 'say(record, "het_job_id het_job_offset time_min nice reboot req_switch exit_code site_factor") return -1'
update 'say({last = record.script:match("[^\n]*\n$")}, "last") say(job, "contiguous mail_type") return -1'
