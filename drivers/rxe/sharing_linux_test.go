package rxe_test

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/internal/faults"
	"github.com/verbena/verbena/mad"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

func TestProcessesOnOneAddressOutliveEachOther(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		shared := options + "," + sharedAddress()
		h := newHost(t, options, actorSize)
		qps := map[*actor]*verbs.QP{}
		start := func() *actor {
			far := actorProcess(t).open(shared)
			qps[far] = h.loneQP(verbs.QPConfig{})
			far.join(qps[far])
			return far
		}
		check := func(actors ...*actor) {
			for _, far := range actors {
				checkTraffic(t, h, qps[far], far)
			}
		}
		first, second, third, fourth := start(), start(), start(), start()
		assert.Equal(t, must(qps[first].Query()).Path.GID, must(qps[fourth].Query()).Path.GID)
		check(first, second, third, fourth)
		first.kill()
		fourth.stop()
		check(second, third)
		fifth, sixth := start(), start()
		check(second, third, fifth, sixth)
		second.kill()
		third.kill()
		fourth.resume()
		sixth.kill()
		check(fourth, fifth)
		for _, far := range []*actor{fourth, fifth} {
			assert.Zero(t, far.counter("drop_no_qp"))
		}
	})
}

// newSiblings returns devices on one address. Any of them may read a datagram for QP 1.
func newSiblings(t *testing.T, n int) (hosts []*host) {
	options := sharedAddress()
	for range n {
		hosts = append(hosts, newHost(t, options, 4096))
	}
	return hosts
}

func TestEachDeviceOnAnAddressHasItsOwnConnections(t *testing.T) {
	servers, clients := newSiblings(t, 4), newSiblings(t, 4)
	remotes := map[netip.AddrPort]bool{}
	for _, server := range servers {
		ln := server.listen()
		for _, client := range append(clients, servers...) {
			near, far := dialAndAccept(t, client, ln)
			assert.Equal(t, near.LocalAddr(), far.RemoteAddr())
			assert.Equal(t, "127.0.0.1", far.RemoteAddr().Addr().String())
			remotes[far.RemoteAddr()] = true
			post(t, near.QP(), verbs.SendWR{Op: verbs.OpWrite})
			succeeded(t, await(t, near.QP().SendCQ()))
			require.NoError(t, near.Disconnect(limited(t)))
			assert.ErrorIs(t, awaitEnd(t, far), cm.ErrDisconnected)
		}
		_, err := cm.Listen(t.Context(), ln.Addr().String(), cm.WithDevice(servers[0].Context))
		assert.ErrorIs(t, err, syscall.EADDRINUSE)
	}
	assert.Len(t, remotes, 4*8, "a server tells its clients apart by their ports")
}

func TestRequestOutlivesItsListenerOnASharedAddress(t *testing.T) {
	servers, client := newSiblings(t, 6), newHost(t, "", 4096)
	ln := servers[0].listen()
	dialed := make(chan error, 1)
	go func() {
		conn, err := cm.Dial(limited(t), ln.Addr().String(), cm.WithDevice(client.Context))
		if err == nil {
			err = conn.Close()
		}
		dialed <- err
	}()
	request := must(ln.Next(limited(t)))
	require.NoError(t, ln.Close())
	awaitCounter(t, client.Context, "rx_packets", 3) // each repeated request is answered
	conn, err := request.Accept(limited(t), nil)
	require.NoError(t, err)
	require.NoError(t, <-dialed)
	require.NoError(t, conn.Close())
}

func TestDialerThatGivesUpIsHeardOnASharedAddress(t *testing.T) {
	servers, client := newSiblings(t, 6), newHost(t, "", 4096)
	client.impair(faults.Network{Loss: 1}) // so it says nothing about a reply
	ln := servers[0].listen()
	for range 8 {
		ctx, cancel := context.WithCancel(t.Context())
		gaveUp := make(chan struct{})
		go func() {
			defer close(gaveUp)
			_, err := cm.Dial(ctx, ln.Addr().String(), cm.WithDevice(client.Context))
			assert.ErrorIs(t, err, context.Canceled)
		}()
		request := must(ln.Next(limited(t)))
		cancel()
		<-gaveUp
		_, err := request.Accept(limited(t), nil)
		require.Error(t, err)
		require.NotErrorIs(t, err, context.DeadlineExceeded)
		require.NotErrorIs(t, err, cm.ErrUnreachable)
	}
}

func TestManagementDatagramsFindTheirDeviceOnASharedAddress(t *testing.T) {
	const class, attr = mad.Class(0x09), mad.AttrID(0x10)
	asking, serving := "rxe:"+sharedAddress(), "rxe:"+sharedAddress()
	var askers []*mad.Agent
	for range 4 {
		openMADPort(t, serving)
		port, _ := openMADPort(t, asking)
		askers = append(askers, must(port.Bind(class, 1)))
	}
	port, target := openMADPort(t, serving)
	server := must(port.Bind(class, 1, mad.WithMethods(mad.MethodGet)))
	server.Handle(attr, func(request *mad.MAD) {
		assert.NoError(t, server.Reply(request, 0, request.Data))
	})
	for i := range 32 {
		answer, err := askers[i%4].Do(limited(t), &mad.MAD{Peer: target, Method: mad.MethodGet, Attr: attr, Data: []byte{byte(i)}})
		require.NoError(t, err)
		require.EqualValues(t, i, answer.Data[0])
	}
}

func TestPortOfAnotherProgram(t *testing.T) {
	holder := must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer holder.Close()
	_, err := registry.Open(t.Context(), fmt.Sprintf("rxe:port=%d", holder.LocalAddr().(*net.UDPAddr).Port))
	assert.ErrorIs(t, err, syscall.EADDRINUSE)
	assert.ErrorContains(t, err, fmt.Sprint("PID ", os.Getpid()))
}

func TestMoreQPsOnACQThanALaneHolds(t *testing.T) {
	h := newHost(t, "", 4096)
	config := verbs.QPConfig{SendDepth: 1, RecvDepth: 1}
	first := h.newQP(config)
	numbers := map[uint32]bool{first.Num(): true}
	var last *verbs.QP
	for range 1 << 14 {
		last = h.newQP(config)
		numbers[last.Num()] = true
	}
	assert.Len(t, numbers, 1+1<<14)
	connect(t, first, last)
	for _, qp := range []*verbs.QP{first, last} {
		post(t, qp, verbs.SendWR{Op: verbs.OpWrite})
		assert.Equal(t, qp.Num(), succeeded(t, h.next()).QPN)
	}
}
