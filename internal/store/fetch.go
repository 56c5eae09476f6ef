package store

import "github.com/levee/levee/internal/link"

// Fetch reads the tickets' entries, with the tokens that they depend on, in one round trip.
// It then calls visit for each ticket, in order, with its Status set, and with the entry if that is Present.
func (s *Store) Fetch(tickets []*Ticket, quick bool, visit func(i int, entry *Entry)) {
	set := newTokenSet(make([]string, 0, len(tickets)+2))
	places := make([]int, len(tickets))
	for i, t := range tickets {
		places[i] = -1
		if s.believes(t) {
			set.each(s, t, func(int) {})
			places[i] = len(set.keys)
			set.keys = append(set.keys, t.Key)
		}
	}
	var (
		results  link.Results
		needed   int64
		contents Contents
	)
	if len(set.keys) > 0 {
		results = s.Link.DoBatch(link.Batch{Command: "mget", Keys: set.keys, Together: true, Quick: quick})
		needed = s.needed()
	}
	for i, t := range tickets {
		t.Status = Unavailable
		if at := places[i]; at >= 0 && results.Err(at) != nil {
			t.Status = failure(results.Err(at))
		} else if at >= 0 {
			if complete, err := set.stamp(s, t, results, needed); err == nil {
				contents = t.read(results.String(at), complete)
			}
		}
		visit(i, &contents.Entry)
	}
}

func (s *Store) believes(t *Ticket) bool {
	if s.Link == nil || !s.Link.Shard(t.Key).Believed() {
		return false
	}
	if s.Link.Slots() > 1 {
		for _, tag := range t.Tags {
			if !s.Link.Shard(s.Link.Space().Tag(tag)).Believed() {
				return false
			}
		}
	}
	return true
}

func (t *Ticket) read(raw string, hasTokens bool) Contents {
	t.Status, t.seen, t.lease = Missing, raw[:min(len(raw), headLen)], ""
	if raw == "" {
		return Contents{}
	}
	contents := Parse(raw)
	t.Foreign = contents.Foreign
	if contents.HasEntry && hasTokens && contents.Entry.stamp == t.stamp {
		t.Status = Present
	}
	return contents
}
