package store

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

const (
	sampleShops = 1000
	sampleUsers = 200
)

var (
	sampleTypes  = []string{"Noodles", "Tea House", "Bakery", "Karaoke", "Barber", "Gym", "Spa", "Bar", "Bookshop", "Florist"}
	sampleColors = []string{"Amber", "Jade", "Golden", "Silver", "Crimson", "Indigo", "Ivory", "Copper"}
	sampleThings = []string{"Lantern", "Heron", "Bridge", "Willow", "Lotus", "Harbour", "Moon", "Pagoda", "Maple"}
	sampleAreas  = []string{"Old Town", "Riverside", "West Lake", "Canal Quarter", "University"}
)

// AddSamples fills the tables with generated rows, the same ones every time, with ids from 1.
// It does nothing if any of the tables has a row.
func (db *Database) AddSamples(ctx context.Context) (added bool, err error) {
	tx, err := db.Pool.BeginTx(ctx, nil)
	if err != nil {
		return false, err
	}
	defer tx.Rollback()

	var inUse bool
	const anyRow = "SELECT EXISTS (SELECT 1 FROM tb_shop) OR EXISTS (SELECT 1 FROM tb_shop_type) OR EXISTS (SELECT 1 FROM smbms_user)"
	if err := tx.QueryRowContext(ctx, anyRow).Scan(&inUse); err != nil || inUse {
		return false, err
	}
	s := db.In(tx)
	if err := cmp.Or(
		s.fill(ctx, "tb_shop_type", "name, icon, sort", len(sampleTypes), sampleType),
		s.fill(ctx, "tb_shop", shopColumns, sampleShops, sampleShop),
		s.fill(ctx, "smbms_user", userColumns, sampleUsers, sampleUser),
	); err != nil {
		return false, fmt.Errorf("add samples: %w", err)
	}
	db.Fresh = true
	return true, tx.Commit()
}

// fill inserts the rows with ids 1 to n.
func (s Store) fill(ctx context.Context, table, columns string, n int, row func(id int) []any) error {
	var rows [][]any
	for id := 1; id <= n; id++ {
		rows = append(rows, append([]any{id}, row(id)...))
	}
	for batch := range slices.Chunk(rows, 20) {
		values := strings.Join(slices.Repeat([]string{placeholders(len(batch[0]))}, len(batch)), ", ")
		if err := s.exec(ctx, "INSERT INTO "+table+" (id, "+columns+") VALUES "+values, slices.Concat(batch...)...); err != nil {
			return err
		}
	}
	if s.dialect.resetIDs == "" {
		return nil
	}
	return s.exec(ctx, fmt.Sprintf(s.dialect.resetIDs, table))
}

func sampleType(id int) []any {
	return []any{sampleTypes[id-1], fmt.Sprintf("/types/%d.png", id), id}
}

func sampleShop(id int) []any {
	random := rand.New(rand.NewPCG(uint64(id), 0))
	pick := func(words []string) string { return words[random.IntN(len(words))] }
	degrees := func(from int) float64 { return float64(from*1e6+random.IntN(400_000)) / 1e6 }
	kind := (id - 1) % len(sampleTypes)
	return []any{
		pick(sampleColors) + " " + pick(sampleThings) + " " + sampleTypes[kind],
		kind + 1,
		fmt.Sprintf("/imgs/shops/%[1]d/front.jpg,/imgs/shops/%[1]d/inside.jpg", id),
		pick(sampleAreas),
		fmt.Sprintf("%d %s Road", 1+random.IntN(300), pick(sampleThings)),
		degrees(120), degrees(30),
		20 + random.IntN(280), // avg_price
		random.IntN(20_000),   // sold
		random.IntN(5_000),    // comments
		30 + random.IntN(21),  // score, in tenths of a star
		fmt.Sprintf("%02d:00-%d:00", 7+random.IntN(4), 19+random.IntN(5)),
	}
}

func sampleUser(id int) []any {
	return []any{fmt.Sprintf("user%d", id), fmt.Sprintf("User %d", id), 1 + (id-1)%3}
}
