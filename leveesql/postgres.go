package leveesql

import (
	"context"
	"database/sql"
	_ "embed"
	"strings"
)

//go:embed postgres.sql
var postgresInstall string

var postgres = engine{
	hex: `encode(substr(CASE WHEN pg_typeof({}) = 'bytea'::regtype THEN {}::text::bytea ` +
		`ELSE convert_to({}::text, 'UTF8') END, 1, 1025), 'hex')`,
	concat:    pipes,
	spaced:    concatWS,
	schemas:   true,
	findTable: `SELECT 'found' WHERE to_regclass(quote_ident($1)) IS NOT NULL`,
	lock:      []string{"BEGIN ISOLATION LEVEL READ COMMITTED", "SELECT pg_advisory_xact_lock(x'6c65766565'::bigint)"}, // "levee"
	unlock:    []string{"COMMIT"},
	install:   postgresTriggers,
	remove:    postgresDrop,
	apply: func(ctx context.Context, conn *sql.Conn, p plan) error {
		return execAll(ctx, conn, postgresTriggers(p))
	},
	clear: func(ctx context.Context, conn *sql.Conn, p plan) error { return execAll(ctx, conn, postgresDrop(p)) },
}

func postgresTriggers(p plan) []string {
	var cases strings.Builder
	for _, event := range events {
		cases.WriteString("  WHEN '" + event.name + "' THEN levee_refs := " + p.refs(event.rows...) + ";\n")
	}
	body := `
DECLARE levee_refs text := ` + p.widest() + `;
BEGIN
 BEGIN
  CASE TG_OP
` + cases.String() + `  ELSE NULL;
  END CASE;
 EXCEPTION WHEN OTHERS THEN
  RAISE WARNING 'levee: a trigger on % invalidates too much until it is installed again: %', TG_TABLE_NAME, SQLERRM;
 END;
 ` + p.insert() + ` VALUES (levee_refs);
 RETURN NULL;
END`
	block := strings.NewReplacer("{prefix}", p.prefix(), "{table}", dollars(p.table()), "{body}", dollars(body)).Replace(postgresInstall)
	return []string{"DO " + dollars("\n"+block)}
}

// The triggers go with their function.
func postgresDrop(p plan) []string {
	return []string{"DROP FUNCTION IF EXISTS " + p.prefix() + "record() CASCADE"}
}

// dollars quotes text with a mark that it can't contain.
func dollars(text string) string {
	mark := "$q" + digest(text) + "$"
	return mark + text + mark
}
