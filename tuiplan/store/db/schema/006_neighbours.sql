-- Why a task must be the only one in its job, where that was found out and not asked for.
ALTER TABLE tasks ADD COLUMN alone TEXT;
-- Tasks whose jobs keep dying are split into cohorts, and share jobs only within their own.
ALTER TABLE tasks ADD COLUMN cohort INTEGER;
-- The first attempt that its bundle may make. A record of an earlier one is of an earlier bundle.
ALTER TABLE tasks ADD COLUMN entered INTEGER NOT NULL DEFAULT 0;

ALTER TABLE attempts ADD COLUMN output_cut INTEGER NOT NULL DEFAULT 0;  -- at max_output
ALTER TABLE attempts ADD COLUMN job_died INTEGER NOT NULL DEFAULT 0;  -- its job ended early under it

-- Kinds, so that nothing is decided by the words of a reason or an event.
ALTER TABLE attempts ADD COLUMN how TEXT;
UPDATE attempts SET how = 'signalled' WHERE outcome = 'failed' AND reason LIKE 'killed by signal %';
UPDATE attempts SET how = 'job_ended' WHERE outcome = 'interrupted' AND reason = 'the job was ended';
ALTER TABLE seen_jobs ADD COLUMN preempted INTEGER NOT NULL DEFAULT 0;
UPDATE seen_jobs SET preempted = 1 WHERE reason = 'it was preempted';
ALTER TABLE events ADD COLUMN kind TEXT;  -- only new events are looked at for theirs

-- The versions of a shelf's label and of a job's manifest. 2 also stands for 1.
ALTER TABLE shelves ADD COLUMN version INTEGER NOT NULL DEFAULT 2;
ALTER TABLE own_jobs ADD COLUMN version INTEGER NOT NULL DEFAULT 2;

-- Pools have new names, which earlier runners do not draw from, so the next tick plans anew.
DELETE FROM settings WHERE key = 'planned_with';
