package api

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"time"

	"golang.org/x/time/rate"

	"github.com/levee/levee"
	"github.com/levee/levee/cmd/shopd/internal/store"
)

type envelope struct {
	Success  bool   `json:"success"`
	Data     any    `json:"data,omitempty"`
	ErrorMsg string `json:"errorMsg,omitempty"`
}

// answer sends data, or else the status that err stands for.
func (s *server) answer(w http.ResponseWriter, r *http.Request, noun string, data any, err error) {
	if err == nil {
		if err = succeed(w, data); err == nil {
			return
		}
	}
	invalid, isInvalid := errors.AsType[store.InvalidError](err)
	_, isTooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case errors.Is(err, levee.ErrNotFound), errors.Is(err, sql.ErrNoRows):
		fail(w, http.StatusNotFound, noun+" not found")
	case errors.Is(err, levee.ErrOverloaded):
		fail(w, http.StatusServiceUnavailable, "the database is overloaded")
	case isInvalid:
		fail(w, http.StatusBadRequest, string(invalid))
	case isTooLarge:
		fail(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the body must have at most %d bytes", maxBodyBytes))
	case errors.Is(err, store.ErrCodeTaken):
		fail(w, http.StatusConflict, store.ErrCodeTaken.Error())
	default:
		s.failures.add(r, err)
		fail(w, http.StatusServiceUnavailable, "the database failed; see the service's log")
	}
}

// Header values are made once and shared, so that setting one allocates nothing.
var (
	jsonType = []string{"application/json"}
	bypassed = []string{"levee; fwd=bypass; detail=database"}
	statuses = map[levee.Tier][]string{
		levee.TierKeyCheck: {"levee; hit; detail=key-check"},
		levee.TierMemory:   {"levee; hit; detail=memory"},
		levee.TierFilter:   {"levee; hit; detail=filter"},
		levee.TierRedis:    {"levee; hit; detail=redis"},
		levee.TierDatabase: {"levee; fwd=uri-miss; detail=database"},
	}
)

// setCacheStatus says which tier answered, as in RFC 9211.
func setCacheStatus(w http.ResponseWriter, tier levee.Tier, ttl time.Duration, noCache bool) {
	status, ok := statuses[tier]
	switch {
	case !ok:
		return
	case noCache && tier == levee.TierDatabase:
		status = bypassed
	case ttl < 0 && tier != levee.TierDatabase:
		status = []string{fmt.Sprintf("%s; ttl=%.0f", status[0], math.Floor(ttl.Seconds()))}
	}
	w.Header()["Cache-Status"] = status
}

// succeed returns an error only if it has sent nothing, because data has no JSON form (a NaN, say).
func succeed(w http.ResponseWriter, data any) error {
	w.Header()["Content-Type"] = jsonType
	err := json.NewEncoder(w).Encode(envelope{Success: true, Data: data})
	if _, unsent := errors.AsType[*json.UnsupportedValueError](err); unsent {
		return err
	}
	return nil
}

func fail(w http.ResponseWriter, status int, message string) {
	w.Header()["Content-Type"] = jsonType
	if status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(envelope{ErrorMsg: message}) // it fails only if the client has gone
}

// A failureLog logs one failed request a second, so that an outage does not flood the log.
type failureLog struct {
	logger *slog.Logger
	limit  *rate.Sometimes
}

func newFailureLog(logger *slog.Logger) failureLog {
	return failureLog{logger, &rate.Sometimes{Interval: time.Second}}
}

func (l failureLog) add(r *http.Request, err error) {
	if r.Context().Err() == nil { // otherwise the client has gone, and that was the failure
		l.limit.Do(func() { l.logger.Error("request failed", "route", r.Pattern, "error", err) })
	}
}
