package store

import (
	"slices"

	"github.com/levee/levee/internal/link"
	"github.com/levee/levee/internal/ref"
)

const deletesPerTrip = 2048

// A Deletion voids some targets in Redis.
type Deletion struct {
	link    *link.Link
	keys    []string
	targets []int // of each key
	count   int   // of targets
	call    *link.Call
	errs    []error
}

// Delete prepares the deletion of targets.
func Delete(l *link.Link, targets []ref.Target) *Deletion {
	d := &Deletion{link: l, keys: make([]string, 0, len(targets)), targets: make([]int, 0, len(targets)), count: len(targets)}
	space := l.Space()
	var cache, prefix string
	for i, t := range targets {
		add := func(key string) { d.keys, d.targets = append(d.keys, key), append(d.targets, i) }
		switch t.Kind {
		case ref.Key:
			if t.Cache != cache || prefix == "" {
				cache, prefix = t.Cache, space.Entries(t.Cache)
			}
			add(prefix + t.Name)
		case ref.Tag:
			add(space.Tag(t.Name))
		case ref.All:
			for slot := range l.Slots() {
				add(space.All(link.SlotTag(slot), t.Cache))
			}
		case ref.Everything:
			for slot := range l.Slots() {
				add(space.Everything(link.SlotTag(slot)))
			}
		}
	}
	return d
}

// Start returns the calls that the caller must make ahead of whatever follows the deletion, in the same
// round trip. Shards keep no order between them, so on Cluster it deletes at once and returns none.
func (d *Deletion) Start() []*link.Call {
	if d.link.Slots() == 1 {
		d.call = link.Batch{Command: "unlink", Keys: d.keys}.Call()
		return []*link.Call{d.call}
	}
	at := 0
	for part := range slices.Chunk(d.keys, deletesPerTrip) {
		results := d.link.DoBatch(link.Batch{Command: "unlink", Keys: part})
		for i := range part {
			d.note(at+i, results.Err(i))
		}
		at += len(part)
	}
	return nil
}

// Finish returns nil if all went well, and otherwise says for each target why not.
func (d *Deletion) Finish() []error {
	if d.call != nil {
		for i := range d.keys {
			d.note(i, d.call.Err)
		}
	}
	return d.errs
}

// note takes down a shard that did not take a delete, since it now holds an old entry.
func (d *Deletion) note(key int, err error) {
	if err == nil {
		return
	}
	if d.errs == nil {
		d.errs = make([]error, d.count)
	}
	d.errs[d.targets[key]] = err
	d.link.Shard(d.keys[key]).Fail(err)
}
