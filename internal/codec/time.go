package codec

import (
	"strings"
	"time"

	"github.com/puzpuzpuz/xsync/v4"
)

// A time starts with a varint of its nanoseconds and its zone kind. Unless it is
// the zero time, its Unix seconds follow; then, unless it is in UTC, its offset;
// then, unless it is local, the name of its location.
const (
	zeroTime = iota
	utcZone
	localZone
	fixedZone
	namedZone

	zoneBits = 3
)

func (e *encoder) time(t time.Time) {
	kind := zoneKind(t)
	e.uint(uint64(t.Nanosecond())<<zoneBits | kind)
	if kind >= utcZone {
		e.int(t.Unix())
	}
	if kind >= localZone {
		_, offset := t.Zone()
		e.int(int64(offset))
	}
	if kind >= fixedZone {
		e.string(t.Location().String())
	}
}

func zoneKind(t time.Time) uint64 {
	switch loc := t.Location(); {
	case loc == time.UTC && t.IsZero():
		return zeroTime
	case loc == time.UTC:
		return utcZone
	case loc == time.Local:
		return localZone
	}
	// FixedZone("CET", 3600) must not come back with the summer time of CET.
	name, _ := t.Zone()
	if start, end := t.ZoneBounds(); start.IsZero() && end.IsZero() && name == t.Location().String() {
		return fixedZone
	}
	return namedZone
}

func (d *decoder) time() time.Time {
	head := d.atMost(uint64(time.Second)<<zoneBits - 1)
	if head == zeroTime {
		return time.Time{}
	}
	kind := head & (1<<zoneBits - 1)
	if kind == zeroTime || kind > namedZone {
		d.fail(errCorrupt)
	}
	t := time.Unix(d.int(), int64(head>>zoneBits))
	if kind == utcZone {
		return t.UTC()
	}
	z := zone{offset: int(d.int())}
	if kind != localZone {
		z.name = d.string()
	}
	if d.err != nil {
		return time.Time{}
	}
	if kind == namedZone {
		t = t.In(zone{name: z.name, named: true}.location())
	}
	// Where this process has other rules for the place, the offset wins.
	if _, offset := t.Zone(); kind == fixedZone || offset != z.offset {
		return t.In(z.location())
	}
	return t
}

// zone identifies a location: one of the time zone database, or a fixed one.
type zone struct {
	name   string
	offset int
	named  bool
}

// locations spares a decode from reading the time zone database or allocating.
// The limits, which real zones stay far below, bound what corrupt data can cost.
var locations = xsync.NewMap[zone, *time.Location]()

const (
	maxLocations = 4096
	maxZoneName  = 64
)

func (z zone) location() *time.Location {
	if loc, ok := locations.Load(z); ok {
		return loc
	}
	if len(z.name) > maxZoneName || locations.Size() >= maxLocations {
		return time.FixedZone(z.name, z.offset)
	}
	z.name = strings.Clone(z.name) // do not pin the decoded data
	loc := time.FixedZone(z.name, z.offset)
	if z.named {
		if known, err := time.LoadLocation(z.name); err == nil {
			loc = known
		}
	}
	loc, _ = locations.LoadOrStore(z, loc)
	return loc
}
