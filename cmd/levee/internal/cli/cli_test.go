package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/levee/levee/cmd/levee/internal/drill"
)

func TestMistakesOnTheCommandLine(t *testing.T) {
	for line, want := range map[string]string{
		"statsu":                          "Did you mean this?",
		"status":                          "--redis URL or LEVEE_REDIS",
		"status --redis ftp://x":          "the scheme must be",
		"status redis://u:hunter2@x":      "does not expect the argument",
		"redis://u:hunter2@x":             "unknown command",
		"inspect shop":                    "missing KEY",
		"invalidate shop":                 "exactly one of",
		"invalidate shop 1 --all":         "exactly one of",
		"invalidate --all":                "missing CACHE",
		"invalidate shop --tag t":         "--tag takes no cache",
		"invalidate shop -":               "use --file -",
		"invalidate shop -f no-such-file": "no-such-file",
		"drill --scenario hotkey":         "there are hot-key, missing-ids",
		"drill --rate 0":                  "--rate must be",
		"drill --report no/such/dir.html": "there is no directory",
		"triggers":                        "--dialect or --database",
		"triggers --dialect oracle":       "no dialect",
		"triggers --apply":                "--apply needs --database",
		"relay --database x.db":           "--redis URL or LEVEE_REDIS",
	} {
		r := shell{t: t}.run(exitUsage, strings.Fields(line)...)
		assert.Contains(t, r.err, want, line)
		assert.NotContains(t, r.err, "hunter2")
		assert.Empty(t, r.out, line)
	}
}

func TestHelpVersionAndCompletion(t *testing.T) {
	sh := shellFor(t, "redis://u:hunter2@x")
	for _, cmd := range new(app).rootCommand().Commands() {
		help := sh.run(exitOK, cmd.Name(), "--help").out
		assert.Contains(t, help, "Examples:\n  levee "+cmd.Name())
		assert.NotContains(t, help, "hunter2")
	}
	assert.Regexp(t, `^levee version \S+\n$`, sh.run(exitOK, "--version").out)
	assert.Contains(t, sh.run(exitOK, "completion", "zsh").out, "#compdef levee")
	assert.Contains(t, sh.run(exitOK, "__complete", "drill", "--scenario", "").out, "mass-expiry\n")
}

func TestDrillPrintsAndSavesWithoutTheFleetsRedis(t *testing.T) {
	t.Setenv("LEVEE_REDIS_SERVER", "no-such-program")
	report, chart := filepath.Join(t.TempDir(), "drill.html"), filepath.Join(t.TempDir(), "drill.svg")
	r := shellFor(t, "ftp://never-opened").run(exitOK, "drill", "--scenario", "Hot-Key", "--rate", "100", "--json", "--report", report, "--chart", chart)
	assert.Equal(t, "1/2 Hot key expires, with cache-aside\n2/2 Hot key expires, with Levee\n", r.err)
	assert.Regexp(t, `QUERIES +PEAK/S .*\nHot key expires +cache-aside +[1-9].*\n +Levee +[1-9](?s:.*)There was no Redis`, drillText(decode[drill.Results](t, r)))
	for _, path := range []string{report, chart} {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Contains(t, string(content), "Hot key expires")
	}
}
