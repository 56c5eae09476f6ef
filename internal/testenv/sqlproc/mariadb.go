package sqlproc

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	_ "github.com/go-sql-driver/mysql" // the "mysql" driver

	"github.com/levee/levee/internal/testenv/child"
)

// StartMariaDB runs a new MariaDB server on a free port.
func StartMariaDB() (*Server, error) { return start(mariaDB) }

var mariaDB = engine{
	name: "MariaDB",
	programs: []string{
		"mariadbd",
		"/usr/sbin/mariadbd",
		"/opt/homebrew/opt/mariadb*/bin/mariadbd",
		"/usr/local/opt/mariadb*/bin/mariadbd",
		"/home/linuxbrew/.linuxbrew/opt/mariadb*/bin/mariadbd",
	},
	installers: []string{"../bin/mariadb-install-db", "../scripts/mariadb-install-db"},
	secret:     fmt.Sprintf("GRANT ALL ON *.* TO '%s'@'%s' IDENTIFIED BY '%s' WITH GRANT OPTION;\n", user, child.Host, password),
	systemDB:   "mysql",
	stop:       os.Kill,

	installArgs: func(s *Server) []string {
		return append(mariaDBArgs(s), "--skip-test-db")
	},
	serveArgs: func(s *Server) []string {
		return append(mariaDBArgs(s),
			"--bind-address="+child.Host, "--port="+strconv.Itoa(s.port), "--socket="+s.path("socket"),
			"--init-file="+s.path(secretFile), "--character-set-server=utf8mb4", "--max-connections=300")
	},
	database: func(addr, name string) Database {
		return Database{
			Kind:   "mysql",
			Driver: "mysql",
			DSN:    fmt.Sprintf("%s:%s@tcp(%s)/%s?parseTime=true", user, password, addr, name),
			URL:    fmt.Sprintf("mysql://%s:%s@%s/%s", user, password, addr, name),
		}
	},
}

// mariaDBArgs are the options that the installer and the server must agree on.
func mariaDBArgs(s *Server) []string {
	return []string{
		"--no-defaults", // only valid in first place
		"--basedir=" + filepath.Dir(filepath.Dir(s.program)),
		"--datadir=" + s.path("data"),
		"--skip-name-resolve",
		"--innodb-log-file-size=16M",
		"--innodb-flush-log-at-trx-commit=0",
		"--loose-debug-no-sync",
	}
}
