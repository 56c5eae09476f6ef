package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/levee/levee/cmd/shopd/internal/store"
)

const (
	maxBodyBytes = 64 << 10
	maxPage      = 1_000_000
)

func integer(name, text string) (int64, error) {
	if text = strings.TrimSpace(text); text == "" {
		return 0, store.Invalidf("%s is required", name)
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, store.Invalidf("%s must be %s", name, expected[reflect.Int64])
	}
	return n, nil
}

// pageQuery returns the query of a list route, and the page that it asks for.
func pageQuery(r *http.Request) (query url.Values, page int, err error) {
	// r.URL.Query would drop name=100% and so list every shop.
	if query, err = url.ParseQuery(r.URL.RawQuery); err != nil {
		return nil, 0, store.Invalidf("the query must be percent-encoded: %v", err)
	}
	current := strings.TrimSpace(query.Get("current"))
	if current == "" {
		return query, 1, nil
	}
	if page, err = strconv.Atoi(current); err != nil || page < 1 || page > maxPage {
		return nil, 0, store.Invalidf("current must be a page from 1 to %d", maxPage)
	}
	return query, page, nil
}

// expected says in a client's words what a field of each Go type takes.
var expected = map[reflect.Kind]string{
	reflect.String:  "a string",
	reflect.Int32:   "a whole number of at most 2147483647, in digits alone",
	reflect.Int64:   "a whole number of at most 9223372036854775807, in digits alone",
	reflect.Float64: "a number",
}

// body decodes the request's JSON object.
func body[F any](w http.ResponseWriter, r *http.Request) (fields F, err error) {
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return fields, err
	} else if err != nil {
		return fields, store.Invalidf("the body did not arrive whole")
	}
	if !utf8.Valid(data) { // the decoder would replace the bad bytes and say nothing
		return fields, store.Invalidf("the body must be UTF-8")
	}

	err = json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &fields)
	mismatch, isMismatch := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case isMismatch && mismatch.Field == "":
		return fields, store.Invalidf("the body must be a JSON object")
	case isMismatch:
		return fields, store.Invalidf("%s must be %s; got %.40s", mismatch.Field, expected[mismatch.Type.Kind()], mismatch.Value)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fields, store.Invalidf("the body is not valid JSON at byte %d: %v", syntax.Offset, syntax)
	}
	return fields, err
}
