package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/levee/levee"
	"github.com/levee/levee/cmd/levee/internal/operator"
	"github.com/levee/levee/internal/connect"
)

const (
	exitOK          = 0
	exitFailed      = 1
	exitUsage       = 2
	exitNotFound    = 3
	exitUnconfirmed = 4
	exitWarnings    = 5
	exitInterrupted = 130
)

const exitCodeHelp = `Exit codes:
  0    done
  1    failed, as when Redis or the database is out of reach
  2    a wrong flag, argument, key or file
  3    no such namespace or cache
  4    an invalidation was not confirmed: run it again
  5    status --strict has warnings
  130  interrupted`

var errWarnings = errors.New("there are warnings")

// A usageError is a mistake in what the user typed or wrote.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// fail reports err and returns the exit code.
func (a *app) fail(ctx context.Context, cmd *cobra.Command, err error) int {
	message := strings.ReplaceAll(err.Error(), "\t", "  ") // cobra indents its suggestions
	for _, arg := range a.Args {                           // and quotes an argument that it can't place
		if strings.Contains(arg, "://") {
			message = strings.ReplaceAll(message, arg, connect.Redact(arg))
		}
	}
	if ctx.Err() != nil {
		message = strings.ReplaceAll(message, context.Canceled.Error(), "interrupted")
	}
	if !a.started {
		a.say(fmt.Sprintf("%s\nRun '%s --help' for usage.", strings.TrimSpace(message), cmd.CommandPath()))
		return exitUsage
	}
	a.say(message)
	switch {
	case ctx.Err() != nil:
		return exitInterrupted
	case errors.Is(err, levee.ErrPending):
		a.say("nothing retries this once the tool has ended: run it again")
		return exitUnconfirmed
	case is[usageError](err), is[operator.InputError](err):
		return exitUsage
	case is[operator.NotFoundError](err):
		return exitNotFound
	case errors.Is(err, errWarnings):
		return exitWarnings
	}
	return exitFailed
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
