# sacct --batch-script prints the script for each task of an array, with nothing between them.
# since: after 22.05
# set: AccountingStoreFlags=job_script
job=$(submit -a 1-2 --wrap true); finish "$job"; accounted "$job"
show sacct -B -j "$job"
