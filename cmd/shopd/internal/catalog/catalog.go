// Package catalog is where shopd uses Levee.
//
//	caches.go    what is cached, and how
//	read.go      reading rows, lists and a unique column
//	write.go     transactions that name what they change
//	triggers.go  the same for writes that other programs make
package catalog

import (
	"context"
	"log/slog"

	"github.com/levee/levee"
	"github.com/levee/levee/cmd/shopd/internal/store"
	"github.com/levee/levee/leveesql"
)

// A Catalog is the store with Levee in front of it.
type Catalog struct {
	caches
	store   store.Store
	db      *leveesql.DB
	writers chan struct{} // a place for each write under way
}

// New adds shopd's caches to client. The database needs [Install] before the first write.
func New(client *levee.Client, db *store.Database, logger *slog.Logger) (c *Catalog, err error) {
	c = &Catalog{store: db.Store, writers: make(chan struct{}, MaxWrites)}
	if c.caches, err = openCaches(client, db.Store); err != nil {
		return nil, err
	}
	if c.db, err = leveesql.New(client, db.Pool, leveesql.Options{Dialect: leveesql.Dialect(db.Kind), Logger: logger}); err != nil {
		return nil, err
	}
	return c, nil
}

// Relay delivers what triggers, crashes and outages leave in the outbox, until ctx ends.
func (c *Catalog) Relay(ctx context.Context) error { return c.db.Relay(ctx) }

// Close tidies the outbox. Call it after the last write, while the database is still open.
func (c *Catalog) Close() error { return c.db.Close() }
