package store

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-sql-driver/mysql"
	"github.com/pressly/goose/v3"

	"github.com/levee/levee/internal/connect"
)

// A dialect is all that differs between the databases, apart from their migrations.
type dialect struct {
	goose     goose.Dialect
	numbered  bool   // placeholders are $1, $2, …
	returning bool   // a new id comes from RETURNING
	unsigned  bool   // coordinates can't be negative
	forUpdate string // empty if a transaction locks the whole database
	like      string // LIKE, ignoring case
	code      string // a user's code, in the form that ignores case and is indexed
	lock      string // waits for a lock that is held until the transaction ends or the connection closes; selects 1
	resetIDs  string // makes the ids of table %[1]s go on from its highest
}

var dialects = map[connect.Kind]*dialect{
	connect.SQLite: {
		goose: goose.DialectSQLite3,
		like:  "LIKE",
		code:  "lower(userCode)",
	},
	connect.Postgres: {
		goose:     goose.DialectPostgres,
		numbered:  true,
		returning: true,
		forUpdate: " FOR UPDATE",
		like:      "ILIKE",
		code:      "lower(userCode)",
		lock:      "SELECT 1 FROM set_config('idle_in_transaction_session_timeout', '0', true), pg_advisory_xact_lock(hashtext('shopd'))",
		resetIDs:  "SELECT setval(pg_get_serial_sequence('%[1]s', 'id'), max(id)) FROM %[1]s",
	},
	connect.MySQL: {
		goose:     goose.DialectMySQL,
		unsigned:  true,
		forUpdate: " FOR UPDATE",
		like:      "LIKE",
		code:      "userCode",
		lock:      "SELECT GET_LOCK(LEFT(CONCAT('shopd ', DATABASE()), 64), 3600)",
	},
}

// bind rewrites a statement's ? placeholders in the dialect's way.
func (d *dialect) bind(statement string) string {
	if !d.numbered {
		return statement
	}
	var bound strings.Builder
	for i, part := range strings.Split(statement, "?") {
		if i > 0 {
			bound.WriteString("$" + strconv.Itoa(i))
		}
		bound.WriteString(part)
	}
	return bound.String()
}

// An adopted MySQL table may have narrower columns than shopd's own, or a character set without emoji.
var (
	unfitForColumn = []uint16{1264, 1366, 1406} // out of range, incorrect string, too long
	notInCharset   = []uint16{1267, 3988}       // a parameter that can't be compared to such a column, or put in it
)

func mysqlRefusal(err error, numbers []uint16) (message string, ok bool) {
	if failure, ok := errors.AsType[*mysql.MySQLError](err); ok && slices.Contains(numbers, failure.Number) {
		return failure.Message, true
	}
	return "", false
}

// explain turns the database's refusal of a value into an [InvalidError] that names the column.
func explain(err error, columns string, values []any) error {
	if message, ok := mysqlRefusal(err, unfitForColumn); ok {
		return InvalidError(message)
	}
	if _, ok := mysqlRefusal(err, notInCharset); !ok {
		return err
	}
	var suspects []string // MySQL does not say which
	for i, column := range strings.Split(columns, ", ") {
		if text, _ := values[i].(*string); text != nil && utf8.RuneCountInString(*text) < len(*text) {
			suspects = append(suspects, column)
		}
	}
	return Invalidf("%s has a character that its column can't hold", strings.Join(suspects, " or "))
}
