package store

// Taking a lease in the trip that reads its key. That saves a miss one of its three round trips,
// and costs the hits beside it a pass through Lua.

import "github.com/levee/levee/internal/link"

// A missRate is the share of the latest fetches that found nothing, out of allMisses.
type missRate int32

const allMisses missRate = 1 << 10

func (r missRate) common() bool { return r >= allMisses/8 }

// note adds a fetch of so many bytes. A large hit counts for more, as it costs more in Lua.
func (r *missRate) note(bytes int) {
	if bytes == 0 {
		*r += (allMisses - *r) / 16
	} else {
		*r -= *r * missRate(min(1+bytes>>10, 16)) / 16
	}
}

// askForLeases turns an MGET into the script that also takes leases. A lease has a stamp, which only
// the reply will tell, so this goes by the last one seen in the slot. A key with tags has its own.
func (s *Store) askForLeases(batch *link.Batch, tickets []*Ticket, places []int) {
	for i, t := range tickets {
		if places[i] < 0 || !t.Eager || len(t.Tags) > 0 {
			continue
		}
		if t.stamp = s.groups[s.Link.Slot(t.Key)].stamp.Load(); t.stamp == 0 {
			continue
		}
		if batch.Script == nil {
			batch.Script, batch.Common, batch.PerKey = fetchScript, leaseTime, make([]any, len(batch.Keys))
		}
		batch.PerKey[places[i]] = t.claimant()
	}
}

// accept settles a lease that the fetch took with the given stamp. If that was out of date, Claim replaces it.
func (t *Ticket) accept(serial uint32, stamp uint64) {
	if t.stamped && stamp == t.stamp {
		t.Status, t.lease = Granted, t.leaseHead(serial, stamp)
	} else {
		t.seen = t.leaseHead(serial, stamp)
	}
}

func (s *Store) noteStamp(t *Ticket) {
	if last := &s.groups[s.Link.Slot(t.Key)].stamp; t.stamped && len(t.Tags) == 0 && last.Load() != t.stamp {
		last.Store(t.stamp)
	}
}
