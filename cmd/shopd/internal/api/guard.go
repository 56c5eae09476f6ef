package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// requireToken takes the token as a bearer token, or from a browser as the password of any user.
func requireToken(token string, next http.Handler) http.Handler {
	if token == "" {
		return next
	}
	want := sha256.Sum256([]byte(token)) // so that not even its length shows in the time taken
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got := sha256.Sum256([]byte(presentedToken(r)))
		if subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			w.Header()["Www-Authenticate"] = []string{`Bearer realm="shopd"`, `Basic realm="shopd"`}
			fail(w, http.StatusUnauthorized, "this route needs the header Authorization: Bearer TOKEN")
			return
		}
		next.ServeHTTP(w, r)
	})
}

func presentedToken(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	_, password, _ := r.BasicAuth()
	return password
}

// refuseCrossOrigin keeps other sites' pages from writing through a visitor's browser.
func refuseCrossOrigin(next http.Handler) http.Handler {
	protection := http.NewCrossOriginProtection()
	protection.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fail(w, http.StatusForbidden, "cross-origin writes are refused")
	}))
	return protection.Handler(next)
}

// refuseForeignHost stops a site that has pointed its own name at 127.0.0.1, and so is not cross-origin.
func refuseForeignHost(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isLoopback((&url.URL{Host: r.Host}).Hostname()) {
			fail(w, http.StatusForbidden, "on loopback, Host must be localhost or a loopback address")
			return
		}
		next.ServeHTTP(w, r)
	})
}

func isLoopback(host string) bool {
	if strings.EqualFold(host, "localhost") {
		return true
	}
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback()
}
