package drill

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	_ "modernc.org/sqlite" // the drill's database
)

const (
	// poolSize is each instance's share of the database: Levee's default MaxLoads, for both sides.
	poolSize = 32
	// keysPerCost is how many more keys double the simulated cost of a query.
	keysPerCost = 50
	// readers is how many connections SQLite really needs, since a query spends its simulated cost without one.
	readers = 4
)

// A row is what is cached. Its version grows with each write, which is how a stale read shows.
type row struct {
	ID      int64
	Version int64
	Name    string
}

// A database is a table in a SQLite file.
type database struct {
	dir             string
	reading, writer *sql.DB
	selectOne       *sql.Stmt // prepared, so that SQLite's parser does not weigh on the side that asks more often
}

func openDatabase(ctx context.Context) (*database, error) {
	dir, err := os.MkdirTemp("", "levee-drill-")
	if err != nil {
		return nil, err
	}
	path := url.URL{Path: filepath.ToSlash(filepath.Join(dir, "drill.db"))}
	dsn := "file:" + path.EscapedPath() + "?_pragma=busy_timeout(5000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)"
	open := func(connections int) (*sql.DB, error) {
		db, err := sql.Open("sqlite", dsn)
		if err == nil {
			db.SetMaxOpenConns(connections)
			db.SetMaxIdleConns(connections)
		}
		return db, err
	}
	d := &database{dir: dir}
	if d.writer, err = open(1); err == nil {
		d.reading, err = open(readers)
	}
	if err == nil {
		_, err = d.writer.ExecContext(ctx, fmt.Sprintf(`
			CREATE TABLE shop (id INTEGER PRIMARY KEY, version INTEGER NOT NULL, name TEXT NOT NULL);
			WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT %d)
			INSERT INTO shop SELECT 2 * i, 1, 'Shop number ' || i FROM n`, rows))
	}
	if err == nil {
		d.selectOne, err = d.reading.PrepareContext(ctx, `SELECT id, version, name FROM shop WHERE id = ?`)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("make the drill's database: %w", err), d.close())
	}
	return d, nil
}

func (d *database) close() error {
	for _, db := range []*sql.DB{d.reading, d.writer} {
		if db != nil {
			db.Close()
		}
	}
	return os.RemoveAll(d.dir)
}

func (d *database) query(ctx context.Context, ids []int64) (*sql.Rows, error) {
	if len(ids) == 1 {
		return d.selectOne.QueryContext(ctx, ids[0])
	}
	list, err := json.Marshal(ids)
	if err != nil {
		return nil, err
	}
	return d.reading.QueryContext(ctx, `SELECT id, version, name FROM shop WHERE id IN (SELECT value FROM json_each(?))`, string(list))
}

func (d *database) selectRows(ctx context.Context, ids []int64) (map[int64]row, error) {
	result, err := d.query(context.WithoutCancel(ctx), ids) // watching for its end would cost more than the query
	if err != nil {
		return nil, err
	}
	defer result.Close()
	found := make(map[int64]row, len(ids))
	for result.Next() {
		var r row
		if err := result.Scan(&r.ID, &r.Version, &r.Name); err != nil {
			return nil, err
		}
		found[r.ID] = r
	}
	return found, result.Err()
}

func (d *database) selectIDs(ctx context.Context) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		result, err := d.reading.QueryContext(ctx, `SELECT id FROM shop`)
		if err != nil {
			yield(0, err)
			return
		}
		defer result.Close()
		for result.Next() {
			var id int64
			if err := result.Scan(&id); !yield(id, err) {
				return
			}
		}
		if err := result.Err(); err != nil {
			yield(0, err)
		}
	}
}

// A query is one SELECT that reached the database.
type query struct {
	at   time.Duration
	keys int
}

// A meter records the queries of one run, from when it is started.
type meter struct {
	mu      sync.Mutex
	began   time.Time
	queries []query
}

func (m *meter) start() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.began, m.queries = time.Now(), nil
	return m.began
}

func (m *meter) count(keys int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.queries = append(m.queries, query{time.Since(m.began), keys})
}

func (m *meter) recorded() []query {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.queries
}

// A pool is one instance's way to the database. SQLite answers in microseconds, so each statement also
// holds its place in the pool for a simulated cost. As on a database server, a query sees the rows as
// they were when it began, and a write commits when it ends.
type pool struct {
	db     *database
	meter  *meter
	cost   time.Duration
	places chan struct{}
}

func newPool(db *database, m *meter, cost time.Duration) *pool {
	return &pool{db, m, cost, make(chan struct{}, poolSize)}
}

func (p *pool) use(ctx context.Context, statement func() error) error {
	select {
	case p.places <- struct{}{}:
		defer func() { <-p.places }()
		return statement()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *pool) loadMany(ctx context.Context, ids []int64) (found map[int64]row, err error) {
	err = p.use(ctx, func() error {
		p.meter.count(len(ids))
		if found, err = p.db.selectRows(ctx, ids); err != nil {
			return err
		}
		return sleep(ctx, p.cost+p.cost*time.Duration(len(ids)-1)/keysPerCost)
	})
	return found, err
}

func (p *pool) load(ctx context.Context, id int64) (row, error) {
	found, err := p.loadMany(ctx, []int64{id})
	r, exists := found[id]
	if err == nil && !exists {
		err = sql.ErrNoRows
	}
	return r, err
}

func (p *pool) keys(ctx context.Context) iter.Seq2[int64, error] {
	p.meter.count(rows)
	return p.db.selectIDs(ctx)
}

// update changes a row and returns its new version.
func (p *pool) update(ctx context.Context, id int64) (version int64, err error) {
	err = p.use(ctx, func() error {
		if err := sleep(ctx, p.cost); err != nil {
			return err
		}
		return p.db.writer.QueryRowContext(ctx, `UPDATE shop SET version = version + 1 WHERE id = ? RETURNING version`, id).Scan(&version)
	})
	return version, err
}

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
