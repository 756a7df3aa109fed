# sprio's -j may come without ids. sshare takes -h for no header, and a width of 0 for the field's own.
# set: PriorityType=priority/multifactor
running=$(submit -N4 --exclusive --wrap 'sleep 600'); await "$running" RUNNING
first=$(submit -N4 --wrap true)
second=$(submit -N4 --wrap true)
eventually prints "$first" sprio -h -o %i -j "$first"
show sprio -h -o %i -j
show sprio -j -h -o %i
show sprio -h -o %i -j"$second"
show sprio -h -o %i --jobs "$second"
scancel "$running" "$first" "$second"
show sshare -h -A root -u root -o Account%0,User%0
