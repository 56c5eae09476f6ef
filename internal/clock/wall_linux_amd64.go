package clock

import "syscall"

// wallNanos costs half of time.Now, which reads two clocks. Here Gettimeofday goes through the vDSO.
func wallNanos() int64 {
	var now syscall.Timeval
	_ = syscall.Gettimeofday(&now) // fails only on a bad pointer
	return now.Nano()
}
