// Package connect opens Redis clients and SQL databases from the URLs that
// people type on a command line. None of its errors shows a password.
package connect

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

const mask = "xxxxx"

var (
	scheme        = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://`)
	passwordParam = regexp.MustCompile(`(?i)(password|pwd)\s*=`)

	errMalformed = errors.New("not a valid URL; percent-encode any of / ? # @ & % and spaces in a password")
)

// Redact returns address with its passwords masked, for printing.
//
// It does not parse the address, because the URLs that fail to parse are often
// those with an unescaped password. It masks too much rather than too little.
func Redact(address string) string {
	prefix := scheme.FindString(address)
	rest := address[len(prefix):]

	param := passwordParam.FindStringIndex(rest)
	at := strings.LastIndexByte(rest, '@')
	user, _, hasPassword := strings.Cut(rest[:max(at, 0)], ":")
	isPath := prefix == "" && !hasPassword && strings.ContainsAny(user, `/\`)

	switch {
	case at < 0 || isPath:
		if param != nil {
			return prefix + rest[:param[1]] + mask
		}
		return address
	case param != nil && param[0] < at: // either could be part of the other
		return prefix + mask
	case hasPassword:
		return prefix + user + ":" + mask + "@" + Redact(rest[at+1:])
	default: // redis-cli takes a lone word before the @ for the password
		return prefix + mask + "@" + Redact(rest[at+1:])
	}
}

// parse gives address to a library's parser. Such parsers quote their input in
// errors, so the error returned is the one that the redacted address provokes.
func parse[T any](address string, parser func(*url.URL) (T, error)) (T, error) {
	try := func(address string) (result T, err error) {
		u, err := url.Parse(address)
		// An unescaped / ? or # in a password makes its start pass for the port.
		if err != nil || strings.Contains(address, "#") || strings.Contains(u.EscapedPath()+u.RawQuery+u.Opaque, "@") {
			return result, errMalformed
		}
		if _, err := url.ParseQuery(u.RawQuery); err != nil {
			return result, errMalformed
		}
		return parser(u)
	}
	result, err := try(address)
	if err == nil || errors.Is(err, errMalformed) {
		return result, err
	}
	if _, err := try(Redact(address)); err != nil {
		return result, err
	}
	return result, errMalformed
}
