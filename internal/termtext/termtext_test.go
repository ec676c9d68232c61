package termtext_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/termtext"
)

func TestLine(t *testing.T) {
	for in, want := range map[string]string{
		`node "µ" C:\x 節点`: `node "µ" C:\x 節点`,
		"\x1b[2Jgone":      `\x1b[2Jgone`,
		"a\tb\r\nc":        `a\tb\r\nc`,
		"\u009b1m\u202eab": `\u009b1m\u202eab`,
		"bad \xff \ufffd":  `bad \xff ` + "\ufffd",
	} {
		assert.Equal(t, want, termtext.Line(in))
	}
}

func TestLinesKeepsOnlyNewlines(t *testing.T) {
	assert.Equal(t, "a\\r\nb\\a", termtext.Lines("a\r\nb\a"))
}

func TestJSONEscapesWhatActsOnATerminal(t *testing.T) {
	const text = "é\x1b\u009b\u202e\U000e0001"
	var out strings.Builder
	require.NoError(t, termtext.WriteJSON(&out, text))
	assert.Equal(t, `"é\u001b\u009b\u202e\udb40\udc01"`+"\n", out.String())
	var again string
	require.NoError(t, json.Unmarshal([]byte(out.String()), &again))
	assert.Equal(t, text, again)
}
