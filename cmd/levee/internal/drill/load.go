package drill

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/levee/levee"
)

// deadline is how long after it was due a request counts as failed.
const deadline = time.Second

// An instance is one copy of the service under test.
type instance interface {
	read(ctx context.Context, id int64) (row, error)
	write(ctx context.Context, id int64) (version int64, err error)
	warm(ctx context.Context, ids []int64) error
	close() error
}

// play starts each request when it is due, however the earlier ones fare, and waits for them all.
func play(ctx context.Context, began time.Time, load []request, fleet []instance) ([]sample, error) {
	var (
		samples = make([]sample, len(load))
		written = ledger{versions: make(map[int64]int64)}
		running sync.WaitGroup
	)
	for i, next := range load {
		due := began.Add(next.at)
		if sleep(ctx, time.Until(due)) != nil {
			break
		}
		running.Go(func() {
			ctx, cancel := context.WithDeadline(ctx, due.Add(deadline))
			defer cancel()
			s := &samples[i]
			s.late = time.Since(due)
			if next.write {
				s.err = written.write(ctx, fleet[next.instance], next.id)
			} else {
				s.stale, s.err = written.read(ctx, fleet[next.instance], next.id)
			}
			s.took = time.Since(due)
		})
	}
	running.Wait()
	return samples, ctx.Err()
}

// A ledger holds for each row the newest version whose write has returned. A read is stale if it
// returns less than the ledger held before it began; one that overlaps a write may return either version.
type ledger struct {
	mu       sync.Mutex
	versions map[int64]int64
}

func (l *ledger) write(ctx context.Context, to instance, id int64) error {
	version, err := to.write(ctx, id)
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.versions[id] = max(l.versions[id], version)
	}
	return err
}

func (l *ledger) read(ctx context.Context, from instance, id int64) (stale bool, err error) {
	l.mu.Lock()
	least := l.versions[id]
	l.mu.Unlock()

	r, err := from.read(ctx, id)
	switch exists := id%2 == 0; {
	case !exists && (errors.Is(err, levee.ErrNotFound) || errors.Is(err, sql.ErrNoRows)):
		return false, nil
	case err != nil:
		return false, err
	case r.ID != id:
		return false, fmt.Errorf("a read of row %d returned row %d", id, r.ID)
	}
	return r.Version < least, nil
}
