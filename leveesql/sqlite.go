package leveesql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

var sqlite = engine{
	hex:    `CASE WHEN {} IS NOT NULL THEN substr(hex({}), 1, 2050) END`,
	concat: pipes,
	spaced: func(words []string) string {
		return "coalesce(" + strings.Join(words, ", '')\n    || ' ' || coalesce(") + ", '')"
	},
	findTable: `SELECT name FROM sqlite_master WHERE type = 'table' AND name = ?`,
	lock:      []string{"BEGIN IMMEDIATE"},
	unlock:    []string{"COMMIT"},
	install:   func(p plan) []string { return append(sqliteDrop(p), sqliteTriggers(p)...) },
	remove:    sqliteDrop,
	apply:     sqliteApply,
	clear:     func(ctx context.Context, conn *sql.Conn, p plan) error { return execAll(ctx, conn, sqliteDrop(p)) },
}

func sqliteTrigger(p plan, timing, event, rows string) string {
	return fmt.Sprintf("CREATE TRIGGER %s %s %s ON %s BEGIN\n  %s %s;\nEND",
		sqliteName(p, timing, event), timing, event, p.table(), p.insert(), rows)
}

func sqliteName(p plan, timing, event string) string {
	return p.prefix() + strings.ToLower(timing+"_"+event)
}

func sqliteTriggers(p plan) (statements []string) {
	for _, event := range events {
		statements = append(statements, sqliteTrigger(p, "AFTER", event.name, "VALUES ("+p.refs(event.rows...)+")"))
	}
	return statements
}

func sqliteDrop(p plan) (statements []string) {
	for _, event := range events {
		statements = append(statements, "DROP TRIGGER IF EXISTS "+sqliteName(p, "AFTER", event.name))
		if event.name != "DELETE" {
			statements = append(statements, "DROP TRIGGER IF EXISTS "+sqliteName(p, "BEFORE", event.name))
		}
	}
	return statements
}

func sqliteApply(ctx context.Context, conn *sql.Conn, p plan) error {
	var encoding string
	if err := conn.QueryRowContext(ctx, "PRAGMA encoding").Scan(&encoding); err != nil {
		return err
	}
	if encoding != "UTF-8" {
		return errors.New("the database's text must be UTF-8, not " + encoding)
	}
	replaces, err := replaceTriggers(ctx, conn, p)
	if err != nil {
		return err
	}
	wanted := append(sqliteTriggers(p), replaces...)
	old, err := column(ctx, conn, `SELECT sql FROM sqlite_master WHERE type = 'trigger' AND instr(name, ?) = 1 ORDER BY sql`, p.prefix())
	if slices.Sort(wanted); err != nil || slices.Equal(old, wanted) {
		return err
	}
	return execAll(ctx, conn, append(sqliteDrop(p), wanted...))
}

// replaceTriggers returns triggers for the rows that REPLACE deletes, for which SQLite fires none:
// those that the new row collides with, on the rowid or on a unique index of columns.
func replaceTriggers(ctx context.Context, conn *sql.Conn, p plan) ([]string, error) {
	rows, err := catalog(ctx, conn, `
		SELECT i.name, c.name, c.coll FROM pragma_index_list(?1) AS i, pragma_index_xinfo(i.name) AS c
		WHERE i."unique" AND c.key AND NOT EXISTS (SELECT 1 FROM pragma_index_info(i.name) WHERE name IS NULL)
		UNION ALL
		SELECT '', name, 'BINARY' FROM pragma_table_info(?1)
		WHERE pk AND NOT EXISTS (SELECT 1 FROM pragma_index_list(?1) WHERE origin = 'pk')`, p.Table)
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	indexes := make(map[string][]string)
	for _, row := range rows {
		indexes[row[0]] = append(indexes[row[0]], fmt.Sprintf("t0.%s = NEW.%[1]s COLLATE %s", p.quote(row[1]), p.quote(row[2])))
	}
	var inserted, updated []string
	for _, name := range slices.Sorted(maps.Keys(indexes)) {
		var same []string
		for _, row := range rows {
			if row[0] == name {
				same = append(same, fmt.Sprintf("OLD.%s IS NEW.%[1]s COLLATE BINARY", p.quote(row[1])))
			}
		}
		query := fmt.Sprintf("SELECT %s FROM %s AS t0 WHERE %s", p.refs("t0"), p.table(), strings.Join(indexes[name], " AND "))
		inserted, updated = append(inserted, query), append(updated, query+" AND NOT ("+strings.Join(same, " AND ")+")")
	}
	const and = "\n  UNION ALL "
	return []string{
		sqliteTrigger(p, "BEFORE", "INSERT", strings.Join(inserted, and)),
		sqliteTrigger(p, "BEFORE", "UPDATE", strings.Join(updated, and)),
	}, nil
}
