-- A record is a value of the model crate in CBOR. The other columns are there to find it by. Times are in milliseconds.

-- One row. Only the controller that holds this epoch may commit. While it lives, it goes on raising the beat.
-- A standby of the next version reads this table and the next before it may migrate them, so they only ever grow.
CREATE TABLE lease (epoch INTEGER PRIMARY KEY, holder TEXT NOT NULL, beat INTEGER NOT NULL, cluster TEXT NOT NULL);
INSERT INTO lease VALUES (0, '', 0, '');

-- With the last beat that each has seen.
CREATE TABLE standbys (name TEXT PRIMARY KEY, beat INTEGER NOT NULL) WITHOUT ROWID;

-- Nodes, accounts, settings and all else that is only a key and a record. The key is CBOR too.
CREATE TABLE records (kind TEXT NOT NULL, key BLOB NOT NULL, record BLOB NOT NULL, PRIMARY KEY (kind, key)) WITHOUT ROWID;

-- Pending and running. A job moves to job_history in the transaction that ends it.
CREATE TABLE jobs (id INTEGER PRIMARY KEY, record BLOB NOT NULL);

CREATE TABLE job_history (
    -- The job's id times 2^31, plus the attempt's number.
    attempt INTEGER PRIMARY KEY,
    -- Or the leader of a heterogeneous job.
    array_id INTEGER,
    -- NULL for a record of several tasks.
    array_task INTEGER,
    uid INTEGER NOT NULL,
    submitted_at INTEGER NOT NULL,
    ended_at INTEGER NOT NULL,
    record BLOB NOT NULL
);
CREATE INDEX job_history_by_array ON job_history (array_id, array_task) WHERE array_id IS NOT NULL;
-- These settle whether a job was live in a period without reading its row.
CREATE INDEX job_history_by_end ON job_history (ended_at, submitted_at);
CREATE INDEX job_history_by_user ON job_history (uid, ended_at, submitted_at);
-- The jobs that were live for over a week.
CREATE INDEX job_history_of_long_lives ON job_history (ended_at, submitted_at) WHERE ended_at - submitted_at > 604800000;

-- Running. The batch step is number -3, the extern step -2 and the interactive step -1.
CREATE TABLE steps (
    attempt INTEGER NOT NULL,
    number INTEGER NOT NULL,
    record BLOB NOT NULL,
    PRIMARY KEY (attempt, number)
) WITHOUT ROWID;

CREATE TABLE step_history (
    attempt INTEGER NOT NULL,
    number INTEGER NOT NULL,
    retry_key BLOB,
    record BLOB NOT NULL,
    PRIMARY KEY (attempt, number)
) WITHOUT ROWID;
CREATE INDEX step_history_by_retry_key ON step_history (retry_key) WHERE retry_key IS NOT NULL;

-- Scripts, environments and the instructions of running steps, each once.
CREATE TABLE contents (digest BLOB PRIMARY KEY, content BLOB NOT NULL);
