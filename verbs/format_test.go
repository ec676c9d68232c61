package verbs_test

import (
	"encoding/hex"
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
)

// Version 1 of both formats. Other builds read and write these bytes, so they
// never change.
const (
	frozenEndpoint = "01" + "02" + "05" + "10" + "08" + "00" + "12b8" + "00abcdef" + "00123456" + "11223344" + "0a0b" + "0000" +
		"00000000000000000000ffffc0000201"
	frozenRemote = "01" + "000000" + "a1a2a3a4" + "0102030405060708" + "0000000100000002"
)

func TestEndpointLayout(t *testing.T) {
	want := verbs.Endpoint{
		Type: verbs.RC, MTU: verbs.MTU4096, InitiatorDepth: 16, ResponderResources: 8, UDPPort: 4792,
		QPN: 0xabcdef, PSN: 0x123456, QKey: 0x11223344, LID: 0x0a0b, GID: gid("192.0.2.1"),
	}
	binary := must(want.MarshalBinary())
	assert.Len(t, binary, verbs.EndpointLen)
	assert.Equal(t, frozenEndpoint, hex.EncodeToString(binary))
	assert.Equal(t, `"`+frozenEndpoint+`"`, string(must(json.Marshal(want))))
	assert.Equal(t, "RC QP 0xabcdef, PSN 0x123456, GID ::ffff:192.0.2.1, UDP port 4792, LID 2571", want.String())

	var got verbs.Endpoint
	require.NoError(t, got.UnmarshalText([]byte("\ufeff"+frozenEndpoint+"\r\n")))
	with := func(at int, value byte) []byte { return slices.Replace(slices.Clone(binary), at, at+1, value) }
	for text, bad := range map[string][]byte{
		"0 bytes": nil, "39 bytes": binary[:39], "41 bytes": append(with(0, 1), 0), "version is 2": with(0, 2)[:9],
		"MTU code 6": with(2, 6), "QPN 0x1abcdef": with(8, 1), "PSN 0x1123456": with(12, 1),
	} {
		refused(t, got.UnmarshalBinary(bad), verbs.ErrInvalid, text)
	}
	refused(t, got.UnmarshalText([]byte("0x")), verbs.ErrInvalid, "hex")
	assert.Equal(t, want, got)
	assert.NoError(t, got.UnmarshalBinary(with(5, 0xff)), "spare bytes are ignored")
}

func TestRemoteBufferLayout(t *testing.T) {
	want := verbs.RemoteBuffer{RKey: 0xa1a2a3a4, Addr: 0x0102030405060708, Length: 1<<32 + 2}
	binary := must(want.MarshalBinary())
	assert.Len(t, binary, verbs.RemoteBufferLen)
	assert.Equal(t, frozenRemote, hex.EncodeToString(binary))
	var got verbs.RemoteBuffer
	require.NoError(t, got.UnmarshalBinary(binary))
	refused(t, got.UnmarshalBinary(binary[:23]), verbs.ErrInvalid, "23 bytes")
	refused(t, got.UnmarshalBinary(binary[1:]), verbs.ErrInvalid, "version is 0")
	assert.Equal(t, want, got)
}

func FuzzEndpoint(f *testing.F) {
	f.Add(must(hex.DecodeString(frozenEndpoint)))
	f.Add([]byte(frozenEndpoint))
	f.Fuzz(func(t *testing.T, data []byte) {
		var e, again verbs.Endpoint
		if e.UnmarshalBinary(data) != nil && e.UnmarshalText(data) != nil {
			require.Zero(t, e)
			return
		}
		require.NoError(t, again.UnmarshalText(must(e.MarshalText())))
		require.Equal(t, e, again)
		require.Less(t, e.QPN|e.PSN, uint32(1<<24))
	})
}

func FuzzRemoteBuffer(f *testing.F) {
	f.Add(must(hex.DecodeString(frozenRemote)), 1, 2)
	f.Fuzz(func(t *testing.T, data []byte, offset, length int) {
		var r verbs.RemoteBuffer
		if r.UnmarshalBinary(data) != nil {
			return
		}
		require.Equal(t, data[4:], must(r.MarshalBinary())[4:])
		if part := r.Slice(offset, length); r.Length != 0 && part.Length != 0 {
			require.LessOrEqual(t, part.Length, r.Length)
			require.LessOrEqual(t, part.Addr-r.Addr, r.Length-part.Length)
		}
	})
}
