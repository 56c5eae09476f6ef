// Package version says which build of a command is running.
package version

import (
	"cmp"
	"runtime/debug"
)

// Of returns the version that scripts/release stamped on the command, or without one, that of its module.
func Of(stamped string) string {
	if info, ok := debug.ReadBuildInfo(); ok && stamped == "" {
		return cmp.Or(info.Main.Version, "(devel)")
	}
	return cmp.Or(stamped, "(unknown)")
}
