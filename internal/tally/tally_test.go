package tally

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/levee/levee/internal/clock"
)

func TestHotKeyStandsOutOfAFloodAndFades(t *testing.T) {
	var (
		counter Counter
		hot     Hot
		now     = clock.Time(time.Hour)
	)
	const reads = 300_000
	for i := range reads { // 10,000 a second, of which every fourth is for one key
		key := strconv.Itoa(i)
		if i%4 == 0 {
			key = "hot"
		}
		if now = now.Add(100 * time.Microsecond); counter.Add() {
			hot.Sample(key, now)
		}
	}
	assert.EqualValues(t, reads, counter.Value())
	assert.InDeltaMapValues(t, map[string]float64{"hot": 2500}, hot.Rates(now), 250)
	assert.Empty(t, hot.Rates(now.Add(2*window)))
}
