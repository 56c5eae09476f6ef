package screen

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestLine(t *testing.T) {
	assert.Equal(t, `café 店 \u001b[2J\u000a\u009b\u202e\xff`, Line("café 店 \x1b[2J\n\u009b\u202e\xff"))
}

func TestJSONKeepsItsMeaningWithoutControlCharacters(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		var printed strings.Builder
		require.NoError(t, JSON(&printed, text))
		assert.False(t, strings.ContainsFunc(strings.TrimSuffix(printed.String(), "\n"), unicode.IsControl))
		var back string
		require.NoError(t, json.Unmarshal([]byte(printed.String()), &back))
		assert.Equal(t, text, back)
	})
}
