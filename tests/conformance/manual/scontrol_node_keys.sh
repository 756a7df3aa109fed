# isolated
# profile: threads
# since: after 22.05
# scontrol's keys for a node: ResumeAfter, active features, and GRES that are taken out of use.
keys() { scontrol -o show node n4 | grep -oE "\b($1)=\S+" | paste -sd' '; }
for change in State=x Weight=x ResumeAfter=5 Reason ActiveFeatures=nonesuch Gres=gpu:v100:1; do
  show scontrol update NodeName=n4 $change
done
scontrol update NodeName=n4 Reason=idle; echo "reason: $(keys Reason)"

scontrol update NodeName=n4 AvailableFeatures=amd,big; keys '\w+Features'
scontrol update NodeName=n4 ActiveFeatures=big; keys '\w+Features'
sinfo -h -n n4 -o '%f %b'
show scontrol update NodeName=n4 AvailableFeatures=amd

scontrol update NodeName=n4 Gres=gpu:v100:0; keys Gres
show sbatch -w n4 --gres=gpu:1 --wrap true

scontrol update NodeName=n4 State=DRAIN Reason=disk ResumeAfter=1000
keys ResumeAfterTime | tr -d 0-9
scontrol update NodeName=n4 State=DRAIN Reason=disk ResumeAfter=-1; keys ResumeAfterTime
scontrol update NodeName=n4 State=FAIL Reason=disk
show scontrol update NodeName=n4 State=UNDRAIN; echo "reason: $(keys Reason)"
show scontrol update NodeName=n4 State=UNDRAIN
