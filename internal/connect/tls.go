package connect

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
)

// tlsFiles are the PEM files that a Redis URL names. go-redis has no parameters for them, and
// by default a Redis on TLS serves only clients with a certificate.
type tlsFiles struct{ ca, cert, key string }

// takeTLSFiles removes the files' parameters from u.
func takeTLSFiles(u *url.URL) tlsFiles {
	query := u.Query()
	take := func(name string) string {
		defer query.Del(name)
		return query.Get(name)
	}
	files := tlsFiles{take("tls_ca"), take("tls_cert"), take("tls_key")}
	u.RawQuery = query.Encode()
	return files
}

func (f tlsFiles) load(config *tls.Config) error {
	if config == nil && f != (tlsFiles{}) {
		return errors.New("tls_ca, tls_cert and tls_key need rediss in place of redis")
	}
	if f.ca != "" {
		text, err := os.ReadFile(f.ca)
		if err != nil {
			return fmt.Errorf("tls_ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return fmt.Errorf("tls_ca: %s has no certificate in PEM", f.ca)
		}
	}
	if f.cert != "" || f.key != "" {
		pair, err := tls.LoadX509KeyPair(cmp.Or(f.cert, f.key), cmp.Or(f.key, f.cert)) // one file may hold both
		if err != nil {
			return fmt.Errorf("tls_cert and tls_key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return nil
}
