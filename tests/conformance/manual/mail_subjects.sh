# MailProg's subject and variables tell of signals, of a cancelled job, and of the exit codes of an array.
# isolated
# since: after 22.05
cat >mailer <<EOF
#!/bin/sh
echo "\$2 [\$SLURM_JOB_EXIT_CODE_MIN \$SLURM_JOB_EXIT_CODE_MAX \$SLURM_JOB_TERM_SIGNAL_MAX \$SLURM_JOB_COMMENT]" >> $PWD/mails
EOF
chmod +x mailer
sed -i "s|^MailProg=.*|MailProg=$PWD/mailer|" "$SLURM_CONF"
scontrol reconfigure; eventually sh -c 'scontrol show config | grep -q /mailer'
try() { submit --mail-type=END,FAIL -J "$@"; }
try code --comment=note --wrap 'exit 3' >/dev/null
try signal --wrap 'kill -9 $$' >/dev/null
try codes --array=2-4 --wrap 'exit $SLURM_ARRAY_TASK_ID' >/dev/null
try signals --array=0-1 --wrap 'kill -15 $$' >/dev/null
scancel "$(try cancelled --hold --wrap true)"
eventually prints 5 grep -c . mails
sed 's/.* Name=//; s/Run time [0-9:]*/Run time T/' mails | sort
