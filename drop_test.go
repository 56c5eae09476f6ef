package levee

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/levee/levee/internal/ref"
)

// pausedDrop runs before ahead of its cache's drop.
type pausedDrop struct {
	anyCache
	before func()
}

func (p pausedDrop) drop(targets []ref.Target) bool {
	p.before()
	return p.anyCache.drop(targets)
}

func TestLoadBetweenTheDropsOfTwoCachesIsVoided(t *testing.T) {
	client, err := Open(Options{})
	require.NoError(t, err)
	defer client.Close()
	var version atomic.Int64
	rows, err := New(client, Config[int, int]{
		Name: "row", TTL: time.Hour, Load: func(context.Context, int) (int, error) { return int(version.Load()), nil },
	})
	require.NoError(t, err)
	pages, err := New(client, Config[int, int]{Name: "page", TTL: time.Hour, Load: rows.Get})
	require.NoError(t, err)

	var reads sync.WaitGroup
	var resume chan struct{}
	client.caches.Store(&map[string]anyCache{"page": pages, "row": pausedDrop{rows, func() {
		hasRow := make(chan struct{})
		reads.Go(func() {
			_, _ = pages.GetFunc(t.Context(), 1, func(ctx context.Context) (int, error) {
				row, err := rows.Get(ctx, 1)
				close(hasRow)
				<-resume
				return row, err
			})
		})
		<-hasRow
	}}})
	for want := range 50 { // the caches come in any order
		resume = make(chan struct{})
		version.Store(int64(want))
		targets, _ := targetsOf([]Ref{rows.Ref(1), pages.Ref(1)})
		client.drop(targets)
		close(resume)
		reads.Wait()
		got, err := pages.Get(t.Context(), 1)
		require.NoError(t, err)
		require.Equal(t, want, got)
		pages.dropKey("1")
	}
}
