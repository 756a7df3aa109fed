# isolated
# since: after 22.05
# Moving an account to where it is modifies nothing, by which configuration tools tell that it is in place.
sacctmgr -i add account upper,lower >/dev/null
show sacctmgr -i modify account lower set Parent=root
show sacctmgr -i modify account lower set Parent=upper
show sacctmgr -i modify account lower set Parent=upper
