-- Names, groups and brakes belong to a campaign. store/upgrades.py places what is there already.

CREATE TABLE campaigns (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    directory TEXT NOT NULL,  -- the real path of its first `add`
    implied INTEGER NOT NULL,  -- tasks that name no campaign join it, if they come from there
    edits INTEGER NOT NULL DEFAULT 0,  -- actions that have changed its tasks
    paused TEXT,  -- why
    by_user INTEGER NOT NULL DEFAULT 0,
    forgiven INTEGER NOT NULL DEFAULT 0,  -- attempts up to this one trip no brake
    max_failures INTEGER,
    on_end TEXT,
    origin TEXT,  -- where that runs
    began REAL,  -- when it was last given work
    resumed REAL NOT NULL DEFAULT 0,
    told TEXT,  -- the last end or pause that was announced
    trouble TEXT  -- what went wrong with that
);

CREATE TEMPORARY TABLE old_groups AS SELECT * FROM groups;
DROP TABLE groups;
CREATE TABLE groups (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    first INTEGER NOT NULL,  -- its tasks' ids lie between these
    last INTEGER NOT NULL,
    campaign INTEGER,
    UNIQUE (name, campaign)
);
INSERT INTO groups SELECT *, NULL FROM old_groups;
DROP TABLE old_groups;
CREATE INDEX groups_campaign ON groups (campaign);

-- A task file, or another way in such as the command line, over all the times that it was added.
CREATE TABLE files (
    id INTEGER PRIMARY KEY,
    campaign INTEGER NOT NULL,
    path TEXT NOT NULL,
    max_running INTEGER,
    UNIQUE (campaign, path)
);
CREATE INDEX files_limited ON files (id) WHERE max_running IS NOT NULL;
ALTER TABLE batches ADD COLUMN file INTEGER;
CREATE INDEX batches_file ON batches (file);

-- 1: its file no longer has it, so nothing waits for it. 2: it is also in no listing or count.
ALTER TABLE tasks ADD COLUMN aside INTEGER;
CREATE INDEX tasks_aside ON tasks (aside) WHERE aside IS NOT NULL;
ALTER TABLE counts ADD COLUMN aside INTEGER NOT NULL DEFAULT 0;  -- those of n that have 1 there

DROP TRIGGER tasks_counted;
CREATE TRIGGER tasks_counted AFTER UPDATE OF state, aside, grp ON tasks
WHEN old.state != new.state OR old.aside IS NOT new.aside OR old.grp != new.grp BEGIN
    UPDATE counts SET n = n - (old.aside IS NOT 2), aside = aside - (old.aside IS 1)
    WHERE grp = old.grp AND state = old.state;
    UPDATE counts SET n = n + (new.aside IS NOT 2), aside = aside + (new.aside IS 1)
    WHERE grp = new.grp AND state = new.state;
END;

-- Where the name is looked up: in this campaign; 0, in the whole home; -1, among the outputs.
ALTER TABLE waits ADD COLUMN scope INTEGER;
ALTER TABLE waits ADD COLUMN any_end INTEGER NOT NULL DEFAULT 0;  -- it is from `after_any`

-- The last task to claim each file. The row outlives the claim, as the file may be half-written.
CREATE TABLE outputs (
    path TEXT PRIMARY KEY,
    task INTEGER NOT NULL,
    claimed INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX outputs_task ON outputs (task);

-- Commands that were started to announce an end or a pause, until their exit status is known.
CREATE TABLE notices (
    name TEXT PRIMARY KEY,
    campaign INTEGER NOT NULL,
    what TEXT NOT NULL,
    at REAL NOT NULL,
    overdue INTEGER NOT NULL DEFAULT 0
);
