package uverbs

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs/driver"
)

func TestResolveBindFollowsTheKeysThatTheCallerChooses(t *testing.T) {
	pd := new(PD)
	mw := &MW{PD: pd, Type: driver.MWType2}
	mw.key.Store(0x1200)
	mr := &MR{PD: pd, LKey: 7, Config: driver.MRConfig{Length: 64, Access: driver.WindowBind}}
	bind := func(key uint32, length uint64) (Binding, error) {
		return ResolveBind(&driver.Bind{MW: mw, MR: mr, Length: length, RKey: key})
	}

	first, err := bind(0x12a5, 8)
	require.NoError(t, err)
	require.Equal(t, Binding{Type: driver.MWType2, LKey: 7, OldRKey: 0x1200}, first)
	_, err = bind(0x1277, 65)
	require.ErrorIs(t, err, driver.ErrInvalid)
	second, err := bind(0x1203, 8)
	require.NoError(t, err)
	require.Equal(t, uint32(0x12a5), second.OldRKey, "a refused bind changes nothing")
}
