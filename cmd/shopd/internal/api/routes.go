// Package api is shopd's HTTP interface. Its routes and JSON are those of the hm-dianping project.
package api

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/levee/levee"
	"github.com/levee/levee/cmd/shopd/internal/catalog"
	"github.com/levee/levee/cmd/shopd/internal/store"
)

// Config is what the routes need.
type Config struct {
	Catalog   *catalog.Catalog
	Metrics   http.Handler
	Dashboard http.Handler
	Ready     func() bool
	Logger    *slog.Logger

	Token    string // if set, all but the reads of shops and the probes need it
	Loopback bool   // refuse requests that are addressed to another host
	NoCache  bool   // read from the database every time
}

type server struct {
	Config
	failures failureLog
}

// Handler returns all of shopd's routes.
func Handler(config Config) http.Handler {
	s := &server{Config: config, failures: newFailureLog(config.Logger)}
	mux := http.NewServeMux()
	public := mux.Handle
	private := func(pattern string, h http.Handler) { mux.Handle(pattern, requireToken(s.Token, h)) }

	public("GET /shop/{id}", read(s, "shop", s.shop))
	public("GET /shop/of/type", read(s, "page", s.shopsOfType))
	public("GET /shop/of/name", read(s, "page", s.shopsNamed))
	public("GET /shop-type/list", read(s, "list", s.shopTypes))
	private("POST /shop", create(s, s.Catalog.AddShop))
	private("PUT /shop", update(s, "shop", s.Catalog.UpdateShop))

	private("GET /user/{id}", read(s, "user", s.user))
	private("GET /user/code/{code}", read(s, "user", s.userByCode))
	private("POST /user", create(s, s.Catalog.AddUser))
	private("PUT /user", update(s, "user", s.Catalog.UpdateUser))
	private("DELETE /user/{id}", http.HandlerFunc(s.deleteUser))

	public("GET /healthz", probe(func() bool { return true }))
	public("GET /readyz", probe(s.Ready))
	private("GET /metrics", s.Metrics)
	private("GET /levee/", s.Dashboard)
	public("/", http.HandlerFunc(noRoute))

	handler := refuseCrossOrigin(mux)
	if s.Loopback {
		handler = refuseForeignHost(handler)
	}
	return handler
}

func (s *server) shop(ctx context.Context, r *http.Request) (none levee.Result[store.Shop], _ error) {
	id, err := integer("id", r.PathValue("id"))
	if err != nil {
		return none, err
	}
	return s.Catalog.Shop(ctx, id)
}

func (s *server) shopsOfType(ctx context.Context, r *http.Request) (none levee.Result[[]store.Shop], _ error) {
	query, page, err := pageQuery(r)
	if err != nil {
		return none, err
	}
	typeID, err := integer("typeId", query.Get("typeId"))
	if err != nil {
		return none, err
	}
	return s.Catalog.ShopsOfType(ctx, typeID, page)
}

func (s *server) shopsNamed(ctx context.Context, r *http.Request) (none levee.Result[[]store.Shop], _ error) {
	query, page, err := pageQuery(r)
	if err != nil {
		return none, err
	}
	return s.Catalog.ShopsNamed(ctx, query.Get("name"), page)
}

func (s *server) shopTypes(ctx context.Context, _ *http.Request) (levee.Result[[]store.ShopType], error) {
	return s.Catalog.ShopTypes(ctx)
}

func (s *server) user(ctx context.Context, r *http.Request) (none levee.Result[store.User], _ error) {
	id, err := integer("id", r.PathValue("id"))
	if err != nil {
		return none, err
	}
	return s.Catalog.User(ctx, id)
}

func (s *server) userByCode(ctx context.Context, r *http.Request) (levee.Result[store.User], error) {
	return s.Catalog.UserByCode(ctx, r.PathValue("code"))
}

func (s *server) deleteUser(w http.ResponseWriter, r *http.Request) {
	id, err := integer("id", r.PathValue("id"))
	if err == nil {
		err = s.Catalog.DeleteUser(r.Context(), id)
	}
	s.answer(w, r, "user", nil, err)
}

// read serves what lookup finds. noun is for the message if that is nothing.
func read[V any](s *server, noun string, lookup func(context.Context, *http.Request) (levee.Result[V], error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx := r.Context()
		if s.NoCache {
			ctx = levee.Bypass(ctx)
		}
		result, err := lookup(ctx, r)
		setCacheStatus(w, result.Tier, result.TTL, s.NoCache)
		s.answer(w, r, noun, &result.Value, err)
	}
}

// create serves a write that answers with a new id.
func create[F any](s *server, add func(context.Context, F) (int64, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var id int64
		fields, err := body[F](w, r)
		if err == nil {
			id, err = add(r.Context(), fields)
		}
		s.answer(w, r, "row", id, err)
	}
}

func update[F any](s *server, noun string, change func(context.Context, F) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		fields, err := body[F](w, r)
		if err == nil {
			err = change(r.Context(), fields)
		}
		s.answer(w, r, noun, nil, err)
	}
}

func probe(ok func() bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if ok() {
			_ = succeed(w, nil) // no data, so nothing to fail on
		} else {
			fail(w, http.StatusServiceUnavailable, "warming up")
		}
	}
}

func noRoute(w http.ResponseWriter, r *http.Request) {
	fail(w, http.StatusNotFound, "no route for "+r.Method+" "+r.URL.Path)
}
