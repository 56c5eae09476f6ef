// Command shopd is the back end of a review site, and Levee's worked example.
// To see how it uses Levee, start with internal/catalog. Its manual is docs/shopd.md.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/redis/go-redis/v9/logging"

	"github.com/levee/levee/cmd/shopd/internal/app"
)

var version string // set by scripts/release

func main() {
	logging.Disable() // go-redis logs every failed dial; Levee logs an outage once
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := app.Run(ctx, app.ParseFlags(version, os.Args[1:]), os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "shopd:", err)
		os.Exit(1)
	}
}
