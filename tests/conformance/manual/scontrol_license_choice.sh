# A waiting job can be given a choice of licenses.
# set: Licenses=solver:2,mesh:1
# since: after 22.05
holder=$(submit -L solver:2 --wrap 'sleep 600'); await "$holder" RUNNING
job=$(submit -H --wrap 'sleep 600')
show scontrol update job "$job" 'Licenses=solver:1|mesh:1'
fields "$job" Licenses
scontrol release "$job"; await "$job" RUNNING
fields "$job" Licenses LicensesAlloc
