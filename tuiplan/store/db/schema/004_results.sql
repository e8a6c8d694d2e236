ALTER TABLE tasks ADD COLUMN parameters TEXT;  -- a JSON object: its row, or its sweep's values

-- Beside `usage`: the attempts whose CPU time is known, so that no report has to read them all.
CREATE TABLE cpu_usage (
    job INTEGER NOT NULL,
    needs INTEGER NOT NULL,
    core_seconds REAL NOT NULL,
    cpu_seconds REAL NOT NULL,
    PRIMARY KEY (job, needs)
) WITHOUT ROWID;

-- The same rows from the attempts themselves. An export holds only those.
CREATE VIEW cpu_of_attempts AS
SELECT a.job, t.needs, total(a.cores * (a.ended - a.started)), total(a.cpu_seconds)
FROM attempts a JOIN tasks t ON t.id = a.task
WHERE a.cpu_seconds IS NOT NULL AND a.ended IS NOT NULL GROUP BY 1, 2;

INSERT INTO cpu_usage SELECT * FROM cpu_of_attempts;

CREATE TRIGGER cpu_counted AFTER UPDATE OF cpu_seconds ON attempts
WHEN old.cpu_seconds IS NULL AND new.cpu_seconds IS NOT NULL AND new.ended IS NOT NULL BEGIN
    INSERT INTO cpu_usage
    SELECT new.job, needs, new.cores * (new.ended - new.started), new.cpu_seconds
    FROM tasks WHERE id = new.task
    ON CONFLICT (job, needs) DO UPDATE
    SET core_seconds = core_seconds + excluded.core_seconds,
        cpu_seconds = cpu_seconds + excluded.cpu_seconds;
END;
