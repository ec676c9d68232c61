package conformance

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestGIDsThatCannotMeetAreRefused(t *testing.T) {
	assert.NoError(t, checkReach("127.0.0.2", "127.0.0.3"))
	assert.NoError(t, checkReach("192.0.2.1", "192.0.2.2"))
	assert.NoError(t, checkReach("fe80::1", "fe80::2"))
	assert.NoError(t, checkReach("", "192.0.2.2"), "a device without verbs")
	assert.ErrorContains(t, checkReach("127.0.0.2", "192.0.2.2"), "rxe:addr=")
	assert.ErrorIs(t, checkReach("2001:db8::1", "192.0.2.2"), ErrOptions)
}
