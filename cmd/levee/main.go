// Levee is the operator's tool for the cache of that name: it shows a fleet's state, inspects and
// invalidates entries, sets up triggers, and runs a drill. Run "levee help" for its commands.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/levee/levee/cmd/levee/internal/cli"
)

var version string // set by scripts/release

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C does not wait for the clean-up
	os.Exit(cli.Run(ctx, cli.Process{Version: version, Args: os.Args[1:], Getenv: os.Getenv, In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}
