package abi_test

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
)

// The headers that the layouts are checked against may be too old to have it.
func TestExtendedSpeedIsWhereLinux612PutsIt(t *testing.T) {
	const offset, xdr = 44, 256
	var resp abi.QueryPortRespEx
	binary.NativeEndian.PutUint32(abi.Bytes(&resp)[offset:], xdr)
	require.Equal(t, uint32(xdr), resp.ActiveSpeedEx())
}
