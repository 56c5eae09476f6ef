package leveesql_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/levee/levee"
	"github.com/levee/levee/leveesql"
)

type Shop struct {
	ID     int64
	Code   string
	TypeID int64
}

// openShops returns a SQLite database with one shop and an outbox, and a client that needs no Redis.
func openShops() (client *levee.Client, pool *sql.DB, closeAll func()) {
	dir, err := os.MkdirTemp("", "shops")
	must(err)
	pool, err = sql.Open("sqlite", filepath.Join(dir, "shops.db")+"?_pragma=busy_timeout(5000)&_txlock=immediate")
	must(err)
	_, err = pool.Exec(`PRAGMA journal_mode = WAL;
		CREATE TABLE shop (id INTEGER PRIMARY KEY, code TEXT UNIQUE, type_id INTEGER);
		INSERT INTO shop VALUES (1, 'ada', 1)`)
	must(err)
	must(leveesql.Outbox{Dialect: leveesql.SQLite}.Install(context.Background(), pool))
	client, err = levee.Open(levee.Options{})
	must(err)
	return client, pool, func() { client.Close(); pool.Close(); os.RemoveAll(dir) }
}

func cacheShops(client *levee.Client, pool *sql.DB) (*leveesql.DB, *levee.Cache[int64, Shop]) {
	db, err := leveesql.New(client, pool, leveesql.Options{Dialect: leveesql.SQLite})
	must(err)
	shops, err := levee.New(client, levee.Config[int64, Shop]{
		Name: "shop",
		TTL:  time.Hour,
		Load: func(ctx context.Context, id int64) (s Shop, err error) {
			row := db.Querier(ctx).QueryRowContext(ctx, "SELECT id, code, type_id FROM shop WHERE id = ?", id)
			err = row.Scan(&s.ID, &s.Code, &s.TypeID)
			return s, err
		},
	})
	must(err)
	return db, shops
}

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	client, pool, closeAll := openShops()
	defer closeAll()
	defer stop()

	outbox := leveesql.Outbox{Dialect: leveesql.SQLite}
	if err := outbox.Install(ctx, pool); err != nil {
		log.Fatal(err)
	}
	db, err := leveesql.New(client, pool, leveesql.Options{Dialect: leveesql.SQLite})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	go func() { _ = db.Relay(ctx) }()

	_, shops := cacheShops(client, pool)
	fmt.Println(shops.Get(ctx, 2))

	err = db.Tx(ctx, func(ctx context.Context, tx *leveesql.Tx) error {
		result, err := tx.ExecContext(ctx, "INSERT INTO shop (code, type_id) VALUES ('bo', 1)")
		if err != nil {
			return err
		}
		id, err := result.LastInsertId()
		tx.Changed(shops.Ref(id))
		return err
	})
	must(err)
	fmt.Println(shops.Get(ctx, 2))
	// Output:
	// {0  0} levee: cache "shop": not found
	// {2 bo 1} <nil>
}

func ExampleDB_Record() {
	ctx := context.Background()
	client, pool, closeAll := openShops()
	defer closeAll()
	db, shops := cacheShops(client, pool)
	defer db.Close()
	fmt.Println(shops.Get(ctx, 1))

	tx, err := pool.BeginTx(ctx, nil)
	must(err)
	defer tx.Rollback()
	_, err = tx.ExecContext(ctx, "UPDATE shop SET type_id = 2 WHERE id = 1")
	must(err)

	receipt, err := db.Record(ctx, tx, shops.Ref(1))
	if err != nil {
		log.Fatal(err)
	}
	if err := tx.Commit(); err != nil {
		log.Fatal(err)
	}
	if err := db.Deliver(ctx, receipt); err != nil {
		log.Print("committed, and left to the relay: ", err)
	}
	fmt.Println(shops.Get(ctx, 1))
	// Output:
	// {1 ada 1} <nil>
	// {1 ada 2} <nil>
}

func ExampleOutbox_Install() {
	ctx, stop := context.WithCancel(context.Background())
	client, pool, closeAll := openShops()
	defer closeAll()
	defer stop()
	db, shops := cacheShops(client, pool)
	outbox := leveesql.Outbox{Dialect: leveesql.SQLite}

	err := outbox.Install(ctx, pool, leveesql.Trigger{
		Table: "shop",
		Keys: []leveesql.Key{
			{Cache: "shop", Columns: []string{"id"}},
			{Cache: "shop-by-code", Columns: []string{"lower({code})"}},
		},
		Tags: []leveesql.Tag{{Prefix: "shop-type:", Column: "type_id"}},
	})
	must(err)
	go func() { _ = db.Relay(ctx) }()

	shop, err := shops.Get(ctx, 1)
	must(err)
	_, err = pool.Exec("UPDATE shop SET code = 'ava'") // as any program might
	for ; err == nil && shop.Code == "ada"; shop, err = shops.Get(ctx, 1) {
		time.Sleep(10 * time.Millisecond)
	}
	fmt.Println(shop, err)
	// Output: {1 ava 1} <nil>
}

func ExampleOutbox_Schema() {
	schema, err := leveesql.Outbox{Dialect: leveesql.MySQL}.Schema()
	must(err)
	fmt.Print(schema)
	// Output:
	// -- Levee's outbox, version 1.
	// CREATE TABLE IF NOT EXISTS `levee_outbox` (
	//   id   BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
	//   due  BIGINT NOT NULL DEFAULT 0,
	//   refs MEDIUMBLOB NOT NULL
	// ) ENGINE = InnoDB;
}

func Example_lists() {
	ctx := context.Background()
	client, pool, closeAll := openShops()
	defer closeAll()
	db, shops := cacheShops(client, pool)
	defer db.Close()
	type Page struct{ TypeID, Number int64 }
	loadPage := func(ctx context.Context, p Page) (codes string, err error) {
		err = pool.QueryRowContext(ctx, `SELECT coalesce(group_concat(code), '') FROM
			(SELECT code FROM shop WHERE type_id = ? ORDER BY id LIMIT 20 OFFSET 20 * ?)`, p.TypeID, p.Number).Scan(&codes)
		return codes, err
	}

	pages, err := levee.New(client, levee.Config[Page, string]{
		Name: "shop-page",
		TTL:  time.Hour,
		Load: loadPage,
		Tags: func(p Page) []string { return []string{fmt.Sprint("shop-type:", p.TypeID)} },
	})
	must(err)
	fmt.Println(pages.GetMany(ctx, []Page{{1, 0}, {2, 0}}))

	err = db.Tx(ctx, func(ctx context.Context, tx *leveesql.Tx) error {
		tx.Changed(shops.Ref(1), levee.Tag("shop-type:1"), levee.Tag("shop-type:2"))
		_, err := tx.ExecContext(ctx, "UPDATE shop SET type_id = 2 WHERE id = 1")
		return err
	})
	must(err)
	fmt.Println(pages.GetMany(ctx, []Page{{1, 0}, {2, 0}}))
	// Output:
	// map[{1 0}:ada {2 0}:] <nil>
	// map[{1 0}: {2 0}:ada] <nil>
}

func Example_uniqueIndex() {
	ctx := context.Background()
	client, pool, closeAll := openShops()
	defer closeAll()
	db, shops := cacheShops(client, pool)
	defer db.Close()

	byCode, err := levee.NewIndex(shops, levee.IndexConfig[string, int64, Shop]{
		Name:   "shop-by-code",
		Column: func(s Shop) string { return s.Code },
		Load: func(ctx context.Context, code string) (id int64, err error) {
			err = db.Querier(ctx).QueryRowContext(ctx, "SELECT id FROM shop WHERE code = ?", code).Scan(&id)
			return id, err
		},
	})
	must(err)
	fmt.Println(byCode.Get(ctx, "ada"))
	fmt.Println(byCode.Get(ctx, "ava"))

	must(db.Tx(ctx, func(ctx context.Context, tx *leveesql.Tx) error {
		tx.Changed(shops.Ref(1), byCode.Ref("ava"))
		_, err := tx.ExecContext(ctx, "UPDATE shop SET code = 'ava' WHERE id = 1")
		return err
	}))
	fmt.Println(byCode.Get(ctx, "ada"))
	fmt.Println(byCode.Get(ctx, "ava"))
	// Output:
	// {1 ada 1} <nil>
	// {0  0} levee: cache "shop-by-code": not found
	// {0  0} levee: cache "shop-by-code": not found
	// {1 ava 1} <nil>
}

func Example_replicas() {
	ctx := context.Background()
	client, primary, closeAll := openShops()
	defer closeAll()
	_, replica, closeReplica := openShops() // one that never catches up
	defer closeReplica()

	codes, err := levee.New(client, levee.Config[int64, string]{
		Name:      "code",
		TTL:       time.Hour,
		SourceLag: 10 * time.Second,
		Load: func(ctx context.Context, id int64) (code string, err error) {
			source := replica
			if levee.RecentlyWritten(ctx) {
				source = primary
			}
			err = source.QueryRowContext(ctx, "SELECT code FROM shop WHERE id = ?", id).Scan(&code)
			return code, err
		},
	})
	must(err)
	fmt.Println(codes.Get(ctx, 1))
	_, err = primary.Exec("UPDATE shop SET code = 'ava' WHERE id = 1")
	must(err)
	must(codes.Invalidate(ctx, 1))
	fmt.Println(codes.Get(ctx, 1))
	// Output:
	// ada <nil>
	// ava <nil>
}
