package tally

import (
	"maps"
	"sync"
	"time"

	"github.com/levee/levee/internal/clock"
)

const (
	window     = 10 * time.Second
	maxKeys    = 2048 // in a window. A hot key is sampled early, so it has its place before a flood fills them
	minSamples = 3    // fewer may be chance
)

// Hot estimates how often keys are read, from the reads that a Counter samples. The zero value is ready.
type Hot struct {
	mu                sync.Mutex
	current, previous map[string]int
	turned, since     clock.Time // when current and previous began
}

// Sample notes a sampled read. It never waits.
func (h *Hot) Sample(key string, now clock.Time) {
	if !h.mu.TryLock() {
		return
	}
	defer h.mu.Unlock()
	h.turn(now)
	if n := h.current[key]; n > 0 || len(h.current) < maxKeys {
		h.current[key] = n + 1
	}
}

func (h *Hot) turn(now clock.Time) {
	switch age := now.Sub(h.turned); {
	case h.current == nil || age >= 2*window:
		h.current, h.previous, h.turned, h.since = make(map[string]int), nil, now, now
	case age >= window:
		h.current, h.previous, h.turned, h.since = make(map[string]int), h.current, now, h.turned
	}
}

// Rates returns the reads a second of each key that has been sampled often enough lately.
func (h *Hot) Rates(now clock.Time) map[string]float64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.turn(now)
	samples := maps.Clone(h.current)
	for key, n := range h.previous {
		samples[key] += n
	}
	rates := make(map[string]float64)
	for key, n := range samples {
		if n >= minSamples {
			rates[key] = float64(n<<sampleBits) / max(now.Sub(h.since), time.Second).Seconds()
		}
	}
	return rates
}
