package protocol

import (
	"errors"
	"math"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"

	"github.com/verbena/verbena/registry"
)

// A program of version 1.0 fails a whole message whose text is not UTF-8, and reads
// 32 bits of a rank.
func TestVersion10IsSentWhatItCanRead(t *testing.T) {
	const old Minor = 0
	info := old.EncodeInfo(registry.Info{Name: "a\xff", Description: "b\xff", Rank: math.MaxInt})
	assert.Equal(t, registry.Info{Name: "a\uFFFD", Description: "b\uFFFD", Rank: math.MaxInt32}, info.Decode())
	for _, text := range []string{"\xff", "a" + strings.Repeat("é", maxErrorText)} {
		assert.True(t, utf8.Valid(old.EncodeError(errors.New(text)).GetText()))
	}
}
