//! The keys of slurm.conf that Slalom accepts without a warning, and ignores.
//!
//! Some choose or tune a part of Slurm for which Slalom needs no setting. Others are retired from
//! Slurm itself.

use super::row::Key;
use super::value::Form;
use crate::Config;

type Row = Key<Config>;

const ACCOUNTING: &str = "accounting is built into the controller";
const IDENTITY: &str = "identity comes from the kernel and from mutual TLS";
const NO_PLUGINS: &str = "Slalom loads no plugins";
const OWN_PROTOCOL: &str = "it tunes Slurm's own protocol";
const LOGGING: &str = "each daemon has one log, at the level of SlurmctldDebug or SlurmdDebug";
const GROUPS: &str = "groups are looked up when they are needed";

#[rustfmt::skip]
pub(super) const KEYS: &[Row] = &[
    Row::not_needed("AccountingStorageBackupHost", ACCOUNTING).null_default(),
    Row::not_needed("AccountingStorageHost", ACCOUNTING).default("localhost"),
    Row::not_needed("AccountingStorageParameters", ACCOUNTING).null_default(),
    Row::not_needed("AccountingStoragePass", ACCOUNTING),
    Row::not_needed("AccountingStoragePort", ACCOUNTING).number_default("6819"),
    Row::not_needed("AccountingStorageType", ACCOUNTING).always_shows("accounting_storage/slurmdbd"),
    Row::not_needed("AccountingStorageUser", ACCOUNTING),
    Row::not_needed("AuthInfo", IDENTITY).null_default(),
    Row::not_needed("AuthType", IDENTITY).default("auth/munge"),
    Row::not_needed("BatchStartTimeout", "agents report each launch").number_default("10").unit("sec"),
    Row::not_needed("CertgenParameters", IDENTITY).null_default(),
    Row::not_needed("CertgenType", IDENTITY).null_default(),
    Row::not_needed("CertmgrParameters", IDENTITY).null_default(),
    Row::not_needed("CertmgrType", IDENTITY).null_default(),
    Row::not_needed("CompleteWait", "resources are given out as soon as they are free").number_default("0").unit("sec"),
    Row::not_needed("CredType", IDENTITY).default("cred/munge"),
    Row::not_needed("DataParserParameters", NO_PLUGINS).null_default(),
    Row::not_needed("DebugFlags", LOGGING).null_default(),
    Row::not_needed("EioTimeout", OWN_PROTOCOL).number_default("60"),
    Row::not_needed("EpilogMsgTime", OWN_PROTOCOL).number_default("2000").unit("usec"),
    Row::not_needed("GroupUpdateForce", GROUPS).form(Form::YesOrNo).default("1"),
    Row::not_needed("GroupUpdateTime", GROUPS).number_default("600").unit("sec"),
    Row::not_needed("MaxJobId", "job ids are never used twice, so they do not wrap").number_default("67043328"),
    Row::not_needed("HashPlugin", NO_PLUGINS).default("hash/k12"),
    Row::not_needed("HttpParserType", NO_PLUGINS).null_default(),
    Row::not_needed("JobAcctGatherType", "every job's usage is recorded").always_shows("jobacct_gather/linux"),
    Row::not_needed("KeepAliveTime", OWN_PROTOCOL).form(Form::Number),
    Row::not_needed("LaunchType", NO_PLUGINS),
    Row::not_needed("LogTimeFormat", LOGGING).default("iso8601_ms"),
    Row::not_needed("MaxDBDMsgs", ACCOUNTING).number_default("20000"),
    Row::not_needed("PluginDir", NO_PLUGINS).null_default(),
    Row::not_needed("PrEpParameters", NO_PLUGINS).null_default(),
    Row::not_needed("PrEpPlugins", NO_PLUGINS).default("prep/script"),
    Row::not_needed("ProctrackType", "a supervisor keeps track of each job's processes")
        .always_shows("proctrack/linuxproc"),
    Row::not_needed("RoutePlugin", OWN_PROTOCOL),
    Row::not_needed("SlurmctldSyslogDebug", LOGGING).null_default(),
    Row::not_needed("SlurmctldTimeout", "a standby takes over after LeaseTime, in slalom.conf")
        .number_default("120")
        .unit("sec"),
    Row::not_needed("SlurmdSyslogDebug", LOGGING).null_default(),
    Row::not_needed("SlurmSchedLogFile", LOGGING).null_default(),
    Row::not_needed("SlurmSchedLogLevel", LOGGING).number_default("0"),
    Row::not_needed("TCPTimeout", OWN_PROTOCOL).number_default("2").unit("sec"),
    Row::not_needed("TLSParameters", IDENTITY).null_default(),
    Row::not_needed("TLSType", IDENTITY).default("tls/none"),
    Row::not_needed("TreeWidth", OWN_PROTOCOL).number_default("16"),
    Row::not_needed("UrlParserType", NO_PLUGINS).null_default(),
];

pub(super) const RETIRED: &[Row] = &[
    Row::retired("AccountingStorageLoc"),
    Row::retired("AccountingStoreJobComment"),
    Row::retired("AcctGatherInfinibandType"),
    Row::retired("CacheGroups"),
    Row::retired("CheckpointType"),
    Row::retired("ChosLoc"),
    Row::retired("CoreSpecPlugin"),
    Row::retired("CryptoType"),
    Row::retired("DefaultStorageHost"),
    Row::retired("DefaultStorageLoc"),
    Row::retired("DefaultStoragePass"),
    Row::retired("DefaultStoragePort"),
    Row::retired("DefaultStorageType"),
    Row::retired("DefaultStorageUser"),
    Row::retired("DynAllocPort"),
    Row::retired("ExtSensorsFreq"),
    Row::retired("ExtSensorsType"),
    Row::retired("FastSchedule"),
    Row::retired("JobCheckpointDir"),
    Row::retired("JobCredentialPrivateKey"),
    Row::retired("JobCredentialPublicCertificate"),
    Row::retired("Layouts"),
    Row::retired("MemLimitEnforce"),
    Row::retired("MsgAggregationParams"),
    Row::retired("PowerParameters"),
    Row::retired("PowerPlugin"),
    Row::retired("SallocDefaultCommand"),
    Row::retired("SbcastParameters"),
    Row::retired("SchedulerAuth"),
    Row::retired("SchedulerPort"),
    Row::retired("SchedulerRootFilter"),
    Row::retired("SlurmctldPlugstack"),
    Row::retired("SlurmdPlugstack"),
];
