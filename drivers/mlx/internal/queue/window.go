//go:build amd64 || arm64

package queue

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/verbena/verbena/verbs/driver"
)

// Window is what the handles of a bind stand for.
type Window struct {
	Type driver.MWType
	LKey uint32 // of the region, if there is one
	RKey uint32 // of the window, before the bind
}

// MaxWindow is the length of the longest window, which has one translation.
const MaxWindow = 1 << 31

var errWindowTooLong = fmt.Errorf("an mlx5 window spans at most %d bytes: %w", MaxWindow, errors.ErrUnsupported)

// A window is a memory key that points into another, and a user-mode memory
// registration (UMR) edits it. That WQE has three basic blocks: the control
// segments, the new key context, and the translation, which unbinding omits.
const bindSegments = 3 * segmentsPerBlock

// The flags of a UMR.
const (
	umrCheckQPN  = 1 << 3
	umrOffset    = 1 << 4
	umrCheckFree = 1 << 5
	umrInline    = 1 << 7
)

// The fields of the key context that a UMR sets.
const (
	editLength = 1 << 0
	editStart  = 1 << 6
	editKey    = 1 << 13
	editQPN    = 1 << 14
	editRights = 0xf << 18
	editFree   = 1 << 29
)

const (
	keyFree = 1 << 6
	anyQP   = 0xffffff
)

// putKeyEdit writes what follows the control segment of a bind or an
// invalidation. It returns the position after it, and the key that is edited.
func (q *Send) putKeyEdit(at uint32, wr *driver.SendWR) (end, key uint32, err error) {
	if wr.Op == driver.OpLocalInv {
		return q.putUMR(at, Window{Type: driver.MWType2}, &driver.Bind{}), wr.Imm, nil
	}
	bind := wr.Bind
	if bind.Length > MaxWindow {
		return 0, 0, errWindowTooLong
	}
	window, err := q.config.Window(bind)
	if err != nil {
		return 0, 0, err
	}
	return q.putUMR(at, window, bind), window.RKey, nil
}

func (q *Send) putUMR(at uint32, window Window, bind *driver.Bind) uint32 {
	var flags, edits, translation uint64 = umrInline | umrOffset, editFree | editKey, 0
	qpn := uint32(anyQP)
	if bind.Length != 0 {
		edits, translation = edits|editLength|editStart|editRights, segmentsPerBlock
	}
	switch {
	case window.Type != driver.MWType2:
	case bind.Length != 0:
		flags, edits, qpn = flags|umrCheckFree, edits|editQPN, q.Num
	default:
		flags, edits = flags|umrCheckQPN, edits|editQPN
	}
	q.at(at).set(flags<<56|translation<<16, edits)
	*q.at(at + 1), *q.at(at + 2) = segment{}, segment{}
	at += segmentsPerBlock - 1

	context := q.at(at)
	binary.BigEndian.PutUint32(context[4:], qpn<<8|bind.RKey&0xff)
	if bind.Length == 0 {
		context[0] = keyFree
		return at + segmentsPerBlock
	}
	// The device has the four rights in the order of verbs, but for read and write.
	context[0], context[2] = 0, uint8(bind.Access&driver.LocalWrite<<3|bind.Access&driver.RemoteRead<<2|
		bind.Access&driver.RemoteWrite<<4|bind.Access&driver.RemoteAtomic<<3)
	start := bind.Addr
	if bind.Access&driver.ZeroBased != 0 {
		start = 0
	}
	q.at(at+1).set(start, bind.Length)
	at += segmentsPerBlock

	q.at(at).set(pair(uint32(bind.Length), window.LKey), bind.Addr)
	*q.at(at + 1), *q.at(at + 2), *q.at(at + 3) = segment{}, segment{}, segment{}
	return at + segmentsPerBlock
}
