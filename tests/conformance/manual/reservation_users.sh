# isolated
# since: after 22.05
# A reservation may be for some partitions only, and with USER_DELETE its users may skip or delete it.
scontrol create ReservationName=r StartTime=now Duration=60 Nodes=n1 AllowedPartitions=long
show as kit_ann sbatch --reservation=r --wrap true
job=$(as kit_ann sbatch --parsable -H -p long --reservation=r --wrap true)
fields "$job" Reservation
scancel "$job"; finish "$job"
scontrol delete ReservationName=r

scontrol create ReservationName=r StartTime=now Duration=60 Nodes=n1 Users=kit_ann Flags=DAILY
show as kit_ann scontrol delete ReservationName=r
scontrol update ReservationName=r Flags=USER_DELETE
show as kit_bob scontrol delete ReservationName=r
show as kit_ann scontrol update ReservationName=r Skip
show as kit_ann scontrol delete ReservationName=r
