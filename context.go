package levee

import (
	"context"
	"sync"
	"sync/atomic"
)

// A scope is what a context says about the code that reads with it: a transaction's, or a loader's.
type scope struct {
	bypass bool
	recent bool // see RecentlyWritten

	sources *sources   // nil under Bypass
	batch   bool       // it loads several keys
	turn    sync.Mutex // keeps its direct loads, which run in its slot of the gate, to one at a time
}

type scopeKey struct{}

// scopes counts the loaders that are running, plus one once Bypass has been used.
// While it is zero, reads are spared the search of their contexts.
var (
	scopes      atomic.Int64
	countBypass = sync.OnceFunc(func() { scopes.Add(1) })
)

func scopeOf(ctx context.Context) *scope {
	if scopes.Load() == 0 {
		return nil
	}
	s, _ := ctx.Value(scopeKey{}).(*scope)
	return s
}

// Bypass returns a context whose reads go straight to the loader, on the caller's goroutine, and neither
// use nor fill any cache. It is for reads inside a transaction, which must see its writes and must not
// publish them. They do not pass the gate, since the transaction has its connection already.
// Packages leveesql and leveepgx apply it for you.
func Bypass(ctx context.Context) context.Context {
	countBypass()
	return context.WithValue(ctx, scopeKey{}, &scope{bypass: true, recent: true})
}

// RecentlyWritten tells a loader that a key it is asked for may have been written within [Config.SourceLag],
// so that a replica may not have the change yet. A loader that then asks the primary never returns an old row.
// It is always true under [Bypass].
func RecentlyWritten(ctx context.Context) bool {
	s := scopeOf(ctx)
	return s != nil && s.recent
}
