package levee

import (
	"database/sql"
	"errors"
	"fmt"

	"github.com/levee/levee/internal/gate"
)

// Test for these with [errors.Is].
var (
	// ErrNotFound means that there is no such row. A loader may return it, or [sql.ErrNoRows].
	ErrNotFound = errors.New("levee: not found")
	// ErrOverloaded means that a load was refused to protect the database. Try again in a second.
	ErrOverloaded = gate.ErrOverloaded
	// ErrPending means that an invalidation is not confirmed yet. It is retried until the client closes.
	// It says nothing against the database write before it, which must not be repeated on its account.
	ErrPending = errors.New("levee: invalidation pending")
	// ErrClosed means that the client is closed.
	ErrClosed = gate.ErrClosed
)

func isNotFound(err error) bool { return errors.Is(err, ErrNotFound) || errors.Is(err, sql.ErrNoRows) }

// notFoundError is ErrNotFound with the cache's name.
type notFoundError string

func (e notFoundError) Error() string { return fmt.Sprintf("levee: cache %q: not found", string(e)) }
func (notFoundError) Unwrap() error   { return ErrNotFound }

func cacheErrorf(cache, format string, args ...any) error {
	return fmt.Errorf("levee: cache %q: %w", cache, fmt.Errorf(format, args...))
}

// rescue turns a panic in the user's code into an error. It must be deferred.
func rescue(what string, err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("%s panicked: %v", what, value)
	}
}
