package codec_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/levee/levee/internal/codec"
)

func messageSurvives[M proto.Message](t *testing.T, want M) {
	t.Helper()
	got := copies(t, want)
	for _, m := range got {
		assert.True(t, proto.Equal(want, m), "want %v, got %v", want, m)
	}
	assert.NotSame(t, got[0], got[1])
}

func sampleMessage(t testing.TB) *structpb.Struct {
	t.Helper()
	m, err := structpb.NewStruct(map[string]any{"a": 1.5, "b": []any{"x", nil, true}, "c": map[string]any{"d": ""}})
	require.NoError(t, err)
	return m
}

func TestProtobuf(t *testing.T) {
	unknown := &timestamppb.Timestamp{Seconds: 1}
	unknown.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 7))
	messageSurvives(t, unknown)
	messageSurvives(t, sampleMessage(t))
	messageSurvives(t, &timestamppb.Timestamp{})
	messageSurvives(t, wrapperspb.Double(math.Copysign(0, -1)))
	messageSurvives(t, &descriptorpb.UninterpretedOption_NamePart{NamePart: new("")}) // lacks a required field
	survives[*structpb.Struct](t, nil)
}

func TestProtobufInsideAStruct(t *testing.T) {
	type holder struct {
		*structpb.Struct
		Note  string
		Times []timestamppb.Timestamp
	}
	got := copies(t, holder{sampleMessage(t), "note", []timestamppb.Timestamp{{}, {Nanos: 5}}})
	for _, h := range got {
		assert.True(t, proto.Equal(sampleMessage(t), h.Struct))
		assert.Equal(t, "note", h.Note)
		assert.EqualValues(t, 5, h.Times[1].GetNanos())
	}
	clear(got[1].GetFields()["c"].GetStructValue().GetFields())
	assert.True(t, proto.Equal(sampleMessage(t), got[0].Struct))
}

func TestCyclicProtobufIsAnError(t *testing.T) {
	viaMap := &structpb.Struct{}
	viaMap.Fields = map[string]*structpb.Value{"self": structpb.NewStructValue(viaMap)}
	require.ErrorIs(t, appendErr(t, viaMap), codec.ErrTooDeep)

	viaList := &structpb.ListValue{}
	viaList.Values = []*structpb.Value{structpb.NewListValue(viaList), structpb.NewListValue(viaList)}
	require.ErrorIs(t, appendErr(t, viaList), codec.ErrTooDeep)
}
