package store

import (
	"fmt"
	"time"
)

// A Time is the database's wall clock, as in 2021-12-22T18:10:39, or empty for null.
// It is formatted once, when it is loaded, and not for each answer.
type Time string

// Scan implements [sql.Scanner].
func (t *Time) Scan(column any) error {
	*t = ""
	switch column := column.(type) {
	case nil:
	case time.Time:
		if !column.IsZero() { // MySQL's 0000-00-00
			*t = Time(column.Format("2006-01-02T15:04:05"))
		}
	default: // SQLite keeps whatever it was given
		*t = Time(fmt.Sprint(column))
	}
	return nil
}
