-- Tasks reach jobs through pools, and what only our own jobs have gets a table of its own.

-- Every job of the user's, as the scheduler reports it.
CREATE TABLE seen_jobs (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    state TEXT NOT NULL,
    managed INTEGER NOT NULL,  -- it has a row in own_jobs
    live INTEGER NOT NULL DEFAULT 0,  -- may be in the scheduler's queue
    scheduler_id TEXT,
    number TEXT,  -- the scheduler's id, less the server's name
    cluster TEXT,
    queue TEXT,
    account TEXT,
    reason TEXT,
    array TEXT,
    elements INTEGER NOT NULL DEFAULT 1,
    nodes INTEGER,
    cores INTEGER,
    memory INTEGER,
    gpus INTEGER,
    hosts TEXT,
    walltime REAL,
    submitted REAL,
    expected_start REAL,
    started REAL,
    ended REAL,
    exit_code INTEGER,
    cpu_seconds REAL,
    log TEXT,
    script TEXT,
    seen REAL,  -- when a poll first showed it
    gone REAL,  -- since when it has been absent or ended
    unrecorded INTEGER NOT NULL DEFAULT 0,  -- it has gone, and its last record is still to be got
    own_wait INTEGER NOT NULL DEFAULT 0,  -- it has waited for a reason of the user's own
    out_of_memory INTEGER NOT NULL DEFAULT 0,
    node_failed INTEGER NOT NULL DEFAULT 0,
    given_back INTEGER NOT NULL DEFAULT 0,  -- nodes that it freed before its end
    given_back_at REAL  -- when, on average
);

CREATE TABLE own_jobs (
    id INTEGER PRIMARY KEY,
    phase TEXT NOT NULL,  -- see rules/lifecycles.py
    cause TEXT,  -- of its last step
    pool TEXT,  -- that it draws from; none if its manifest is of version 1
    shape TEXT,
    tasks INTEGER,
    workers INTEGER,
    seconds REAL,
    node_hours REAL,
    imbalance REAL,
    actual_imbalance REAL,
    priority INTEGER NOT NULL DEFAULT 0,
    resource_class TEXT,
    scouts TEXT,
    kind INTEGER,
    share REAL,  -- nodes, or the part of them that it pays for
    time_factor REAL NOT NULL DEFAULT 1,
    attached INTEGER NOT NULL DEFAULT 0,  -- the user's own allocation
    fed INTEGER NOT NULL DEFAULT 0,  -- attached, and its tasks have been added
    claimed REAL,
    suspended REAL,  -- when a poll last showed it so
    pruned INTEGER NOT NULL DEFAULT 0
);

INSERT INTO seen_jobs
SELECT id, name, state, managed, live, scheduler_id, number, cluster, queue, account, reason, array,
       elements, nodes, cores, memory, gpus, hosts, walltime, submitted, expected_start, started,
       ended, exit_code, cpu_seconds, log, script, seen, gone, unrecorded, own_wait, out_of_memory,
       0, 0, NULL
FROM jobs WHERE state != 'planned';

INSERT INTO own_jobs
SELECT id,
       CASE
           WHEN withdrawn THEN 'withdrawn'
           WHEN NOT open THEN 'settled'
           WHEN claimed IS NOT NULL THEN 'started'
           WHEN state = 'unknown' THEN 'in_doubt'
           ELSE 'waiting'
       END,
       NULL, NULL, shape, tasks, workers, seconds, node_hours, imbalance, actual_imbalance, priority,
       resource_class, scouts, kind, share, time_factor, attached, attached, claimed, NULL, pruned
FROM jobs WHERE managed AND state != 'planned';

-- Planned jobs belong to no pool, so the next tick plans them anew.
DELETE FROM layouts WHERE job NOT IN (SELECT id FROM own_jobs);
DELETE FROM settings WHERE key IN ('planned_with', 'returned_since', 'pilots');
DROP TABLE jobs;

CREATE INDEX jobs_state ON seen_jobs (state);
CREATE INDEX jobs_name ON seen_jobs (name) WHERE managed;
CREATE INDEX jobs_number ON seen_jobs (number);
CREATE INDEX jobs_array ON seen_jobs (array) WHERE array IS NOT NULL;
CREATE INDEX jobs_watched ON seen_jobs (id) WHERE live OR unrecorded;
CREATE INDEX jobs_phase ON own_jobs (phase);

-- Both together, for reading.
CREATE VIEW jobs AS
SELECT s.*, o.phase, o.cause, o.pool, o.shape, o.tasks, o.workers, o.seconds, o.node_hours,
       o.imbalance, o.actual_imbalance, coalesce(o.priority, 0) AS priority, o.resource_class,
       o.scouts, o.kind, o.share, coalesce(o.time_factor, 1) AS time_factor,
       coalesce(o.phase IN ('in_doubt', 'waiting', 'started'), 0) AS open,
       o.phase IS 'withdrawn' AS withdrawn, coalesce(o.attached, 0) AS attached,
       coalesce(o.fed, 0) AS fed, o.claimed, o.suspended, coalesce(o.pruned, 0) AS pruned
FROM seen_jobs s LEFT JOIN own_jobs o ON o.id = s.id;

-- The bundles of a pool that were published together. See protocol/shelves.py.
CREATE TABLE shelves (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    pool TEXT NOT NULL,
    queue TEXT,
    runners INTEGER NOT NULL,  -- how many it was cut for
    priority INTEGER NOT NULL,
    bundles INTEGER NOT NULL,
    at REAL NOT NULL,
    state TEXT NOT NULL  -- unwritten, open, spent or pruned
);
CREATE INDEX shelves_state ON shelves (state);

CREATE TABLE bundles (
    id INTEGER PRIMARY KEY,
    shelf INTEGER NOT NULL,
    number INTEGER NOT NULL,
    state TEXT NOT NULL,  -- offered, wanted (back), claimed or withdrawn
    size INTEGER NOT NULL,
    gate INTEGER,  -- that it still waits for, as far as is known here
    summary TEXT,  -- these two are kept only until its claim is known
    members TEXT,
    UNIQUE (shelf, number)
);
CREATE INDEX bundles_unclaimed ON bundles (shelf) WHERE state IN ('offered', 'wanted');

ALTER TABLE tasks ADD COLUMN cause TEXT;  -- of its last step
-- Whatever its state, a task may still run while it is in a bundle, and is put in no other.
-- `job` and `node` then name the runner that has claimed it. 0 is a manifest of version 1.
ALTER TABLE tasks ADD COLUMN bundle INTEGER;
ALTER TABLE tasks ADD COLUMN reserved INTEGER;  -- the last attempt number that it may use there
ALTER TABLE tasks ADD COLUMN gated INTEGER;  -- its needs have a gate

UPDATE tasks SET bundle = 0, reserved = serial + (state = 'queued')
WHERE state IN ('queued', 'running')
   OR (id, job) IN (SELECT task, job FROM outbox)
   OR (id, job) IN (SELECT task, job FROM attempts WHERE outcome IS NULL);
UPDATE tasks SET gated = 1 WHERE needs IN (SELECT id FROM needs WHERE gate IS NOT NULL);
CREATE INDEX tasks_gated ON tasks (needs) WHERE gated;

-- Tasks that are wanted back from their bundles.
CREATE TABLE recalls (
    task INTEGER PRIMARY KEY,
    bundle INTEGER NOT NULL,
    stop INTEGER NOT NULL  -- even if it runs
);
REPLACE INTO recalls SELECT t.id, 0, 1 FROM outbox o JOIN tasks t ON t.id = o.task AND t.job = o.job;
DELETE FROM outbox WHERE task IS NOT NULL;

ALTER TABLE waits ADD COLUMN met INTEGER NOT NULL DEFAULT 0;  -- all tasks of that name are done
UPDATE waits SET met = 1
WHERE NOT EXISTS (SELECT 1 FROM tasks t WHERE t.name = waits.name AND +t.state != 'done')
  AND NOT EXISTS (
      SELECT 1 FROM groups g JOIN counts c ON c.grp = g.id
      WHERE g.name = waits.name AND c.n AND c.state != 'done'
  );
CREATE INDEX waits_name ON waits (name, met);
CREATE INDEX waits_unmet ON waits (needs) WHERE NOT met;

ALTER TABLE journals ADD COLUMN fuse INTEGER NOT NULL DEFAULT 0;  -- it left as everything failed
