package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"
	"unsafe"

	"github.com/levee/levee"
	"github.com/levee/levee/internal/codec"
)

const ttl = time.Hour

// A cache is one instance of a contender.
type cache[B any] interface {
	// Get reads through to the database. A missing row is levee.ErrNotFound.
	// It returns the row's id, and the whole row only if into is not nil: passing that up through
	// generic code would take a good part of a hit's time.
	Get(ctx context.Context, id int64, into *row[B]) (int64, error)
	Invalidate(ctx context.Context, id int64) error
	Close()
}

// A batcher is a cache that reads many keys at once. It returns the checksum of the rows, so that no one
// pays for converting its own kind of result.
type batcher interface {
	GetMany(ctx context.Context, ids []int64) (checksum int64, err error)
}

// A contender is a way to open a cache.
type contender[B any] struct {
	name      string
	role      role
	local     bool   // it does not use Redis
	staleness string // why it may serve an old value after a write
	open      func(context.Context, setup[B]) (cache[B], error)
}

const staleUntilTTL = "other instances serve the old value until its TTL"

func (c contender[B]) asReference(name string) contender[B] {
	c.name, c.role = name, reference
	return c
}

// A setup is what all contenders of a scenario are given alike.
type setup[B any] struct {
	*site
	db      *database[B]
	memory  capacity
	batches bool // the database may be asked for many rows at once
}

// A capacity is how many entries a memory tier holds.
type capacity int

const (
	off capacity = 0
	// roomy leaves a tier that is sized in bytes at its default, and is about as many entries as Levee's holds.
	roomy capacity = 100_000
)

// instances are several caches on one Redis.
type instances[B any] []cache[B]

func (c contender[B]) openMany(ctx context.Context, s setup[B], n int) (instances[B], error) {
	all, errs := make(instances[B], n), make([]error, n)
	var opening sync.WaitGroup
	for i := range all {
		opening.Go(func() {
			if all[i], errs[i] = c.open(ctx, s); errs[i] != nil {
				all[i] = nil
			}
		})
	}
	opening.Wait()
	if err := errors.Join(errs...); err != nil {
		all.close()
		return nil, err
	}
	return all, nil
}

func (all instances[B]) close() {
	for _, c := range all {
		if c != nil {
			c.Close()
		}
	}
}

// A keyring makes keys from ids. The low ones are made beforehand, so that hits don't pay for it.
type keyring struct {
	prefix string
	made   []string
}

func newKeyring(prefix string, n int) *keyring {
	k := &keyring{prefix: prefix}
	for id := range int64(n) {
		k.made = append(k.made, k.key(id))
	}
	return k
}

func (k *keyring) key(id int64) string {
	if id < int64(len(k.made)) {
		return k.made[id]
	}
	return k.prefix + strconv.FormatInt(id, 10)
}

func (k *keyring) keys(ids []int64) []string {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = k.key(id)
	}
	return keys
}

func (k *keyring) id(key string) int64 {
	id, _ := strconv.ParseInt(key[len(k.prefix):], 10, 64) // if it is wrong, so is the row, and that is checked
	return id
}

// redisKeys are as long as Levee's own.
var redisKeys = newKeyring("cache:row:", 80_000)

// A format encodes rows for the contenders that leave that to their user. Neither way copies the bytes.
type format[B any] struct {
	encode func(*row[B]) (string, error)
	decode func(string, *row[B]) error
}

func jsonFormat[B any]() format[B] {
	return format[B]{
		encode: func(r *row[B]) (string, error) { return asString(json.Marshal(r)) },
		decode: func(data string, r *row[B]) error { return json.Unmarshal(asBytes(data), r) },
	}
}

// fastFormat is Levee's own codec, so that what remains of a difference is not down to the encoding.
func fastFormat[B any]() format[B] {
	c, err := codec.For[row[B]]()
	if err != nil {
		panic(err) // the types of rows are fixed
	}
	return format[B]{
		encode: func(r *row[B]) (string, error) { return asString(c.Append(make([]byte, 0, 128), r)) },
		decode: c.Decode,
	}
}

func asString(data []byte, err error) (string, error) {
	return unsafe.String(unsafe.SliceData(data), len(data)), err
}

func asBytes(data string) []byte { return unsafe.Slice(unsafe.StringData(data), len(data)) }

// reader returns an operation that reads a row and checks that it is the right one.
func reader[B any](ctx context.Context, c cache[B], db *database[B]) func(id int64) error {
	if db.empty() {
		return func(id int64) error {
			if _, err := c.Get(ctx, id, nil); !errors.Is(err, levee.ErrNotFound) {
				return errors.Join(fmt.Errorf("missing row %d was not reported as such", id), err)
			}
			return nil
		}
	}
	return func(id int64) error {
		got, err := c.Get(ctx, id, nil)
		if err == nil && got != id {
			return fmt.Errorf("asked for row %d and got %d", id, got)
		}
		return err
	}
}
