package catalog

import (
	"context"
	"time"

	"github.com/levee/levee"
	"github.com/levee/levee/cmd/shopd/internal/store"
	"github.com/levee/levee/leveesql"
)

// MaxWrites is how many writes run at once. The rest wait, and leave the pool's other connections to reads.
const MaxWrites = 8

const writeTimeout = 10 * time.Second

// AddShop inserts a shop and returns its id.
func (c *Catalog) AddShop(ctx context.Context, fields store.ShopFields) (id int64, err error) {
	err = c.write(ctx, func(ctx context.Context, tx *leveesql.Tx) (err error) {
		if id, err = c.store.In(tx).InsertShop(ctx, fields); err != nil {
			return err
		}
		// Naming the new id drops a cached "not found", and adds the id to every instance's filter.
		tx.Changed(c.shops.Ref(id), levee.Tag(typeTag(*fields.TypeID)), levee.Tag(searchTag))
		return nil
	})
	return id, err
}

// UpdateShop changes a shop. If its type changes, it leaves one list and joins the other at once.
func (c *Catalog) UpdateShop(ctx context.Context, fields store.ShopFields) error {
	return c.write(ctx, func(ctx context.Context, tx *leveesql.Tx) error {
		before, err := c.store.In(tx).UpdateShop(ctx, fields)
		if err != nil {
			return err
		}
		tx.Changed(c.shops.Ref(before.ID))
		if fields.TypeID != nil && *fields.TypeID != before.TypeID {
			tx.Changed(levee.Tag(typeTag(before.TypeID)), levee.Tag(typeTag(*fields.TypeID)))
		}
		if fields.Name != nil && *fields.Name != before.Name {
			tx.Changed(levee.Tag(searchTag))
		}
		return nil
	})
}

// AddUser inserts a user and returns its id.
func (c *Catalog) AddUser(ctx context.Context, fields store.UserFields) (id int64, err error) {
	err = c.write(ctx, func(ctx context.Context, tx *leveesql.Tx) (err error) {
		if id, err = c.store.In(tx).InsertUser(ctx, fields); err != nil {
			return err
		}
		tx.Changed(c.users.Ref(id), c.userCodes.Ref(store.FoldCode(*fields.Code)))
		return nil
	})
	return id, err
}

// UpdateUser changes a user, and loads it again so that its next reader need not wait.
func (c *Catalog) UpdateUser(ctx context.Context, fields store.UserFields) error {
	err := c.write(ctx, func(ctx context.Context, tx *leveesql.Tx) error {
		if err := c.store.In(tx).UpdateUser(ctx, fields); err != nil {
			return err
		}
		tx.Changed(c.users.Ref(*fields.ID))
		if fields.Code != nil { // the old code needs no naming: the index checks it against the row
			tx.Changed(c.userCodes.Ref(store.FoldCode(*fields.Code)))
		}
		return nil
	})
	if err == nil {
		_, _ = c.users.Get(ctx, *fields.ID) // the write stands even if this fails
	}
	return err
}

// DeleteUser removes a user.
func (c *Catalog) DeleteUser(ctx context.Context, id int64) error {
	return c.write(ctx, func(ctx context.Context, tx *leveesql.Tx) error {
		tx.Changed(c.users.Ref(id))
		return c.store.In(tx).DeleteUser(ctx, id)
	})
}

// InvalidateAll voids everything that the fleet has cached.
func (c *Catalog) InvalidateAll(ctx context.Context) error {
	return c.write(ctx, func(_ context.Context, tx *leveesql.Tx) error {
		tx.Changed(c.shops.All(), c.shopTypes.All(), c.typePages.All(), c.searches.All(), c.users.All(), c.userCodes.All())
		return nil
	})
}

// write commits change together with what it names, and returns once every instance has dropped that.
func (c *Catalog) write(ctx context.Context, change func(context.Context, *leveesql.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	select {
	case c.writers <- struct{}{}:
		defer func() { <-c.writers }()
		return c.db.Tx(ctx, change)
	case <-ctx.Done():
		return levee.ErrOverloaded
	}
}
