//go:build !(linux && amd64)

package clock

import "time"

func wallNanos() int64 { return time.Now().UnixNano() }
