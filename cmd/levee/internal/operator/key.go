package operator

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/levee/levee"
	"github.com/levee/levee/internal/keys"
)

var errTooLong = fmt.Errorf("a key has at most %d bytes", keys.MaxLen)

// A Spelling turns a key as typed into the texts under which the cache's instances know it.
// There is one, unless a deploy is changing the key's type.
type Spelling func(typed string) (texts []string, err error)

// Spelling returns how the cache's keys are read. If raw, they are taken exactly as typed.
func (c *Cache) Spelling(raw bool) (Spelling, error) {
	if !raw && !c.Running() {
		return nil, NotFoundError{fmt.Errorf("no running instance has cache %q, so its keys can't be checked, though Redis may "+
			"hold entries of it: use --all, or --raw to take the keys exactly as given", c.Name)}
	}
	return func(typed string) ([]string, error) {
		texts, err := []string{typed}, checkLength(typed)
		if !raw {
			texts, err = spellAll(c.shapes, typed)
		}
		if err != nil {
			return nil, InputError{fmt.Errorf("%.60q is no key of cache %q: %w", typed, c.Name, err)}
		}
		return texts, nil
	}, nil
}

func checkLength(text string) error {
	if len(text) > keys.MaxLen {
		return errTooLong
	}
	return nil
}

func spellAll(shapes [][]levee.KeyPart, typed string) (texts []string, failure error) {
	for _, shape := range shapes {
		text, err := spell(shape, typed)
		if err = cmp.Or(err, checkLength(text)); err != nil {
			failure = err
		} else if !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
	}
	if len(texts) == 0 {
		return nil, failure
	}
	return texts, nil
}

func spell(shape []levee.KeyPart, typed string) (string, error) {
	switch len(shape) {
	case 0:
		if typed != "" {
			return "", errors.New(`its only key is ""`)
		}
		return "", nil
	case 1:
		if typed == "" { // most likely a shell variable that is not set
			return "", errors.New("it is empty (if that is meant, use --raw)")
		}
		return spellPart(shape[0], typed)
	}
	if inQuotes(typed) && slices.ContainsFunc(shape, isText) { // which would keep the quote at its end
		return "", errors.New("it is in quotes (if that is meant, use --raw)")
	}
	parts := keys.Split(strings.ReplaceAll(typed, "%3a", "%3A"))
	if len(parts) != len(shape) {
		return "", fmt.Errorf("a key has %d parts, as in %s, with any colon inside a part written %%3A", len(shape), describeKey(shape))
	}
	for i, part := range shape {
		var err error
		if parts[i], err = spellPart(part, parts[i]); err != nil {
			return "", err
		}
	}
	return keys.Join(parts...), nil
}

// spellPart brings a number into its one form. Text has no such form, so what looks like an accident of
// copying is refused: invalidating the wrong key would succeed, and leave the right one cached.
func spellPart(part levee.KeyPart, typed string) (string, error) {
	trimmed := strings.TrimFunc(typed, isBlank)
	number := strings.Trim(trimmed, `"`) // as a CSV export may have it
	var flaw string
	switch {
	case keys.Kind(part.Kind) == keys.Int:
		if n, err := strconv.ParseInt(number, 10, 64); err == nil {
			return strconv.FormatInt(n, 10), nil
		}
		return "", fmt.Errorf("%s must be an integer", cmp.Or(part.Name, "it"))
	case keys.Kind(part.Kind) == keys.Uint:
		if n, err := strconv.ParseUint(strings.TrimPrefix(number, "+"), 10, 64); err == nil {
			return strconv.FormatUint(n, 10), nil
		}
		return "", fmt.Errorf("%s must be an integer that is not negative", cmp.Or(part.Name, "it"))
	case !utf8.ValidString(typed):
		flaw = "is not UTF-8"
	case trimmed != typed:
		flaw = "has spaces around it"
	case strings.ContainsFunc(typed, unicode.IsControl):
		flaw = "has a control character"
	case inQuotes(typed):
		flaw = "is in quotes"
	default:
		return typed, nil
	}
	return "", fmt.Errorf("%s %s (if that is meant, use --raw)", cmp.Or(part.Name, "it"), flaw)
}

// isBlank counts the zero-width space of web pages, and the byte order mark that joining two files leaves in a line.
func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\u200b' || r == '\ufeff' }

func inQuotes(typed string) bool {
	return len(typed) > 1 && (typed[0] == '"' || typed[0] == '\'') && typed[len(typed)-1] == typed[0]
}

func isText(part levee.KeyPart) bool {
	return keys.Kind(part.Kind) != keys.Int && keys.Kind(part.Kind) != keys.Uint
}

// describeKey gives "int" for a plain key, and "Shop(int):Code(string)" for a struct.
func describeKey(shape []levee.KeyPart) string {
	parts := make([]string, len(shape))
	for i, part := range shape {
		if parts[i] = part.Kind; part.Name != "" {
			parts[i] = part.Name + "(" + part.Kind + ")"
		}
	}
	return strings.Join(parts, ":")
}
