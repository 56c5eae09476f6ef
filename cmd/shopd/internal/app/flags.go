package app

import (
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/levee/levee/cmd/internal/version"
	"github.com/levee/levee/internal/connect"
)

// Flags are shopd's settings. Each may also come from the environment, as SHOPD_ADDR and so on.
type Flags struct {
	Addr       string `default:"127.0.0.1:8081" help:"Where to listen. Off loopback, --token is required."`
	DB         string `default:"shopd.db" help:"A SQLite file, postgres://… or mysql://…. A new file gets samples."`
	Redis      string `placeholder:"URL" help:"host:port, redis://…, rediss://…, unix://…, redis+sentinel://… or redis+cluster://…; or none, if this is the only instance."`
	Namespace  string `default:"levee" help:"What Redis keys start with. Instances that share it must share a database."`
	Token      string `help:"What writes, user routes, metrics and the dashboard ask for."`
	MaxLoads   int    `default:"16" help:"How many queries the caches may run at once."`
	Samples    bool   `help:"Add samples to a database whose tables are empty."`
	NoTriggers bool   `help:"Install no triggers. Without any, other programs' writes show only as entries expire."`
	NoCache    bool   `help:"Answer every read from the database, to measure what the cache saves."`

	Version kong.VersionFlag `env:"-" help:"Print the version."` // images often set SHOPD_VERSION for their own ends
}

const description = `A review site's back end, and Levee's worked example.

With no flags it creates shopd.db, fills it with samples and runs without Redis.`

// ParseFlags reads args and the environment. It ends the process after --help, --version or a mistake.
// If stamp is empty, the version comes from the build.
func ParseFlags(stamp string, args []string) (flags Flags) {
	parser := kong.Must(&flags, kong.Name("shopd"), kong.Description(description), kong.DefaultEnvars("SHOPD"),
		kong.Vars{"version": "shopd version " + version.Of(stamp)})
	if _, err := parser.Parse(args); err != nil {
		parser.Errorf("%s; see shopd --help", connect.Redact(err.Error())) // it quotes stray arguments
		parser.Exit(2)
	}
	flags.Redis, flags.Token = strings.TrimSpace(flags.Redis), strings.TrimSpace(flags.Token)
	return flags
}

func (f Flags) usesRedis() bool { return f.Redis != "" && !strings.EqualFold(f.Redis, "none") }

// check refuses settings that are unsafe together, before anything is opened. It returns where to listen.
func (f Flags) check() (*net.TCPAddr, error) {
	addr, err := net.ResolveTCPAddr("tcp", f.Addr)
	if err != nil {
		return nil, fmt.Errorf("--addr must be host:port: %w", err)
	}
	kind, err := connect.KindOf(f.DB)
	switch {
	case err != nil:
		return nil, err
	case !addr.IP.IsLoopback() && f.Token == "":
		return nil, fmt.Errorf("other machines can reach %q: set --token or SHOPD_TOKEN", f.Addr)
	case kind != connect.SQLite && f.Redis == "":
		return nil, errors.New("instances that share a database hear of each other's writes through Redis: " +
			"set --redis URL, or --redis none if this is the only one")
	case f.MaxLoads < 1:
		return nil, errors.New("--max-loads must be at least 1")
	}
	return addr, nil
}
