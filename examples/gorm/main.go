// Command gorm shows Levee's outbox in transactions that GORM owns. It needs no server: go run .
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/glebarez/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/levee/levee"
	"github.com/levee/levee/leveesql"
)

// A Shop is a row.
type Shop struct {
	ID   int64
	Name string
}

type store struct {
	orm   *gorm.DB
	db    *leveesql.DB
	shops *levee.Cache[int64, Shop]
}

func (s *store) load(ctx context.Context, id int64) (Shop, error) {
	var shop Shop
	err := s.orm.WithContext(ctx).Take(&shop, id).Error
	if errors.Is(err, gorm.ErrRecordNotFound) {
		err = levee.ErrNotFound
	}
	return shop, err
}

// save inserts or updates a shop. Its invalidation commits with it, or not at all.
func (s *store) save(ctx context.Context, shop *Shop) error {
	var receipt leveesql.Receipt
	err := s.orm.WithContext(levee.Bypass(ctx)).Transaction(func(tx *gorm.DB) (err error) {
		if err := tx.Save(shop).Error; err != nil {
			return err
		}
		receipt, err = s.db.Record(ctx, tx.Statement.ConnPool, s.shops.Ref(shop.ID))
		return err
	})
	if err != nil {
		return err
	}
	if err := s.db.Deliver(ctx, receipt); err != nil {
		log.Print("saved, and left to the relay: ", err)
	}
	return nil
}

func main() {
	dir, err := os.MkdirTemp("", "shops")
	if err == nil {
		err = errors.Join(run(filepath.Join(dir, "shops.db")), os.RemoveAll(dir))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(path string) (err error) {
	var s store
	s.orm, err = gorm.Open(sqlite.Open(path+"?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_txlock=immediate"),
		&gorm.Config{Logger: logger.Discard})
	if err != nil {
		return err
	}
	pool, err := s.orm.DB()
	if err != nil {
		return err
	}
	defer pool.Close()
	client, err := levee.Open(levee.Options{}) // a fleet sets Redis here
	if err != nil {
		return err
	}
	defer client.Close()
	if s.db, err = leveesql.New(client, pool, leveesql.Options{Dialect: leveesql.SQLite}); err != nil {
		return err
	}
	defer s.db.Close()
	if s.shops, err = levee.New(client, levee.Config[int64, Shop]{Name: "shop", TTL: time.Hour, Load: s.load}); err != nil {
		return err
	}

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	if err := errors.Join(s.orm.AutoMigrate(&Shop{}), leveesql.Outbox{Dialect: leveesql.SQLite}.Install(ctx, pool)); err != nil {
		return err
	}
	go func() { _ = s.db.Relay(ctx) }()

	fmt.Println(s.shops.Get(ctx, 1))
	var shop Shop
	for _, shop.Name = range []string{"Ada's", "Bo's"} {
		if err := s.save(ctx, &shop); err != nil {
			return err
		}
		fmt.Println(s.shops.Get(ctx, shop.ID))
	}
	return nil
}
