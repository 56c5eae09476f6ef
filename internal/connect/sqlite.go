package connect

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const busyTimeout = 10 * time.Second

// driverDSN matches the drivers' own connection strings, and URLs with a slip in them.
var driverDSN = regexp.MustCompile(`(?is)^[a-z]{2,}:|^:memory:$|:.*@|@(tcp|unix)\(|\b(host|dbname|password|pwd)\s*=`)

// isFilePath keeps a connection string from becoming the name of a new file, password and all.
func isFilePath(address string) bool {
	return address != "" && !driverDSN.MatchString(address[len(filepath.VolumeName(address)):])
}

// openSQLite opens a file that other processes may use too. Transactions take the write lock as they
// begin, because one that asks for it after reading fails at once if another has written meanwhile.
func openSQLite(ctx context.Context, path string, mode Mode) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// SQLite would only say "unable to open database file".
	required := path
	if mode == MayCreate {
		required = filepath.Dir(path)
	}
	if _, err := os.Stat(required); err != nil {
		return nil, err
	}

	dsn := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: fmt.Sprintf("_txlock=immediate&_pragma=busy_timeout(%d)", busyTimeout.Milliseconds()),
	}
	db, err := sql.Open("sqlite", dsn.String())
	if err != nil {
		return nil, err
	}
	if err := enableWAL(ctx, db); err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

// enableWAL lets readers work beside a writer. The file remembers it.
// Two processes that switch at once collide, and the busy timeout does not cover that.
func enableWAL(ctx context.Context, db *sql.DB) error {
	deadline := time.Now().Add(busyTimeout)
	for {
		_, err := db.ExecContext(ctx, "PRAGMA journal_mode = WAL")
		failure, ok := errors.AsType[*sqlite.Error](err)
		if !ok || failure.Code()&0xff != sqlite3.SQLITE_BUSY || time.Now().After(deadline) {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}
