package termtext_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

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
