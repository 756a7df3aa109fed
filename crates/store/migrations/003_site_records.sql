-- The records that a site keeps beside its jobs.

-- Events, reservations' history and transactions. See src/tables/site_records.rs.
CREATE TABLE site_records (
    -- Negative for a record of another origin, such as a Slurm cluster.
    id INTEGER PRIMARY KEY,
    kind INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    ended_at INTEGER NOT NULL,
    -- 1 while the scheduler may still change it.
    is_open INTEGER NOT NULL,
    record BLOB NOT NULL
);
-- This settles whether a record is wanted without reading its row.
CREATE INDEX site_records_by_start ON site_records (started_at, id, kind, ended_at);
CREATE INDEX site_records_that_are_open ON site_records (id) WHERE is_open = 1;

-- The attempts of job_history that JobCompType has yet to log. See src/tables/completions.rs.
CREATE TABLE unlogged_completions (attempt INTEGER PRIMARY KEY, ended_at INTEGER NOT NULL);
CREATE INDEX unlogged_completions_by_end ON unlogged_completions (ended_at, attempt);
