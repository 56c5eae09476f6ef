package connect

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Redis returns a client for address, without dialing. The forms are:
//
//	host:6379
//	redis://user:password@host:6379/0
//	unix:///run/redis.sock?db=0
//	redis+cluster://user:password@host:7000?addr=host2:7000
//	redis+sentinel://host:26379/0?master_name=main&addr=host2:26379&password=…
//
// With rediss in place of redis, it uses TLS: tls_ca names a PEM file to trust in place of the system's
// authorities, and tls_cert and tls_key the client's own. Other query parameters are go-redis's.
// In the Sentinel form, a password before the @ is the sentinels' own.
func Redis(address string) (redis.UniversalClient, error) {
	address = strings.TrimSpace(address)
	if address == "" {
		return nil, errors.New("the Redis URL is empty")
	}
	if !scheme.MatchString(address) {
		address = "redis://" + address
	}
	target, err := parse(address, parseRedis)
	if err == nil {
		err = target.files.load(target.tls)
	}
	if err != nil {
		return nil, fmt.Errorf("open Redis at %s: %w", Redact(address), err)
	}
	return target.newClient(), nil
}

// A redisTarget is a parsed URL.
type redisTarget struct {
	files     tlsFiles
	tls       *tls.Config // what newClient will use, or nil
	newClient func() redis.UniversalClient
}

func parseRedis(u *url.URL) (*redisTarget, error) {
	form := u.Scheme
	u.Scheme, _, _ = strings.Cut(form, "+")
	files := takeTLSFiles(u)
	switch form {
	case "redis", "rediss", "unix":
		options, err := redis.ParseURL(u.String())
		if err != nil {
			return nil, err
		}
		return &redisTarget{files, options.TLSConfig, func() redis.UniversalClient { return redis.NewClient(options) }}, nil

	case "redis+cluster", "rediss+cluster":
		options, err := redis.ParseClusterURL(u.String())
		if err != nil {
			return nil, err
		}
		return &redisTarget{files, options.TLSConfig, func() redis.UniversalClient { return redis.NewClusterClient(options) }}, nil

	case "redis+sentinel", "rediss+sentinel":
		options, err := redis.ParseFailoverURL(u.String())
		switch {
		case err != nil:
			return nil, err
		case options.MasterName == "":
			return nil, errors.New("the primary's name is missing: add ?master_name=NAME")
		case options.RouteByLatency || options.RouteRandomly: // NewFailoverClient would panic
			return nil, errors.New("route_by_latency and route_randomly are not supported with Sentinel")
		}
		if options.TLSConfig != nil {
			options.TLSConfig.ServerName = "" // check each server against its own name, not the first sentinel's
		}
		return &redisTarget{files, options.TLSConfig, func() redis.UniversalClient { return redis.NewFailoverClient(options) }}, nil
	}
	return nil, errors.New("the scheme must be redis, redis+sentinel or redis+cluster, one of those with rediss for TLS, or unix")
}
