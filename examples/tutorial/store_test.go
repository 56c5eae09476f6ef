package tutorial

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/levee/levee"
)

const shopCount = 1000

type Shop struct {
	ID   int64
	Name string
}

// Store stands in for a database of shops 1 to 1,000 that takes 5 ms a query, and counts them.
type Store struct {
	mu                           sync.Mutex
	renamed                      map[int64]string
	queries, running, mostAtOnce int
}

func newStore() *Store { return &Store{renamed: make(map[int64]string)} }

func (s *Store) query(answer func()) {
	s.mu.Lock()
	s.queries++
	s.running++
	s.mostAtOnce = max(s.mostAtOnce, s.running)
	s.mu.Unlock()

	time.Sleep(5 * time.Millisecond)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.running--
	answer()
}

func (s *Store) Shops(_ context.Context, ids []int64) (map[int64]Shop, error) {
	shops := make(map[int64]Shop)
	s.query(func() {
		for _, id := range ids {
			if id >= 1 && id <= shopCount {
				shops[id] = Shop{ID: id, Name: s.renamed[id]}
			}
		}
	})
	return shops, nil
}

func (s *Store) Shop(ctx context.Context, id int64) (Shop, error) {
	shops, err := s.Shops(ctx, []int64{id})
	if shop, ok := shops[id]; ok {
		return shop, err
	}
	return Shop{}, levee.ErrNotFound
}

func (s *Store) ShopIDs(context.Context) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		s.query(func() {})
		for id := int64(1); id <= shopCount && yield(id, nil); id++ {
			continue
		}
	}
}

func (s *Store) Rename(_ context.Context, id int64, name string) error {
	s.query(func() { s.renamed[id] = name })
	return nil
}
