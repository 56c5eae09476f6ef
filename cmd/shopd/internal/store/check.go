package store

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// An InvalidError says which field of a request is wrong, and why.
type InvalidError string

func (e InvalidError) Error() string { return string(e) }

// Invalidf formats an [InvalidError].
func Invalidf(format string, args ...any) error { return InvalidError(fmt.Sprintf(format, args...)) }

// IsText reports whether every database can hold s.
func IsText(s string) bool { return utf8.ValidString(s) && !strings.Contains(s, "\x00") }

// Each check but required passes a field that is absent. Chain them with cmp.Or.

func required[T any](field string, value *T) error {
	if value == nil {
		return Invalidf("%s is required", field)
	}
	return nil
}

func text(field string, value *string, limit int) error {
	switch {
	case value == nil:
		return nil
	case !IsText(*value):
		return Invalidf("%s must be UTF-8 text without NUL characters", field)
	case utf8.RuneCountInString(*value) > limit:
		return Invalidf("%s must have at most %d characters", field, limit)
	}
	return nil
}

func notNegative[T int32 | int64 | float64](field string, value *T) error {
	if value != nil && *value < 0 {
		return Invalidf("%s must not be negative", field)
	}
	return nil
}
