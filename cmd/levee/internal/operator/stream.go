package operator

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// batchSize bounds the keys held in memory, and how long one command keeps Redis busy.
	batchSize = 10_000
	maxLine   = 64 << 10
	// maxComplaints is how many refused lines are described. The others are only counted.
	maxComplaints = 5
)

// InvalidateStream invalidates the keys in r, one a line, and calls progress as they are confirmed.
// A line that is no key does not hold up the others, but makes the result an InputError.
func (c *Cache) InvalidateStream(ctx context.Context, spelling Spelling, r io.Reader, progress func(Tally)) (tally Tally, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		lines, readErr = readLines(ctx, r)
		batch          []string
		complaints     []error
	)
	for number, more := 1, true; more; number++ {
		var line string
		select {
		case line, more = <-lines:
		case <-ctx.Done():
			return tally, ctx.Err()
		}
		if strings.TrimFunc(line, isBlank) != "" {
			texts, err := spelling(line)
			batch = append(batch, texts...)
			if err != nil && strings.Contains(line, "\r") {
				err = fmt.Errorf("%w; a line ends with LF or CRLF, not with CR alone", err)
			}
			if err != nil {
				if tally.Refused++; tally.Refused <= maxComplaints {
					complaints = append(complaints, fmt.Errorf("line %d: %w", number, err))
				}
			}
		}
		// Keys that trickle in are not kept waiting for a full batch.
		if len(batch) >= batchSize || len(batch) > 0 && len(lines) == 0 {
			if err := c.invalidateTexts(ctx, batch, &tally); err != nil {
				return tally, err
			}
			batch = batch[:0]
			progress(tally)
		}
	}

	if more := tally.Refused - maxComplaints; more > 0 {
		complaints = append(complaints, fmt.Errorf("and %d more lines are no keys", more))
	}
	if err := errors.Join(append(complaints, *readErr, ctx.Err())...); err != nil {
		return tally, err
	}
	if tally.Invalidated == 0 {
		return tally, InputError{errors.New("the input has no keys")}
	}
	return tally, nil
}

// readLines reads on a goroutine of its own, since a read of standard input can't be interrupted.
// The error is set once the channel is closed.
func readLines(ctx context.Context, r io.Reader) (<-chan string, *error) {
	lines, failure := make(chan string, batchSize), new(error)
	go func() {
		defer close(lines)
		scanner := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
		scanner.Buffer(nil, maxLine+len("\r\n"))
		number := 1
		for ; scanner.Scan(); number++ {
			select {
			case lines <- scanner.Text():
			case <-ctx.Done():
				return
			}
		}
		if *failure = scanner.Err(); errors.Is(*failure, bufio.ErrTooLong) {
			*failure = InputError{fmt.Errorf("stopped at line %d, which is longer than %d KiB: give one key a line", number, maxLine>>10)}
		}
	}()
	return lines, failure
}
