package leveepgx_test

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/levee/levee"
	"github.com/levee/levee/leveepgx"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()
	client, err := levee.Open(levee.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	db, err := leveepgx.New(client, pool, leveepgx.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	if err := db.Install(ctx); err != nil {
		log.Fatal(err)
	}
	go func() { _ = db.Relay(ctx) }()
	defer stop()

	names, err := levee.New(client, levee.Config[int64, string]{
		Name: "name",
		TTL:  time.Hour,
		Load: func(ctx context.Context, id int64) (name string, err error) {
			err = db.Querier(ctx).QueryRow(ctx, "SELECT name FROM shop WHERE id = $1", id).Scan(&name)
			return name, err
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	err = db.Tx(ctx, func(ctx context.Context, tx *leveepgx.Tx) error {
		tx.Changed(names.Ref(42))
		_, err := tx.Exec(ctx, "UPDATE shop SET name = $1 WHERE id = $2", "Ada's", 42)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
}
