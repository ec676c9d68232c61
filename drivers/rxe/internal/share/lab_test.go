//go:build lab && linux

package share

import (
	"net"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// becomeNobody lasts until the test ends.
func becomeNobody(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can change its user")
	}
	require.NoError(t, syscall.Seteuid(65534))
	t.Cleanup(func() { require.NoError(t, syscall.Seteuid(0)) })
}

func TestAMemberMayGiveUpItsPrivileges(t *testing.T) {
	a := join(t, newAddress())
	b := join(t, a.config.Addr)
	becomeNobody(t)
	_, err := a.Claim(t.Context())
	assert.ErrorContains(t, err, "changed its user", "it must not get a slot that is taken")
	a.requireReached(t, a.Home())
	require.True(t, a.SendTo(b.Home(), []byte("from a member")))
	assert.Equal(t, "from a member", b.next(t))
}

func TestAnotherUserGetsNoSockets(t *testing.T) {
	m := join(t, newAddress())
	becomeNobody(t)
	conn, err := net.DialUnix("unixpacket", nil, &net.UnixAddr{Name: m.slotName(m.Home())})
	require.NoError(t, err)
	c := newCall(conn)
	defer c.close()
	_ = c.write(kindAsk, encodeIndex(0), nil) // the member may have hung up
	assert.Zero(t, c.read())
}
