"""The ledger's tables. A released migration never changes; a new one is appended."""

MIGRATIONS = (
    """
    CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);

    CREATE TABLE approvals (
        bead TEXT PRIMARY KEY,
        substation TEXT NOT NULL,
        revision TEXT NOT NULL,
        actor TEXT NOT NULL,
        at REAL NOT NULL,
        paused INTEGER NOT NULL,
        waived TEXT NOT NULL,
        waiver_reason TEXT NOT NULL,
        used INTEGER NOT NULL
    );

    -- What a session began with. Its state is kept apart, so that a transition never rewrites a long bead.
    CREATE TABLE sessions (
        id TEXT PRIMARY KEY,
        bead TEXT NOT NULL,
        substation TEXT NOT NULL,
        revision TEXT NOT NULL,
        priority INTEGER NOT NULL,
        assignee TEXT NOT NULL,
        started_at REAL NOT NULL,
        ended_at REAL,
        result TEXT,
        circuit TEXT NOT NULL,
        bead_order TEXT NOT NULL
    );
    CREATE UNIQUE INDEX one_live_session_per_bead ON sessions (bead) WHERE ended_at IS NULL;
    CREATE INDEX sessions_by_bead ON sessions (bead);
    CREATE INDEX sessions_by_end ON sessions (ended_at) WHERE ended_at IS NOT NULL;
    CREATE TABLE session_states (session TEXT PRIMARY KEY REFERENCES sessions, state TEXT NOT NULL);

    -- An attempt with a `model` is a paid call. A `cost_usd` of NULL is unknown. A verb's call has no session.
    CREATE TABLE attempts (
        session TEXT REFERENCES sessions,
        number INTEGER NOT NULL,
        bead TEXT NOT NULL,
        step TEXT NOT NULL,
        round INTEGER NOT NULL,
        started_at REAL NOT NULL,
        ended_at REAL,
        tier TEXT,
        model TEXT,
        cost_usd REAL,
        forgiven INTEGER NOT NULL DEFAULT 0,
        usage TEXT,
        outcome TEXT,
        PRIMARY KEY (session, number)
    );
    CREATE UNIQUE INDEX one_running_attempt_per_step ON attempts (session, step) WHERE ended_at IS NULL;
    CREATE INDEX calls_by_time ON attempts (started_at, cost_usd) WHERE model IS NOT NULL;
    CREATE INDEX calls_by_bead ON attempts (bead) WHERE model IS NOT NULL;

    CREATE TABLE gates (
        number INTEGER PRIMARY KEY,
        session TEXT NOT NULL REFERENCES sessions,
        bead TEXT NOT NULL,
        step TEXT NOT NULL,
        opened_at REAL NOT NULL,
        closed_at REAL,
        cause TEXT NOT NULL
    );
    CREATE UNIQUE INDEX one_open_gate_per_step ON gates (session, step) WHERE closed_at IS NULL;

    CREATE TABLE holds (resource TEXT PRIMARY KEY, strikes INTEGER NOT NULL, hold TEXT NOT NULL);

    CREATE TABLE intents (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        intent TEXT NOT NULL,
        answer TEXT
    );
    CREATE INDEX unanswered_intents ON intents (number) WHERE answer IS NULL;

    CREATE TABLE events (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        at REAL NOT NULL,
        kind TEXT NOT NULL,
        bead TEXT,
        session TEXT,
        step TEXT,
        message TEXT NOT NULL,
        details TEXT NOT NULL
    );
    CREATE INDEX events_by_bead ON events (bead);
    CREATE INDEX events_by_session ON events (session)
    """,
    # No table changes. Sessions now hold steps and stacks that release 0.1 would misread, so it has to refuse them.
    "-- Format 2",
)
