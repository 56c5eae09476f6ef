package catalog

import (
	"context"

	"github.com/levee/levee/cmd/shopd/internal/store"
	"github.com/levee/levee/leveesql"
)

// triggers say of any program's writes what write.go says of shopd's own.
var triggers = []leveesql.Trigger{
	{
		Table: "tb_shop",
		Keys:  []leveesql.Key{{Cache: shopCache, Columns: []string{"id"}}},
		Tags:  []leveesql.Tag{{Prefix: typeTagPrefix, Column: "type_id"}, {Prefix: searchTag}},
	},
	{
		Table: "tb_shop_type",
		All:   []string{shopTypeCache},
	},
	{
		Table: "smbms_user",
		Keys: []leveesql.Key{
			{Cache: userCache, Columns: []string{"id"}},
			{Cache: userCodeIndex, Columns: []string{"lower({usercode})"}},
		},
	},
}

// Install creates the outbox, and the triggers if asked to. What is in place already is not touched.
func Install(ctx context.Context, db *store.Database, withTriggers bool) error {
	outbox := leveesql.Outbox{Dialect: leveesql.Dialect(db.Kind)}
	if !withTriggers {
		return outbox.Install(ctx, db.Pool)
	}
	return outbox.Install(ctx, db.Pool, triggers...)
}
