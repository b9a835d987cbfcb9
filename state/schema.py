"""The layout of the state file."""

VERSION = 1
DECIDING = "facts", "cases", "changes", "requests", "charges", "spend"  # the other tables are history

SCHEMA = f"""
CREATE TABLE facts (name TEXT PRIMARY KEY, body BLOB NOT NULL) WITHOUT ROWID;

CREATE TABLE events (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, wall REAL NOT NULL, kind TEXT NOT NULL, incident TEXT,
    body BLOB NOT NULL);
CREATE INDEX events_by_incident ON events (incident) WHERE incident IS NOT NULL;
CREATE INDEX events_by_kind ON events (kind, wall);

CREATE TABLE cases (
    id TEXT PRIMARY KEY, rule TEXT NOT NULL, key TEXT NOT NULL, live INTEGER NOT NULL, at REAL NOT NULL,
    body BLOB NOT NULL);
CREATE INDEX live_cases ON cases (at) WHERE live;
CREATE INDEX cases_by_problem ON cases (rule, key, at);
CREATE INDEX cases_by_time ON cases (at);

CREATE TABLE changes (
    id TEXT PRIMARY KEY, rule TEXT NOT NULL, key TEXT NOT NULL, live INTEGER NOT NULL, at REAL NOT NULL,
    body BLOB NOT NULL);
CREATE INDEX live_changes ON changes (at) WHERE live;
CREATE INDEX changes_by_time ON changes (at);

CREATE TABLE requests (id TEXT NOT NULL UNIQUE, at REAL NOT NULL, body BLOB NOT NULL, answer BLOB);
CREATE INDEX open_requests ON requests (at) WHERE answer IS NULL;

CREATE TABLE charges (
    id INTEGER PRIMARY KEY, day INTEGER NOT NULL, root TEXT NOT NULL, run TEXT NOT NULL,
    nano INTEGER NOT NULL, until REAL NOT NULL);
CREATE INDEX charges_by_root ON charges (root);

CREATE TABLE spend (
    day INTEGER NOT NULL, date TEXT NOT NULL, rule TEXT NOT NULL, model TEXT NOT NULL,
    calls INTEGER NOT NULL, nano INTEGER NOT NULL, tokens_in INTEGER NOT NULL, tokens_out INTEGER NOT NULL,
    PRIMARY KEY (day, rule, model)) WITHOUT ROWID;

CREATE TABLE samples (
    name TEXT NOT NULL, key TEXT NOT NULL, wall INTEGER NOT NULL, low REAL NOT NULL, high REAL NOT NULL,
    PRIMARY KEY (name, key, wall)) WITHOUT ROWID;

PRAGMA user_version = {VERSION};
"""
