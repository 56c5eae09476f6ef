package catalog

import (
	"context"
	"errors"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/levee/levee"
	"github.com/levee/levee/cmd/shopd/internal/store"
)

const (
	typePageSize   = 5
	searchPageSize = 10
)

// A typePage is the key of one page of a type's shops.
type typePage struct {
	TypeID int64
	Page   int
}

// A search is the key of one page of the shops with Name in their name.
type search struct {
	Name string
	Page int
}

// These are the caches that triggers name too.
const (
	shopCache     = "shop"
	shopTypeCache = "shop-type"
	userCache     = "user"
	userCodeIndex = "user-code"
)

// allTypes is the only key of the list of types.
const allTypes = "all"

// Each page has a tag, so that a write can void a list without knowing which of its pages are cached.
const (
	typeTagPrefix = "shops-of-type:"
	searchTag     = "shop-names"
)

func typeTag(typeID int64) string { return typeTagPrefix + strconv.FormatInt(typeID, 10) }

// caches are Shared, which spares each read a copy: shopd only encodes what it gets.
type caches struct {
	shops     *levee.Cache[int64, store.Shop]
	shopTypes *levee.Cache[string, []store.ShopType]
	typePages *levee.Cache[typePage, []int64]
	searches  *levee.Cache[search, []int64]
	users     *levee.Cache[int64, store.User]
	userCodes *levee.Index[string, int64, store.User]
}

func (c *caches) openShops(client *levee.Client, db store.Store) (err error) {
	c.shops, err = levee.New(client, levee.Config[int64, store.Shop]{
		Name:        shopCache,
		TTL:         30 * time.Minute,
		NotFoundTTL: 2 * time.Minute,
		Valid:       positive,
		Keys:        db.ShopIDs, // the Bloom filter
		LoadMany:    db.Shops,   // misses at the same time share a query
		Shared:      true,
	})
	return err
}

// openShopTypes caches what every visitor's first page needs, so no reader ever waits for it to reload.
func (c *caches) openShopTypes(client *levee.Client, db store.Store) (err error) {
	c.shopTypes, err = levee.New(client, levee.Config[string, []store.ShopType]{
		Name:       shopTypeCache,
		TTL:        30 * time.Minute,
		ServeStale: 24 * time.Hour,
		Load:       func(ctx context.Context, _ string) ([]store.ShopType, error) { return db.ShopTypes(ctx) },
		Shared:     true,
	})
	return err
}

// openTypePages caches ids and not rows, so that a shop is stored once, however many lists it is on.
func (c *caches) openTypePages(client *levee.Client, db store.Store) (err error) {
	c.typePages, err = levee.New(client, levee.Config[typePage, []int64]{
		Name: "shops-of-type",
		TTL:  10 * time.Minute,
		Tags: func(key typePage) []string { return []string{typeTag(key.TypeID)} },
		Load: func(ctx context.Context, key typePage) ([]int64, error) {
			return db.ShopIDsOfType(ctx, key.TypeID, key.Page, typePageSize)
		},
		LocalBytes: 8 << 20,
		Shared:     true,
	})
	return err
}

// openSearches has keys that visitors type, and few of them come twice: hence the short TTL.
func (c *caches) openSearches(client *levee.Client, db store.Store) (err error) {
	c.searches, err = levee.New(client, levee.Config[search, []int64]{
		Name: "shops-named",
		TTL:  time.Minute,
		Tags: func(search) []string { return []string{searchTag} },
		// What can't be part of a name needs no query. That also keeps keys within Levee's 1,024 bytes.
		Valid: func(key search) bool { return fits(key.Name, store.MaxNameLength) },
		Load: func(ctx context.Context, key search) ([]int64, error) {
			return db.ShopIDsNamed(ctx, key.Name, key.Page, searchPageSize)
		},
		LocalBytes: 8 << 20,
		Shared:     true,
	})
	return err
}

func (c *caches) openUsers(client *levee.Client, db store.Store) (err error) {
	c.users, err = levee.New(client, levee.Config[int64, store.User]{
		Name:     userCache,
		TTL:      30 * time.Minute,
		Valid:    positive,
		Keys:     db.UserIDs,
		LoadMany: db.Users,
		Shared:   true,
	})
	if err != nil {
		return err
	}
	c.userCodes, err = levee.NewIndex(c.users, levee.IndexConfig[string, int64, store.User]{
		Name:   userCodeIndex,
		Load:   db.UserIDByCode,
		Column: store.User.FoldedCode,
		// shopd's own codes have 15 characters at most, but an adopted table's may have more.
		Valid: func(code string) bool { return code != "" && fits(code, 255) },
	})
	return err
}

func openCaches(client *levee.Client, db store.Store) (c caches, err error) {
	err = errors.Join(
		c.openShops(client, db),
		c.openShopTypes(client, db),
		c.openTypePages(client, db),
		c.openSearches(client, db),
		c.openUsers(client, db),
	)
	return c, err
}

func positive(id int64) bool { return id > 0 }

func fits(text string, characters int) bool {
	return store.IsText(text) && utf8.RuneCountInString(text) <= characters
}
