# cli_filter.lua sets defaults, sees and changes the options, stops a command, and hears of the job.
# since: after 22.05
cp "$SLURM_CONF" .; echo CliFilterPlugins=lua >> slurm.conf; export SLURM_CONF=$PWD/slurm.conf
cat > cli_filter.lua <<'END'
-- Each function runs the code in a variable.
local function run(variable, ...)
    o, arguments = ..., { ... }
    return loadstring(os.getenv(variable) or "")() or slurm.SUCCESS
end
function say(names)
    local parts = {}
    for name in names:gmatch("%S+") do parts[#parts + 1] = name .. "=" .. tostring(o[name]) end
    slurm.log_info("%s", table.concat(parts, " "))
end
function slurm_cli_setup_defaults(...) return run("DEFAULTS", ...) end
function slurm_cli_pre_submit(...) return run("BEFORE", ...) end
function slurm_cli_post_submit(...) return run("AFTER", ...) end
END
sees() { BEFORE="say('$1') return slurm.ERROR" "${@:2}" 2>&1 | unhinted; echo "[exit ${PIPESTATUS[0]}]"; }
echo '-- not set'
sees 'type time mem partition nodes ntasks cpus-per-task ntasks-per-node nice mincpus begin hold verbose' sbatch --wrap true
sees 'type exclusive mail-type signal array label pty gres jobid typo' srun true
sees 'type chdir no-shell wrap' salloc true
echo '-- set'
sees 'time time-min mem tmp nodes gres begin mail-type hold exclusive oversubscribe nice no-requeue open-mode switches' \
  sbatch -t 90 --time-min=1-0 --mem=2048 --tmp=100 -N 2-2 --gres=gpu:1 --begin=2030-01-01 --mail-type=end,begin -H \
  --exclusive --nice --requeue --open-mode=append --switches=1@2 --wrap true
sees 'mem-per-cpu time immediate exclusive label pty' srun --mem-per-cpu=1000 -t 0 -I5 --exclusive=user -l true
BEFORE='slurm.log_error("%s %s", slurm.json_cli_options(o), o.argv[2]) return 1' srun -n2 -t5 echo a 2>&1 | unhinted
BEFORE='print(slurm.from_json(slurm.json_env()).COLOUR, slurm.CLUSTER_NAME) os.exit(7)' COLOUR=red show salloc

gives() { job=$(submit -H "${@:2}" --wrap true 2> errors); unhinted errors | sed 's/lua: .*: /lua: /'; fields "$job" "$1"; }
echo '-- defaults and changes'
DEFAULTS='o.time = 5' gives TimeLimit
DEFAULTS='o.time = 5' gives TimeLimit -t 7
DEFAULTS='o.time = 5' SBATCH_TIMELIMIT=8 gives TimeLimit
BEFORE='o.time = 5' gives TimeLimit -t 7
BEFORE='o.time = "soon"' gives TimeLimit
BEFORE='o.partition = ""' gives Partition -p gpu
BEFORE='o.contiguous = "set" o.label = "set"' gives Contiguous
BEFORE='error("slip")' gives JobState
DEFAULTS='return slurm.ERROR' show salloc true 2>&1 | unhinted
DEFAULTS='o["job-name"] = "outer"' srun printenv SLURM_JOB_NAME
echo '-- a step gets no defaults'
salloc -Q -n 2 env DEFAULTS='o.label = "set"' srun echo plain
salloc -Q -n 2 env BEFORE='o.label = "set" o.ntasks = 1' srun echo labelled
echo '-- afterwards'
export BEFORE='slurm.cli_store(arguments[2], "tasks " .. o.ntasks)'
export AFTER='print(slurm.cli_retrieve(arguments[1]), arguments[2] > 0, arguments[3] == slurm.NO_VAL or arguments[3]) io.flush()'
sbatch -Q -H -n 1 : -n 2 --wrap true
salloc -Q -n 3 true
srun -n 4 true
rm cli_filter.lua; sbatch --wrap true 2>&1 | unhinted | tail -1
