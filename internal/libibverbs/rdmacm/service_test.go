//go:build linux

package rdmacm

import (
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/faults"
	"github.com/verbena/verbena/verbs"
)

func TestErrnosOfWrongCommands(t *testing.T) {
	t.Parallel()
	p := newProcess(t)
	id := p.create(spaceTCP, 0)
	raw := func(h header, body int) error {
		return p.service.Write(p.fd, slices.Concat(bytesOf(&h), make([]byte, body)))
	}
	const afIB, getOption = 27, 13
	for name, c := range map[string]struct {
		err  error
		want syscall.Errno
	}{
		"no header":           {p.service.Write(p.fd, []byte{0}), syscall.EINVAL},
		"cut short":           {raw(header{Cmd: cmdCreateID, In: 24, Out: 4}, 23), syscall.EINVAL},
		"too short":           {raw(header{Cmd: cmdListen, In: 7}, 7), syscall.EINVAL},
		"no room":             {raw(header{Cmd: cmdGetEvent, In: 8, Out: 100}, 8), syscall.ENOSPC},
		"unknown":             {raw(header{Cmd: 99}, 0), syscall.EINVAL},
		"not served":          {raw(header{Cmd: getOption}, 0), syscall.ENOSYS},
		"bad response":        {send(p, cmdCreateID, createCmd{Space: spaceTCP}), syscall.EFAULT},
		"bad space":           {send(p, cmdCreateID, createCmd{Response: scratchAt}), syscall.EINVAL},
		"IPoIB":               {send(p, cmdCreateID, createCmd{Response: scratchAt, Space: spaceIPoIB}), syscall.EOPNOTSUPP},
		"no such ID":          {send(p, cmdListen, shortCmd{ID: id + 1}), syscall.ENOENT},
		"AF_IB":               {send(p, cmdBindIP, bindCmd{ID: id, Addr: sockaddr{afIB}}), syscall.EINVAL},
		"early route":         {send(p, cmdResolveRoute, shortCmd{ID: id}), syscall.EINVAL},
		"early connect":       {send(p, cmdConnect, connectCmd{ID: id, Param: offer(100, "")}), syscall.EINVAL},
		"early disconnect":    {send(p, cmdDisconnect, id), syscall.EINVAL},
		"early QP attributes": {send(p, cmdInitQPAttr, idCmd{Response: scratchAt, ID: id, Arg: uint32(verbs.StateInit)}), syscall.EINVAL},
		"option's length":     {p.set(id, optionTOS, 1, 2), syscall.EINVAL},
		"unknown option":      {p.set(id, 9, 1), syscall.ENOSYS},
		"no such channel":     {send(p, cmdMigrateID, idCmd{Response: scratchAt, ID: id, Arg: 1 << 30}), syscall.EINVAL},
	} {
		assert.ErrorIs(t, c.err, c.want, name)
	}
}

func TestABadAddressDoesNotCostTheEvent(t *testing.T) {
	t.Parallel()
	p := newProcess(t)
	require.NoError(t, send(p, cmdWriteEvent, writeEventCmd{ID: p.create(spaceTCP, 0), Event: eventUser, Status: 3, Arg: 0x0505050505050505}))
	require.ErrorIs(t, send(p, cmdGetEvent, uint64(0)), syscall.EFAULT)
	e := p.expect(eventUser)
	assert.EqualValues(t, 3, e.Status)
	assert.Equal(t, []byte{5, 5, 5, 5, 5, 5, 5, 5, 0}, bytesOf(&e.UD)[:9])
}

func TestRemovalLeavesOnlyDestruction(t *testing.T) {
	t.Parallel()
	p := newProcess(t)
	id := p.create(spaceTCP, 0)
	p.listen(id, at("127.0.0.1", 0))
	ref, err := iface.Query(p.service.device.Context, faults.Def, iface.V(1, 0))
	require.NoError(t, err)
	defer ref.Release()
	ref.Table.Remove()
	p.expect(eventDeviceRemoval)
	require.ErrorIs(t, send(p, cmdDisconnect, id), syscall.ENXIO)
	assert.EqualValues(t, 1, p.destroy(id))
}

// A process connects to itself, and then makes commands of any kind in any order.
func TestNoOrderOfCommandsCrashesOrLeaks(t *testing.T) {
	t.Parallel()
	first := newProcess(t)
	rapid.Check(t, func(r *rapid.T) {
		p := first.withNewChannel()
		space := rapid.SampledFrom([]uint16{spaceTCP, spaceUDP}).Draw(r, "space")
		address := at("127.0.0.1", p.listen(p.create(space, 0), at("127.0.0.1", 0)))
		p.dial(p.create(space, 0), address, offer(rapid.Uint32Range(2, 1<<20).Draw(r, "QPN"), ""))
		p.awaitEvent()
		for range 60 {
			id, arg := rapid.Uint32Range(0, 4).Draw(r, "ID"), rapid.Uint32Range(0, 4).Draw(r, "argument")
			param := connParam{QPN: 1<<21 + id, Valid: uint8(arg % 2), PrivateDataLen: uint8(arg * 60)}
			cmd := rapid.Uint32Range(0, cmdMigrateID).Draw(r, "command")
			err := sendAny(p, cmd, id, arg, param, sockaddrOf(address))
			if err != nil {
				require.ErrorAs(r, err, new(syscall.Errno))
			}
		}
		p.service.Close(p.fd)
		p.service.mu.Lock()
		defer p.service.mu.Unlock()
		require.Empty(r, slices.Collect(p.service.ids.all))
		require.Empty(r, slices.Collect(p.service.groups.all))
	})
}

func sendAny(p *process, cmd, id, arg uint32, param connParam, address sockaddr) error {
	switch cmd {
	case cmdCreateID:
		return send(p, cmd, createCmd{UID: uint64(arg), Response: scratchAt, Space: spaceIB, QPType: uint8(arg)})
	case cmdBindIP:
		return p.bind(id, at("127.0.0.1", 0))
	case cmdResolveIP:
		return send(p, cmd, resolveCmd{ID: id, Destination: address})
	case cmdConnect:
		return send(p, cmd, connectCmd{ID: id, Param: param})
	case cmdAccept:
		return send(p, cmd, acceptCmd{UID: uidBase, ID: id, Param: param})
	case cmdReject:
		return send(p, cmd, rejectCmd{ID: id, PrivateDataLen: param.PrivateDataLen})
	case cmdSetOption:
		return p.set(id, arg, 1)
	case cmdJoinIP:
		return send(p, cmd, joinCmd{Response: scratchAt, ID: id, Addr: sockaddrOf(at("239.24.0.2", 0))})
	case cmdMigrateID:
		return send(p, cmd, idCmd{Response: scratchAt, ID: id, Arg: uint32(p.fd)})
	case cmdResolveRoute, cmdListen, cmdDisconnect, cmdNotify:
		return send(p, cmd, shortCmd{ID: id, Arg: arg})
	}
	return send(p, cmd, idCmd{Response: scratchAt, ID: id, Arg: arg})
}
