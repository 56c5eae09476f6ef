package codec_test

import (
	"math/big"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/levee/levee/internal/codec"
)

func TestShapeTellsTypesApart(t *testing.T) {
	type ab = struct{ A, B int }
	shapes := []uint32{
		codec.Shape[ab](), codec.Shape[struct{ B, A int }](), codec.Shape[struct{ A int }](),
		codec.Shape[struct{ A, C int }](), codec.Shape[struct{ A, B uint }](), codec.Shape[struct{ A, B int32 }](),
		codec.Shape[struct {
			A int `json:"a"`
		}](),
		codec.Shape[*ab](), codec.Shape[[]ab](), codec.Shape[[1]ab](), codec.Shape[[2]ab](),
		codec.Shape[map[int][]*ab](), codec.Shape[map[int][]*struct{ A int }](), codec.Shape[map[string][]*ab](),
		codec.Shape[struct{ X ab }](), codec.Shape[struct {
			X struct{ A int }
			B int
		}](),
		codec.Shape[time.Time](), codec.Shape[big.Int](), codec.Shape[big.Rat](), codec.Shape[tree](),
		codec.Shape[moody](), codec.Shape[struct{ text []byte }](), codec.Shape[struct{ A any }](), codec.Shape[struct{ A func() }](),
		codec.Shape[*structpb.Struct](), codec.Shape[*wrapperspb.Int32Value](), codec.Shape[*wrapperspb.Int64Value](),
	}
	for i, s := range shapes {
		assert.NotContains(t, shapes[:i], s, "type %d", i)
	}
}

func TestShapeIgnoresTypeNames(t *testing.T) {
	type forest struct {
		Next     *forest
		Children []forest
		ByName   map[string]*forest
	}
	type store shop
	type id int64
	assert.Equal(t, codec.Shape[tree](), codec.Shape[forest]())
	assert.Equal(t, codec.Shape[struct{ shop }](), codec.Shape[struct{ store }]())
	assert.Equal(t, codec.Shape[[]int64](), codec.Shape[[]id]())
	assert.Equal(t, codec.Shape[*timestamppb.Timestamp](), codec.Shape[*durationpb.Duration]())
}

// Processes that share a Redis must agree on both.
func TestShapeAndEncodingAreStable(t *testing.T) {
	type value struct {
		ID   int64
		Tags []string
		At   *time.Time
	}
	assert.Equal(t, uint32(0x37647700), codec.Shape[value]())
	assert.Equal(t, "\x03\x02\x01a\x01\x09\x02", encode(t, value{-2, []string{"a"}, new(time.Unix(1, 1).UTC())}))
}
