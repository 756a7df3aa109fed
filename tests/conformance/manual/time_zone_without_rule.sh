# A TZ that names a summer time and gives no rule for it is read as the C library reads it.
job=$(TZ=CET-1CEST submit --begin=2037-07-01T12:00 --wrap true)
for zone in UTC CET-1CEST; do TZ=$zone SLURM_TIME_FORMAT=%Hh fields "$job" EligibleTime; done
