-- Times are Unix time, durations seconds, and memory MB.

CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);  -- values are JSON

CREATE TABLE actions (
    sequence INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    result BLOB NOT NULL,
    resolved BLOB  -- what to replay in its place, until that is safe in applied/
);

CREATE TABLE events (id INTEGER PRIMARY KEY, at REAL NOT NULL, level TEXT NOT NULL, text TEXT NOT NULL);

-- One `add`.
CREATE TABLE batches (id INTEGER PRIMARY KEY, at REAL NOT NULL, source TEXT NOT NULL, origin TEXT NOT NULL);

CREATE TABLE groups (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    first INTEGER NOT NULL,  -- its tasks' ids lie between these
    last INTEGER NOT NULL
);

-- What tasks that are alike share.
CREATE TABLE needs (
    id INTEGER PRIMARY KEY,
    grp INTEGER NOT NULL,
    label TEXT,
    spec TEXT NOT NULL,
    gate TEXT,  -- for `after`: waiting, blocked or open
    start_by REAL,  -- for --green
    held_until REAL,
    saving REAL
);
CREATE INDEX needs_spec ON needs (spec);
CREATE INDEX needs_gate ON needs (gate) WHERE gate IS NOT NULL;
CREATE INDEX needs_start_by ON needs (start_by) WHERE start_by IS NOT NULL;

CREATE TABLE waits (needs INTEGER NOT NULL, name TEXT NOT NULL, PRIMARY KEY (needs, name));

CREATE TABLE setups (id INTEGER PRIMARY KEY, spec TEXT NOT NULL);

CREATE TABLE tasks (
    id INTEGER PRIMARY KEY,
    command TEXT NOT NULL,
    name TEXT,
    time REAL,
    batch INTEGER NOT NULL,
    grp INTEGER NOT NULL,
    needs INTEGER NOT NULL,
    setup INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT 'pending',
    reason TEXT,
    exit_code INTEGER,
    blocked_by TEXT,  -- plan, after or setbacks
    pilot TEXT,  -- the name of the one job that may run it
    job INTEGER,  -- that holds it, or last did
    node INTEGER,  -- the share of that job
    attempts INTEGER NOT NULL DEFAULT 0,
    serial INTEGER NOT NULL DEFAULT 0,  -- the highest attempt number that is spent
    floor INTEGER NOT NULL DEFAULT 0,  -- attempts up to this number were before a resubmission
    setbacks INTEGER NOT NULL DEFAULT 0,  -- attempts that ended for no fault of its own
    outlasted REAL,
    outgrew INTEGER
);
CREATE INDEX tasks_state ON tasks (state);
CREATE INDEX tasks_job ON tasks (job) WHERE job IS NOT NULL;
CREATE INDEX tasks_name ON tasks (name) WHERE name IS NOT NULL;

-- Kept up to date, so that nothing has to count a million rows.
CREATE TABLE counts (
    grp INTEGER NOT NULL,
    state TEXT NOT NULL,
    n INTEGER NOT NULL,
    PRIMARY KEY (grp, state)
) WITHOUT ROWID;

CREATE TRIGGER tasks_counted AFTER UPDATE OF state ON tasks WHEN old.state != new.state BEGIN
    UPDATE counts SET n = n - 1 WHERE grp = old.grp AND state = old.state;
    UPDATE counts SET n = n + 1 WHERE grp = new.grp AND state = new.state;
END;

CREATE TABLE attempts (
    id INTEGER PRIMARY KEY,
    task INTEGER NOT NULL,
    number INTEGER NOT NULL,
    job INTEGER NOT NULL,
    grp INTEGER NOT NULL,
    node INTEGER NOT NULL,
    worker INTEGER NOT NULL,
    host TEXT,
    cores REAL NOT NULL,
    started REAL NOT NULL,
    ended REAL,
    outcome TEXT,
    exit_code INTEGER,
    reason TEXT,
    cpu_seconds REAL,
    peak_memory REAL,
    UNIQUE (task, number, job)
);
CREATE INDEX attempts_job ON attempts (job);
CREATE INDEX attempts_grp ON attempts (grp);
CREATE INDEX attempts_running ON attempts (job) WHERE outcome IS NULL;

-- Stretches of a node's log.
CREATE TABLE chunks (
    task INTEGER NOT NULL,
    number INTEGER NOT NULL,
    job INTEGER NOT NULL,
    stream INTEGER NOT NULL,
    start INTEGER NOT NULL,
    size INTEGER NOT NULL,
    PRIMARY KEY (task, number, job, stream, start)
) WITHOUT ROWID;

CREATE TABLE jobs (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    state TEXT NOT NULL,
    managed INTEGER NOT NULL,
    live INTEGER NOT NULL DEFAULT 0,  -- may be in the scheduler's queue
    scheduler_id TEXT,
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
    open INTEGER NOT NULL DEFAULT 0,  -- ours, and its journals may still grow
    attached INTEGER NOT NULL DEFAULT 0,  -- the user's own allocation
    claimed REAL,
    seen REAL,  -- when a poll first showed it
    gone REAL,  -- since when it has been absent or ended
    unrecorded INTEGER NOT NULL DEFAULT 0,  -- it has gone, and its last record is still to be got
    withdrawn INTEGER NOT NULL DEFAULT 0,  -- we ended it
    own_wait INTEGER NOT NULL DEFAULT 0,  -- it waited for a reason of the user's own
    out_of_memory INTEGER NOT NULL DEFAULT 0,
    pruned INTEGER NOT NULL DEFAULT 0,
    number TEXT  -- the scheduler's id, less the server's name
);
CREATE INDEX jobs_state ON jobs (state);
CREATE INDEX jobs_name ON jobs (name) WHERE managed;
CREATE INDEX jobs_number ON jobs (number);
CREATE INDEX jobs_array ON jobs (array) WHERE array IS NOT NULL;
CREATE INDEX jobs_watched ON jobs (id) WHERE live OR open OR unrecorded;

CREATE TABLE layouts (job INTEGER PRIMARY KEY, layout BLOB NOT NULL);

CREATE TABLE journals (
    job INTEGER NOT NULL,
    node INTEGER NOT NULL,
    position INTEGER NOT NULL,
    host TEXT,
    began REAL,
    heard REAL,
    left_at REAL,
    PRIMARY KEY (job, node)
);

-- What a job's tasks used, by which its total is shared out.
CREATE TABLE usage (
    job INTEGER NOT NULL,
    needs INTEGER NOT NULL,
    core_seconds REAL NOT NULL,
    PRIMARY KEY (job, needs)
) WITHOUT ROWID;

-- What is still to be told to a job's runners (task) or to the scheduler (no task).
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY,
    job INTEGER NOT NULL,
    task INTEGER,
    attempt INTEGER,
    changes TEXT  -- with no task: submit it again with these, rather than cancel it
);

CREATE TABLE intensity (
    series TEXT NOT NULL,
    at REAL NOT NULL,
    grams REAL NOT NULL,
    forecast INTEGER NOT NULL,
    PRIMARY KEY (series, at)
) WITHOUT ROWID;
