-- Format 3. Times are seconds since 1970, UTC. A sample is known by its ordinal in its pool.

CREATE TABLE pools (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    metric TEXT NOT NULL,
    task TEXT NOT NULL,
    budget INTEGER,                       -- NULL: no limit
    spent INTEGER NOT NULL DEFAULT 0,
    ordinals INTEGER NOT NULL DEFAULT 0,  -- how many are in use, deleted samples' too
    labeled_at REAL NOT NULL DEFAULT 0,   -- when the labels last changed
    purged INTEGER NOT NULL DEFAULT 0     -- ordinals of deleted samples that have left the segments
);

CREATE TABLE models (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    pool INTEGER NOT NULL REFERENCES pools ON DELETE CASCADE,
    name TEXT NOT NULL,
    classes TEXT NOT NULL,                -- JSON, ascending: the order of the stored columns
    members INTEGER NOT NULL,             -- 0: not a committee
    pushed_at REAL NOT NULL,
    named INTEGER NOT NULL DEFAULT 0,     -- 0: pushed without classes=, so they are 0, 1, ...
    UNIQUE (pool, name)
);

CREATE TABLE segments (
    file TEXT PRIMARY KEY,
    pool INTEGER NOT NULL REFERENCES pools ON DELETE CASCADE,
    model INTEGER REFERENCES models ON DELETE CASCADE,  -- NULL: the pool's samples
    position INTEGER NOT NULL,            -- the highest wins
    runs BLOB NOT NULL,                   -- int64 starts, then lengths, of its ordinals
    checksum TEXT NOT NULL                -- XXH3, 64 bits, of the whole file
);
CREATE INDEX segments_by_owner ON segments (pool, model, position);

CREATE TABLE batches (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    pool INTEGER NOT NULL REFERENCES pools ON DELETE CASCADE,
    name TEXT NOT NULL,
    arguments TEXT NOT NULL,              -- JSON
    report TEXT NOT NULL,                 -- JSON
    created_at REAL NOT NULL,
    expires_at REAL,
    ordinals BLOB NOT NULL,               -- int64, in pick order; -1 for some deleted samples
    scores BLOB NOT NULL,                 -- float64
    ids TEXT NOT NULL,                    -- JSON, so that a batch outlives its samples
    refunded INTEGER NOT NULL DEFAULT 0,  -- its size less this is its share of the pool's `spent`
    UNIQUE (pool, name)
);

-- A stream is a batch that grows. Its settings are that batch's arguments.
CREATE TABLE streams (
    batch INTEGER PRIMARY KEY REFERENCES batches ON DELETE CASCADE,
    seen INTEGER NOT NULL,
    asked INTEGER NOT NULL,
    threshold REAL NOT NULL,
    recent BLOB NOT NULL                  -- float64 scores, oldest first
);

-- The proxy behind a pool's last batch that had one. The next starts from it.
CREATE TABLE proxies (
    pool INTEGER PRIMARY KEY REFERENCES pools ON DELETE CASCADE,
    classes TEXT NOT NULL,                -- JSON
    weights BLOB NOT NULL,                -- float32, a row for each class
    training TEXT NOT NULL DEFAULT ''     -- a digest of what it was fitted on
);

-- An ordinal without a mark is available and was never handed out or, if no segment of the pool's
-- samples holds it, was deleted.
CREATE TABLE marks (
    pool INTEGER NOT NULL REFERENCES pools ON DELETE CASCADE,
    ordinal INTEGER NOT NULL,
    state INTEGER NOT NULL,               -- 0 available, 1 pending, 2 labeled, 3 excluded, 4 deleted
    label TEXT,                           -- JSON
    labeled_at REAL,
    batch INTEGER,                        -- the last that handed it out
    refunded INTEGER NOT NULL DEFAULT 0,  -- 1: a late label is charged
    expires_at REAL,
    id TEXT,                              -- JSON, beside a label, so that it outlives a damaged segment
    PRIMARY KEY (pool, ordinal)
) WITHOUT ROWID;
CREATE INDEX marks_by_expiry ON marks (pool, expires_at) WHERE expires_at IS NOT NULL;

CREATE INDEX marks_with_labels ON marks (pool) WHERE label != '[]';

-- Finished writes, so that a retry changes nothing.
CREATE TABLE requests (
    id TEXT PRIMARY KEY,
    changed INTEGER NOT NULL,
    finished_at REAL NOT NULL,
    answer BLOB                           -- of an offer: a byte for each id
) WITHOUT ROWID;
CREATE INDEX requests_by_age ON requests (finished_at);
