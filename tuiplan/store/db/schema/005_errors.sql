-- The file of an ordinary job's standard error.
ALTER TABLE seen_jobs ADD COLUMN errors TEXT;
