-- src/migration.rs fills in the new columns of the rows that are there already.

-- The requests of arrays, each stored once under its digest. A row of `jobs` or `job_history` whose
-- `request` is set has an empty request in its record. See src/tables/requests.rs.
CREATE TABLE requests (digest BLOB PRIMARY KEY, record BLOB NOT NULL);
-- Those that a row has given up in the present commit. It is empty between commits.
CREATE TABLE released_requests (digest BLOB PRIMARY KEY);
ALTER TABLE jobs ADD COLUMN request BLOB;
ALTER TABLE job_history ADD COLUMN request BLOB;
CREATE INDEX jobs_by_request ON jobs (request) WHERE request IS NOT NULL;
CREATE INDEX job_history_by_request ON job_history (request) WHERE request IS NOT NULL;

-- In lower case. NULL for a job with no account.
ALTER TABLE job_history ADD COLUMN account BLOB;
-- Empty for a job that ended while it waited in several partitions.
ALTER TABLE job_history ADD COLUMN partition_name BLOB;
CREATE INDEX job_history_by_account ON job_history (account, ended_at, submitted_at)
    WHERE account IS NOT NULL;
CREATE INDEX job_history_by_partition ON job_history (partition_name, ended_at, submitted_at)
    WHERE partition_name IS NOT NULL;

-- One change needs no statement: a row of `contents` may begin with padding. See src/tables/contents.rs.
