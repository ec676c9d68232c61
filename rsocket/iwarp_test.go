package rsocket

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/nettest"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/rig/likeiwarp"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

func onIWARP(t *testing.T, wrappers ...iface.Wrapper) Config {
	dev, err := registry.Open(t.Context(), "rxe:")
	require.NoError(t, err)
	defer dev.Close()
	hca, err := verbs.Open(iface.Filter(likeiwarp.Filter(dev), wrappers...))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, hca.Close()) })
	return Config{Options: []cm.Option{cm.WithDevice(hca)}}
}

func TestIWARPIsANetConn(t *testing.T) {
	config := onIWARP(t)
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
		a, b, err := makePipe(config, config)
		return a, b, func() { _, _ = a.Close(), b.Close() }, err
	})
}

// The device fails a send that finds no receive, and one that the server makes first.
func TestOnIWARPTheServerMayWriteFirstAndOutrunItsReader(t *testing.T) {
	config := onIWARP(t)
	config.BufferSize = minBufferSize
	client, server := pipe(t, config, config)
	want := randomBytes(64 << 10)
	written := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < len(want) && err == nil; i += 4 { // more messages than receives
			_, err = server.Write(want[i : i+4])
		}
		if err == nil {
			err = server.Close()
		}
		written <- err
	}()
	got, err := io.ReadAll(client)
	require.NoError(t, err)
	require.NoError(t, <-written)
	assert.Equal(t, want, got)
}

func TestOnIWARPCloseTellsOfDataThatNoReadHasConfirmed(t *testing.T) {
	config := onIWARP(t)
	client, server := pipe(t, config, config)
	_, err := client.Write([]byte("unconfirmed"))
	require.NoError(t, err)
	server.reset()
	_, err = client.Read(make([]byte, 1))
	require.Error(t, err)
	assert.ErrorContains(t, client.Close(), "data may be lost")
}

// passByte returns once to has handled all that from has sent.
func passByte(t *testing.T, from, to *Conn) {
	t.Helper()
	_, err := from.Write([]byte{42})
	require.NoError(t, err)
	got := make([]byte, 1)
	_, err = io.ReadFull(to, got)
	require.NoError(t, err)
	require.EqualValues(t, 42, got[0])
}

// A device may place a write as its TCP segments come, while an earlier message is
// still being handled.
func TestOnIWARPAGrantThatIsHalfWrittenIsNotTaken(t *testing.T) {
	config := onIWARP(t)
	config.BufferSize = minBufferSize
	client, server := pipe(t, config, config)
	_, err := server.Write(make([]byte, minBufferSize/2)) // which uses up one of two grants
	require.NoError(t, err)

	client.mu.Lock()
	s := client.stream
	half := make([]byte, slotLen)
	putSlot(half, binary.LittleEndian, verbs.RemoteBuffer{Addr: 1, Length: 0xc0})
	target := verbs.RemoteBuffer{Addr: s.peer.slots.Addr + s.nextPeersSlot*slotLen, RKey: s.peer.slots.RKey}
	_, err = s.qp.PostSend(verbs.SendWR{Op: verbs.OpWrite, Flags: verbs.Unsignaled, Inline: half, Remote: target})
	err = errors.Join(err, s.sendCredits(&verbs.SendWR{}))
	client.mu.Unlock()
	require.NoError(t, err)
	passByte(t, client, server)

	server.mu.Lock()
	defer server.mu.Unlock()
	assert.Len(t, server.stream.grants, 1)
}

// The C library sends and reads messages in the byte order of its host.
func TestOnIWARPMessagesAreInThePeersByteOrder(t *testing.T) {
	config := onIWARP(t)
	client, server := pipe(t, config, config)
	passByte(t, client, server)
	passByte(t, server, client)
	for _, c := range []*Conn{client, server} {
		c.mu.Lock()
		c.stream.peer.order = binary.BigEndian
		c.mu.Unlock()
	}
	passByte(t, client, server)
}

func TestOnIWARPADeviceWithoutInlineDataIsRefused(t *testing.T) {
	config := onIWARP(t, driver.Def.Wrap(func(table *driver.Table) {
		create := table.CreateQP
		table.CreateQP = func(pd driver.Handle, config driver.QPConfig) (driver.QP, error) {
			qp, err := create(pd, config)
			qp.Cap.Inline = 0
			return qp, err
		}
	}))
	ln, err := Listen(t.Context(), "127.0.0.1:0")
	require.NoError(t, err)
	defer ln.Close()
	_, err = config.Dial(t.Context(), ln.Addr().String())
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}
