package leveesql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
)

// mysqlText is a value's text. COALESCE drops a column's ZEROFILL.
const mysqlText = "CONCAT(COALESCE({}, NULL))"

var mysql = engine{
	hex: "LEFT(IF(CHARSET(" + mysqlText + ") = 'binary', HEX(" + mysqlText + "), " +
		"HEX(CONVERT(" + mysqlText + " USING utf8mb4))), 2050)",
	concat:    func(pieces []string) string { return "CONCAT(" + strings.Join(pieces, ", ") + ")" },
	spaced:    concatWS,
	findTable: `SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = ?`,
	lock:      []string{"DO GET_LOCK(CONCAT('levee ', LEFT(DATABASE(), 50)), 86400)"},
	unlock:    []string{"DO RELEASE_LOCK(CONCAT('levee ', LEFT(DATABASE(), 50)))"},
	install: func(p plan) (statements []string) {
		for _, definition := range mysqlTriggers(p) {
			statements = append(statements, mysqlCreate(p, definition))
		}
		return statements
	},
	remove: func(p plan) (statements []string) {
		for _, definition := range mysqlTriggers(p) {
			statements = append(statements, "DROP TRIGGER IF EXISTS "+mysqlName(p, definition))
		}
		return statements
	},
	apply: func(ctx context.Context, conn *sql.Conn, p plan) error {
		cascades, err := cascadeTriggers(ctx, conn, p)
		if err != nil {
			return err
		}
		return mysqlReplace(ctx, conn, p, append(mysqlTriggers(p), cascades...))
	},
	clear: func(ctx context.Context, conn *sql.Conn, p plan) error { return mysqlReplace(ctx, conn, p, nil) },
}

// mysqlTriggers returns the triggers' definitions. Each is one statement, so a script needs no DELIMITER.
func mysqlTriggers(p plan) (definitions []string) {
	for _, event := range events {
		definitions = append(definitions, fmt.Sprintf("AFTER %s ON %s FOR EACH ROW\n  %s VALUES (%s)",
			event.name, p.table(), p.insert(), p.refs(event.rows...)))
	}
	return definitions
}

// mysqlName names a trigger after its definition. DDL has no transactions here, so a changed trigger
// is created beside the old one, which is dropped afterwards.
func mysqlName(p plan, definition string) string { return p.prefix() + digest(definition) }

func mysqlCreate(p plan, definition string) string {
	return "CREATE TRIGGER IF NOT EXISTS " + mysqlName(p, definition) + " " + definition
}

func mysqlReplace(ctx context.Context, conn *sql.Conn, p plan, definitions []string) error {
	old, err := column(ctx, conn, `SELECT trigger_name FROM information_schema.triggers
		WHERE trigger_schema = DATABASE() AND INSTR(trigger_name, ?) = 1`, p.prefix())
	if err != nil {
		return err
	}
	var statements, names []string
	for _, definition := range definitions {
		name := mysqlName(p, definition)
		if names = append(names, name); !slices.Contains(old, name) {
			statements = append(statements, mysqlCreate(p, definition))
		}
	}
	for _, name := range old {
		if !slices.Contains(names, name) {
			statements = append(statements, "DROP TRIGGER IF EXISTS "+p.quote(name))
		}
	}
	return execAll(ctx, conn, statements)
}
