package levee

import (
	"context"
	"sync/atomic"
)

type (
	bypassKey struct{}
	recentKey struct{}
	batchKey  struct{ cache anyCache } // marks the context of a query for several keys
)

// anyBypass spares a program that never calls Bypass the search of its contexts on every read.
var anyBypass atomic.Bool

// Bypass returns a context whose reads go straight to the loader, on the caller's goroutine, and neither
// use nor fill any cache. It is for reads inside a transaction, which must see its writes and must not
// publish them. They do not pass the gate, since the transaction has its connection already.
// Packages leveesql and leveepgx apply it for you.
func Bypass(ctx context.Context) context.Context {
	if !anyBypass.Load() {
		anyBypass.Store(true)
	}
	return context.WithValue(ctx, bypassKey{}, true)
}

func bypassed(ctx context.Context) bool { return anyBypass.Load() && ctx.Value(bypassKey{}) != nil }

// RecentlyWritten tells a loader that a key it is asked for was written within [Config.SourceLag], so that
// a replica may not have the change yet. A loader that then asks the primary never returns an old row.
func RecentlyWritten(ctx context.Context) bool { return ctx.Value(recentKey{}) != nil }
