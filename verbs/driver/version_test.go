package driver

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// A flag that is named and has no version would be refused on every driver.
func TestEveryFlagBelongsToAVersion(t *testing.T) {
	known := KnownTo(Def.Version())
	for flag := range sendFlagNames {
		assert.NotZero(t, known.SendFlags&flag, flag)
	}
	for right := range accessNames {
		assert.NotZero(t, known.Access&right, right)
	}
	for feature := range featureNames {
		assert.NotZero(t, known.Features&feature, feature)
	}
	assert.Equal(t, Transport{Like: RC}.Opcodes(), known.Opcodes)
}

func TestVersion10IsFrozen(t *testing.T) {
	assert.Equal(t, Known{Opcodes: 0x3ff, SendFlags: 0xf, Access: 0x10007f, Features: 0x7f}, KnownTo(version10))
}

func TestOpcodesOfEachTransport(t *testing.T) {
	assert.Equal(t, "Send|SendImm", Transport{Like: UD}.Opcodes().String())
	assert.Equal(t, "Write|WriteImm|Send|SendImm|LocalInv|BindMW", Transport{Like: UC}.Opcodes().String())
	for _, op := range []Opcode{10, 14, 63, 64, 255} {
		assert.Zero(t, op.Traits(), op)
		assert.False(t, Transport{Like: RC}.Opcodes().Has(op), op)
	}
}
