// Package screen prints what came from Redis or from a file so that it can't act on a terminal.
package screen

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Line returns text with an escape for each control character, line breaks included, and for whatever
// else is invisible or reorders what follows. The escapes of characters are valid in a JSON string.
func Line(text string) string {
	var safe strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&safe, `\x%02x`, text[0])
		case unicode.IsGraphic(r):
			safe.WriteRune(r)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&safe, `\u%04x`, unit)
			}
		}
		text = text[size:]
	}
	return safe.String()
}

// Lines is Line for text whose line breaks are the program's own.
func Lines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Line(line)
	}
	return strings.Join(lines, "\n")
}

// JSON prints value, indented.
func JSON(w io.Writer, value any) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(w, Lines(text.String())) // the encoder lets DEL and the C1 controls through
	return err
}

// Table lays rows out in columns.
func Table(rows [][]string) string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Line(cell)
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	columns.Flush()
	return text.String()
}

// Bullets lists items, wrapped at spaces.
func Bullets(items []string) string {
	const width = 100
	var text strings.Builder
	for _, item := range items {
		line := "-"
		for word := range strings.FieldsSeq(Line(item)) {
			if len(line) > 1 && len(line)+1+len(word) > width {
				text.WriteString(line + "\n")
				line = " "
			}
			line += " " + word
		}
		text.WriteString(line + "\n")
	}
	return text.String()
}
