package connect

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzPassword checks that no password shows, whatever is typed around it. It only parses, and opens nothing.
func FuzzPassword(f *testing.F) {
	f.Add("", "")
	f.Add("1/", "?db=x#@")
	f.Add("a@b&pwd=", "%zz ://")
	const secret = "QZQZ"
	f.Fuzz(func(t *testing.T, before, after string) {
		password := before + secret + after
		for _, form := range []string{
			"redis://user:%s@host:1/x", "redis+cluster://:%s@host:1?bad=1", "redis+sentinel://host:1?password=%s",
			"mysql://user:%s@host:1/db?timeout=bad", "user:%s@tcp(host:1)/db", "host=db password=%s",
		} {
			address := strings.Replace(form, "%s", password, 1)
			_, redisErr := parse(address, parseRedis)
			_, kindErr := KindOf(address)
			require.NotContains(t, fmt.Sprint(Redact(address), redisErr, kindErr), secret, address)
		}
	})
}
