-- +goose Up
CREATE TABLE IF NOT EXISTS tb_shop (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    name        TEXT NOT NULL,
    type_id     INTEGER NOT NULL,
    images      TEXT NOT NULL,
    area        TEXT,
    address     TEXT NOT NULL,
    x           REAL NOT NULL,
    y           REAL NOT NULL,
    avg_price   INTEGER,
    sold        INTEGER NOT NULL,
    comments    INTEGER NOT NULL,
    score       INTEGER NOT NULL,
    open_hours  TEXT,
    create_time TIMESTAMP DEFAULT CURRENT_TIMESTAMP,
    update_time TIMESTAMP DEFAULT CURRENT_TIMESTAMP
);
CREATE INDEX IF NOT EXISTS tb_shop_by_type ON tb_shop (type_id);

CREATE TABLE IF NOT EXISTS tb_shop_type (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    name        TEXT,
    icon        TEXT,
    sort        INTEGER,
    create_time TIMESTAMP DEFAULT CURRENT_TIMESTAMP,
    update_time TIMESTAMP DEFAULT CURRENT_TIMESTAMP
);

CREATE TABLE IF NOT EXISTS smbms_user (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    userCode TEXT NOT NULL,
    userName TEXT NOT NULL,
    userRole INTEGER NOT NULL
);
CREATE UNIQUE INDEX IF NOT EXISTS smbms_user_by_code ON smbms_user (lower(userCode));

CREATE TABLE shopd_lock (name TEXT PRIMARY KEY);
INSERT INTO shopd_lock VALUES ('user codes');
