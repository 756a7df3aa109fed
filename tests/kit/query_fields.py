"""The fields of each listing, as Slurm's manuals name them. `i=JobArrayID` gives a field's letter too."""

SQUEUE_JOBS = """
a=Account AccrueTime admin_comment AllocNodes AllocSID F=ArrayJobID K=ArrayTaskID AssocID BatchFlag B=BatchHost
BoardsPerNode BurstBuffer BurstBufferState Cluster ClusterFeature o=Command k=Comment O=Contiguous Container
ContainerID ContainerType I=Cores X=CoreSpec cpus-per-task cpus-per-tres CronJob Deadline DelayBoot E=Dependency
DerivedEC EligibleTime e=EndTime Exclusive x=ExcNodes exit_code f=Feature G=GroupID g=GroupName HetJobID HetJobIDSet
HetJobOffset i=JobArrayID A=JobID LastSchedEval W=Licenses LicensesAlloc MaxCPUs MaxNodes MCSLabel mem-per-tres
c=MinCpus m=MinMemory MinTime d=MinTmpDisk j=Name Network y=Nice N=NodeList NTPerBoard NTPerCore NTPerNode NTPerSocket
C=NumCPUs D=NumNodes NumTasks Origin OriginRaw h=OverSubscribe P=Partition PendingTime PreemptTime Prefer p=Priority
Q=PriorityLong Profile q=QOS r=Reason R=ReasonList Reboot n=ReqNodes ReqSwitch Requeue v=Reservation ResizeTime
RestartCnt Y=SchedNodes z=SCT SegmentSize SiblingsActive SiblingsActiveRaw SiblingsViable SiblingsViableRaw s=Sluid
H=Sockets SPerBoard S=StartTime T=State t=StateCompact StdErr StdIn StdOut V=SubmitTime system_comment J=Threads
L=TimeLeft l=TimeLimit M=TimeUsed tres-alloc tres-bind tres-freq tres-per-job b=tres-per-node tres-per-socket
tres-per-task U=UserID u=UserName Wait4Switch w=WCKey Z=WorkDir
"""

SQUEUE_STEPS = """
ArrayJobID ArrayTaskID Cluster Container ContainerID CPUFreq cpus-per-tres JobID mem-per-tres Network N=Nodes NumCPUs
A=NumTasks P=Partition ResvPorts S=StartTime StdErr StdIn StdOut i=StepID j=StepName StepState l=TimeLimit M=TimeUsed
tres-bind tres-freq tres-per-job b=tres-per-node tres-per-socket tres-per-step tres-per-task U=UserID u=UserName
"""

SINFO = """
AllocMem S=AllocNodes a=Available V=Cluster Comment Y=Cores c=CPUs O=CPUsLoad C=CPUsState L=DefaultTime d=Disk Extra
f=Features b=features_act e=FreeMem G=Gres GresUsed g=Groups B=MaxCPUsPerNode m=Memory o=NodeAddr A=NodeAI F=NodeAIOT
n=NodeHost N=NodeList D=Nodes h=OverSubscribe P=Partition R=PartitionName Port M=PreemptMode I=PriorityJobFactor
p=PriorityTier E=Reason i=Reservation r=Root s=Size z=SocketCoreThread X=Sockets t=StateCompact T=StateLong
StateComplete Z=Threads l=Time H=TimeStamp u=User U=UserLong v=Version w=Weight
"""

SACCT = """
Account AdminComment AllocCPUS AllocNodes AllocTRES AssocID AveCPU AveCPUFreq AveDiskRead AvePages AveRSS AveVMSize
BlockID Cluster Comment Constraints ConsumedEnergy ConsumedEnergyRaw Container CPUTime CPUTimeRAW DBIndex
DerivedExitCode Elapsed ElapsedRaw Eligible End Exclusive ExitCode Extra FailedNode Flags GID Group JobID JobIDRaw
JobName Layout Licenses MaxDiskWrite MaxPagesNode MaxRSS MaxRSSTask MaxVMSize McsLabel MinCPU NCPUS NNodes NodeList
NTasks OriginalSLUID OverSubscribe Partition Planned PlannedCPU PlannedCPURAW Priority QOS QOSRAW QOSREQ Reason
ReqCPUFreq ReqCPUFreqGov ReqCPUFreqMax ReqCPUFreqMin ReqCPUS ReqMem ReqNodes ReqReservation ReqTRES Reservation
ReservationId Restarts SegmentSize SLUID Start State StdErr StdIn StdOut Submit SubmitLine Suspended SystemComment
SystemCPU Timelimit TimelimitRaw TotalCPU TRESUsageInMax TRESUsageOutTot UID User UserCPU WCKey WCKeyID WorkDir
"""

SPRIO = """
a=AgeNorm A=Age b=AssocNorm B=Assoc c=Cluster f=FairShareNorm F=FairShare i=JobID j=JobSizeNorm J=JobSize n=QOSName
N=Nice o=Account p=PartitionNorm P=PartitionFactor q=QOSNorm Q=QOS r=Partition s=Sluid S=Site t=TRESNorm T=TRES u=User
Y=Priority y=PriorityNorm
"""

SSHARE = "Account User Cluster Partition RawShares NormShares GrpTRESMins"

# These show the clock. They get no width that cuts them, since half a time cannot be told from other text.
CLOCK_FIELDS = """
AccrueTime EligibleTime EndTime LastSchedEval StartTime SubmitTime TimeLeft TimeUsed TimeStamp
Elapsed Eligible End Planned Start Submit Suspended
"""

# These show a path, which must be whole to be masked.
PATH_FIELDS = "StdErr StdIn StdOut WorkDir Command"
