package operator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/levee/levee/cmd/levee/internal/keyspace"
)

// nearlyFull is the share of maxmemory from which there is a warning.
const nearlyFull = 0.9

// A Server is a Redis primary.
type Server struct {
	Addr           string `json:"addr"`
	Version        string `json:"version"` // empty if INFO failed, as is all that follows
	UsedBytes      int64  `json:"used_bytes"`
	MaxBytes       int64  `json:"max_bytes"`
	EvictionPolicy string `json:"eviction_policy"`
	Replicas       int64  `json:"replicas"`

	infoErr      error
	needsReplica bool   // min-replicas-to-write is in force
	fullCoverage string // "yes", "no", "unknown" if CONFIG is refused, or empty outside Cluster
}

func (s *Session) servers(ctx context.Context) (servers []Server) {
	_, cluster := s.rdb.(*redis.ClusterClient)
	err := keyspace.EachPrimary(ctx, s.rdb, func(primary *redis.Client) error {
		servers = append(servers, examine(ctx, primary, cluster))
		return nil
	})
	if err != nil {
		servers = append(servers, Server{Addr: "the cluster", infoErr: err})
	}
	slices.SortFunc(servers, func(a, b Server) int { return cmp.Compare(a.Addr, b.Addr) })
	return servers
}

// examine takes what it can from INFO, since managed services refuse CONFIG.
func examine(ctx context.Context, primary *redis.Client, cluster bool) Server {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	info := primary.InfoMap(ctx)
	number := func(section, name string) int64 {
		n, _ := strconv.ParseInt(info.Item(section, name), 10, 64) // zero if it is missing
		return n
	}
	server := Server{
		Addr:           strings.Replace(primary.Options().Addr, "FailoverClient", "Sentinel's primary", 1),
		Version:        info.Item("Server", "redis_version"),
		UsedBytes:      number("Memory", "used_memory"),
		MaxBytes:       number("Memory", "maxmemory"),
		EvictionPolicy: info.Item("Memory", "maxmemory_policy"),
		Replicas:       number("Replication", "connected_slaves"),
		needsReplica:   info.Item("Replication", "min_slaves_good_slaves") != "",
		infoErr:        info.Err(),
	}
	if cluster && !server.down() {
		const setting = "cluster-require-full-coverage"
		server.fullCoverage = cmp.Or(primary.ConfigGet(ctx, setting).Val()[setting], "unknown")
	}
	return server
}

func (s Server) down() bool {
	_, refused := errors.AsType[redis.Error](s.infoErr)
	return s.infoErr != nil && !refused
}

func (s Server) tooOld() bool {
	major, _, _ := strings.Cut(s.Version, ".")
	n, err := strconv.Atoi(major)
	return err == nil && n < 7
}

func (s Server) warn(w *warnings) {
	switch {
	case s.down():
		w.add("redis-down", s.Addr, "out of reach: %v", s.infoErr)
	case s.infoErr != nil:
		w.add("info-refused", s.Addr, "INFO is refused, so version, memory and replication were not checked. If it is refused to the "+
			"service's user too, a restart from a snapshot while no instance runs goes unnoticed, and brings back old entries: allow +info")
	case s.tooOld():
		w.add("redis-too-old", s.Addr, "runs Redis %s, and Levee needs 7.0 or later", s.Version)
	}
	evicts := s.EvictionPolicy != "noeviction"
	if s.MaxBytes > 0 && evicts {
		w.add("eviction", s.Addr, "maxmemory-policy %s may evict the member table or the change log. No stale read follows, but every "+
			"instance then empties its memory and writes wait for a second: leave room under maxmemory", s.EvictionPolicy)
	}
	if s.MaxBytes > 0 && float64(s.UsedBytes) >= nearlyFull*float64(s.MaxBytes) {
		outcome := "refuses new entries"
		if evicts {
			outcome = "evicts entries"
		}
		w.add("memory", s.Addr, "%d%% of maxmemory is in use. At the limit Redis %s, and their reads go to the database",
			100*s.UsedBytes/s.MaxBytes, outcome)
	}
	if s.Replicas > 0 && !s.needsReplica {
		w.add("split-fleet", s.Addr, "has replicas but no min-replicas-to-write. Partitioned and replaced, it would go on taking writes, "+
			"and the instances on its side would not hear from the others: set min-replicas-to-write 1")
	}
	switch s.fullCoverage {
	case "yes":
		w.add("full-coverage", s.Addr, "cluster-require-full-coverage is yes, so one dead shard stops all the others: set it to no")
	case "unknown":
		w.add("config-refused", s.Addr, "CONFIG GET is refused, so check yourself that cluster-require-full-coverage is no")
	}
}
