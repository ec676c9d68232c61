//go:build linux && (amd64 || arm64)

package model

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/verbs/driver"
)

// Name is what the kernel calls the device.
const Name = "mlx5_0"

// Mode says what becomes of requests.
type Mode uint8

// The modes.
const (
	// Execute has the backend carry them out.
	Execute Mode = iota
	// Script checks and keeps them, for [Device.Improvise]. Doorbells are recorded,
	// and numbers and keys are the same in every run.
	Script
	// Plain ignores them. The doorbells are ordinary memory, and the program
	// writes its own CQEs.
	Plain
)

// Config describes a device. The zero value, with a Backend, is a RoCE card.
type Config struct {
	Backend    iface.Provider
	Mode       Mode
	InfiniBand bool

	NoBlueFlame bool // as in many virtual machines
	MaxUARs     int  // for each context; 0 is no limit
	OldKernel   bool // from before Linux 5.7
	OldFirmware bool // with CQEs of version 0
	MaxPinned   int  // bytes of one ring, as if that were RLIMIT_MEMLOCK; 0 is no limit

	// CreatedCQ, if set, is told where the ring of each new CQ is.
	CreatedCQ func(addr uint64, entries int)
}

// The capabilities of the card.
const (
	maxSendWQE, maxRecvWQE = 1024, 512
	maxReadWQE             = 512     // see MLX5_MAX_SGE_RD
	maxQueue               = 1 << 15 // basic blocks or WQEs
	maxCQ                  = 1 << 22
	blueFlameSize          = 512
)

// Device is a fake kernel with the card in it.
type Device struct {
	*fakekernel.Kernel
	t       testing.TB
	config  Config
	backend driver.DeviceAttr
	gids    []driver.GIDEntry // the backend's
	groups  []driver.GID      // of InfiniBand, in order of first use

	// Each is in order of creation.
	cqs       []*cq
	qps       []*qp
	receivers []*receiver

	serial   uint32              // numbers things that the backend does not
	lastID   uint64              // of a request in the backend
	inFlight map[uint64]*request // by that ID
	stores   []fakekernel.Store  // in mode Script
}

// New starts a device, which lasts until the end of the test.
func New(t testing.TB, config Config) *Device {
	t.Helper()
	d := &Device{t: t, config: config, inFlight: map[uint64]*request{}}
	if err := d.askBackend(); err != nil {
		t.Fatalf("mlx5 model: the backend: %v", err)
	}
	d.Kernel = fakekernel.New(t, fakekernel.Config{
		Name: Name, DriverID: 1, ABIVersion: 1, Modalias: "pci:v000015B3d00001017sv000015B3sd00000007bc02sc07i00",
		Sysfs: d.sysfs(), PlainUAR: config.Mode == Plain, Backend: config.Backend,
		Model: fakekernel.Model{
			Command: d.command, Method: d.method, Mmap: d.mmap, Doorbell: d.doorbell,
			Sync: d.sync, Complete: d.complete, Notified: d.notified, Destroyed: d.destroyed,
		},
	})
	return d
}

func (d *Device) askBackend() error {
	ref, err := iface.Query(d.config.Backend, driver.Def, iface.V(1, 0))
	if err != nil {
		return err
	}
	defer ref.Release()
	hca, err := ref.Table.OpenContext()
	if err != nil {
		return err
	}
	if d.backend, err = ref.Table.QueryDevice(hca); err != nil {
		return err
	}
	if d.gids, err = ref.Table.QueryGIDs(hca, 1); err != nil {
		return err
	}
	return ref.Table.CloseContext(hca)
}

// fault reports something that a program must never do to a card.
func (d *Device) fault(format string, args ...any) { d.t.Errorf("mlx5 model: "+format, args...) }

func (d *Device) number() uint32 {
	d.serial++
	return 0xa5c300 + d.serial // so that all three bytes count
}

func (d *Device) command(c *fakekernel.Command, next func() error) error {
	serve := map[abi.Cmd]func(*fakekernel.Command, func() error) error{
		abi.CmdGetContext: d.getContext, abi.CmdQueryDevice: d.queryDevice, abi.CmdQueryPort: d.queryPort,
		abi.CmdAllocPD: d.allocPD, abi.CmdRegMR: d.regMR, abi.CmdAllocMW: d.allocMW, abi.CmdCreateAH: d.createAH,
		abi.CmdCreateCQ: d.createCQ, abi.CmdResizeCQ: d.resizeCQ,
		abi.CmdCreateSRQ: d.createSRQ, abi.CmdModifySRQ: d.modifySRQ,
		abi.CmdCreateQP: d.createQP, abi.CmdModifyQP: d.modifyQP, abi.CmdQueryQP: d.queryQP,
		abi.CmdAttachMcast: d.multicast, abi.CmdDetachMcast: d.multicast,
	}[c.Cmd]
	if serve == nil {
		return next()
	}
	return serve(c, next)
}

func (d *Device) sync() {
	if d.config.Mode == Plain {
		return
	}
	records := recordReader{}
	for _, r := range d.receivers {
		d.fetchReceives(r, records)
		d.pushReceives(r)
	}
	for _, q := range d.qps {
		d.pushSends(q)
	}
}

func (d *Device) destroyed(o *fakekernel.Object) {
	switch state := o.State.(type) {
	case *cq:
		d.cqs = without(d.cqs, state)
	case *qp:
		state.forget()
		d.qps, d.receivers = without(d.qps, state), without(d.receivers, state.recv)
	case *receiver:
		state.forget()
		d.receivers = without(d.receivers, state)
	default:
		return
	}
	d.dropStale()
}

func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}

// Commands are in the host's byte order, and rings are big-endian.
var (
	host = binary.NativeEndian
	be   = binary.BigEndian
)

// padded returns the first size bytes of b, with zeros where b ends before.
func padded(b []byte, size int) []byte {
	out := make([]byte, size)
	copy(out, b)
	return out
}

func cleared(b []byte) bool { return !slices.ContainsFunc(b, func(c byte) bool { return c != 0 }) }

// beyond returns what b has after its first size bytes.
func beyond(b []byte, size int) []byte { return b[min(size, len(b)):] }

func roundUp(n uint32) uint32 {
	power := uint32(1)
	for power < n {
		power *= 2
	}
	return power
}
