package leveeui

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/levee/levee"
)

func request(h http.Handler, method, query string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	h.ServeHTTP(response, httptest.NewRequest(method, "/"+query, nil))
	return response
}

func TestAnswersOnlyReads(t *testing.T) {
	client := open(t, "")
	heat(t, client, "a", "key")
	h := Handler(client)
	for query, status := range map[string]int{
		"": 200, "?data=stats": 200, "?data=fleet": 200, "?data=keys&cache=a": 200,
		"?data=keys&cache=b": 404, "?data=keys": 404, "?data=values": 400,
	} {
		response := request(h, http.MethodGet, query)
		assert.Equal(t, status, response.Code, query)
		assert.NotContains(t, response.Body.String(), secret, query)
		assert.Equal(t, "nosniff", response.Header().Get("X-Content-Type-Options"), query)
		assert.Regexp(t, `^default-src 'none'; script-src 'sha256-[^ ]+'; style-src 'sha256-[^ ]+';`, response.Header().Get("Content-Security-Policy"))
		assert.Equal(t, status, request(h, http.MethodHead, query).Code, query)
		for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodDelete} {
			refusal := request(h, method, query)
			assert.Equal(t, http.StatusMethodNotAllowed, refusal.Code)
			assert.Equal(t, "GET, HEAD", refusal.Header().Get("Allow"))
		}
	}
}

type counted struct {
	*levee.Client
	asks, walks atomic.Int64
}

func (c *counted) Fleet(ctx context.Context) ([]levee.Member, error) {
	c.asks.Add(1)
	return c.Client.Fleet(ctx)
}

func (c *counted) HotKeys(cache string, n int) []levee.HotKey {
	c.walks.Add(1)
	return c.Client.HotKeys(cache, n)
}

func TestViewersShareCostlyAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := &counted{Client: open(t, "")}
		heat(t, client.Client, "a", "key")
		heat(t, client.Client, "unwatched", "key")
		h := newHandler(client)
		for second := range 10 {
			var viewers sync.WaitGroup
			for range 20 {
				viewers.Go(func() {
					assert.Contains(t, request(h, http.MethodGet, "?data=fleet").Body.String(), `"Reads":2000`)
					assert.Contains(t, request(h, http.MethodGet, "?data=keys&cache=a").Body.String(), `"Key":"key"`)
					request(h, http.MethodGet, "?data=keys&cache="+strconv.Itoa(second))
				})
			}
			viewers.Wait()
			time.Sleep(time.Second)
		}
		assert.EqualValues(t, 5, client.asks.Load())
		assert.EqualValues(t, 2, client.walks.Load())
		assert.Len(t, h.hotKeys, 1, "names that match no cache must not be kept")
	})
}

type stuck struct {
	*levee.Client
	asked chan struct{}
}

func (s stuck) Fleet(ctx context.Context) ([]levee.Member, error) {
	close(s.asked)
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestAStuckFleetHoldsUpNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := stuck{open(t, ""), make(chan struct{})}
		heat(t, client.Client, "a", "key")
		h, began := newHandler(client), time.Now()
		fleet := make(chan string)
		go func() { fleet <- request(h, http.MethodGet, "?data=fleet").Body.String() }()
		<-client.asked
		for _, query := range []string{"", "?data=stats", "?data=keys&cache=a"} {
			assert.Equal(t, http.StatusOK, request(h, http.MethodGet, query).Code)
		}
		assert.Zero(t, time.Since(began))
		assert.Contains(t, <-fleet, "deadline exceeded")
	})
}

func TestVisibleTextIsPrintableAndLosesNothing(t *testing.T) {
	pieces := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{`\`, `"`, `\x`, "\xff", "\xe2\x80", "\u202e"}))
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")
		shown := visible(text)
		require.True(t, utf8.ValidString(shown))
		require.False(t, strings.ContainsFunc(shown, func(r rune) bool { return !strconv.IsPrint(r) }))
		back, err := strconv.Unquote(`"` + strings.ReplaceAll(shown, `"`, `\"`) + `"`)
		require.NoError(t, err)
		require.Equal(t, text, back)
	})
}
