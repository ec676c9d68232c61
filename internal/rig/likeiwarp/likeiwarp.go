// Package likeiwarp makes the userspace device keep the rules of iWARP, so that tests
// without a kernel hold the code that is for such devices. Its packets stay RoCE.
//
//	dev := likeiwarp.Filter(must(registry.Open(ctx, "rxe:")))
//
// It has no P_Keys, no immediate data, atomics, windows, UC or UD. Only its
// connection manager takes a QP to RTS, with no RNR retries. A read into a region
// without RemoteWrite fails, and the side that accepted cannot send first.
package likeiwarp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"

	cm "github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs/driver"
)

// ErrSentFirst is the error of a post by the side that accepted, before the other's.
var ErrSentFirst = errors.New("on iWARP the side that dialled must send first")

// Filter returns dev, a userspace device, as an iWARP device. Closing that closes dev.
func Filter(dev *registry.Device) *registry.Device {
	d := &device{byHandle: map[driver.Handle]*queuePair{}, byNum: map[uint32]*queuePair{}, ids: map[driver.Handle]*connection{}}
	filtered := iface.Filter(dev, driver.Def.Wrap(d.wrapVerbs), cm.Def.Wrap(d.wrapCM))
	return registry.NewDevice(dev.Info(), onlyVerbsAndCM{filtered}, dev)
}

// Driver returns the driver of the userspace device, with each device filtered.
func Driver(userspace registry.Driver) registry.Driver {
	filtered := userspace
	filtered.Open = func(ctx context.Context, spec string) (*registry.Device, error) {
		dev, err := userspace.Open(ctx, spec)
		if err != nil {
			return nil, err
		}
		return Filter(dev), nil
	}
	return filtered
}

type onlyVerbsAndCM struct{ iface.Provider }

func offered(guid uuid.UUID) bool { return guid == driver.Def.GUID() || guid == cm.Def.GUID() }

func (p onlyVerbsAndCM) Interfaces() []iface.Header {
	return slices.DeleteFunc(slices.Clone(p.Provider.Interfaces()), func(h iface.Header) bool { return !offered(h.GUID) })
}

func (p onlyVerbsAndCM) QueryInterface(guid uuid.UUID, want iface.Version) (iface.Interface, error) {
	if !offered(guid) {
		return iface.Interface{}, iface.ErrNoInterface
	}
	return p.Provider.QueryInterface(guid, want)
}

type device struct {
	sinks sync.Map // the local keys of the regions that have RemoteWrite

	mu       sync.Mutex // guards what follows
	byHandle map[driver.Handle]*queuePair
	byNum    map[uint32]*queuePair
	ids      map[driver.Handle]*connection
}

type queuePair struct {
	modify func(driver.QPAttr, driver.AttrMask) error // unfiltered
	// These are only flags. dialer is set on the side that accepted, if the other is
	// on this device too.
	hasSent atomic.Bool
	dialer  atomic.Pointer[queuePair]
}

func (d *device) wrapVerbs(t *driver.Table) {
	inner := *t
	wrapQueries(t)
	t.AllocMW = func(driver.Handle, driver.MWType) (driver.MW, error) { return driver.MW{}, errors.ErrUnsupported }
	t.CreateAH = func(driver.Handle, driver.AHAttr) (driver.Handle, error) { return nil, errors.ErrUnsupported }
	t.RegisterMR = func(pd driver.Handle, config driver.MRConfig) (driver.MR, error) {
		mr, err := inner.RegisterMR(pd, config)
		if err == nil {
			d.sinks.Store(mr.LKey, config.Access&driver.RemoteWrite != 0)
		}
		return mr, err
	}
	t.CreateQP = func(pd driver.Handle, config driver.QPConfig) (driver.QP, error) {
		if config.Type != driver.RC {
			return driver.QP{}, fmt.Errorf("QP type %v: %w", config.Type, errors.ErrUnsupported)
		}
		made, err := inner.CreateQP(pd, config)
		if err != nil {
			return made, err
		}
		qp := &queuePair{modify: func(attr driver.QPAttr, mask driver.AttrMask) error { return inner.ModifyQP(made.Handle, attr, mask) }}
		d.mu.Lock()
		defer d.mu.Unlock()
		d.byHandle[made.Handle] = qp
		d.byNum[made.Num] = qp
		filtered := made
		filtered.PostSend = func(wrs []driver.SendWR) (int, error) { return d.post(qp, made.PostSend, wrs) }
		return filtered, nil
	}
	t.ModifyQP = func(qp driver.Handle, attr driver.QPAttr, mask driver.AttrMask) error {
		now, err := inner.QueryQP(qp)
		if err != nil {
			return err
		}
		rules := driver.Transport{Type: driver.RC, Name: "RC", Like: driver.RC, IWARP: true}
		if err := rules.CheckModify(now.State, &attr, mask); err != nil {
			return err
		}
		if mask&driver.AttrState != 0 && attr.State == driver.StateError {
			d.mu.Lock()
			d.byHandle[qp].dialer.Store(nil) // its requests will only be flushed
			d.mu.Unlock()
		}
		return inner.ModifyQP(qp, attr, mask)
	}
}

func wrapQueries(t *driver.Table) {
	inner := *t
	t.QueryDevice = func(hca driver.Handle) (driver.DeviceAttr, error) {
		attr, err := inner.QueryDevice(hca)
		attr.Features = attr.Features&(driver.FeatureRC|driver.FeatureRegister|driver.FeatureResizeCQ) | driver.FeatureIWARP
		attr.Opcodes = driver.Opcodes(driver.OpSend, driver.OpWrite, driver.OpRead)
		attr.Caps &= driver.DeviceResizeSRQ
		attr.Atomics = driver.AtomicNone
		attr.MaxReadSGE = 1
		attr.MaxPKeys = 0
		attr.MaxMW = 0
		attr.MaxAH = 0
		attr.MaxMulticastGroups = 0
		return attr, err
	}
	t.QueryPort = func(hca driver.Handle, port uint8) (driver.PortAttr, error) {
		attr, err := inner.QueryPort(hca, port)
		attr.PKeyTableLen = 0
		return attr, err
	}
	t.QueryPKey = func(hca driver.Handle, port uint8, _ int) (uint16, error) { return inner.QueryPKey(hca, port, -1) }
	t.QueryGIDs = func(hca driver.Handle, port uint8) ([]driver.GIDEntry, error) {
		if _, err := inner.QueryGIDs(hca, port); err != nil {
			return nil, err
		}
		return []driver.GIDEntry{{GID: driver.GID{0: 0x02, 5: 1}}}, nil // a MAC address, and no IP address
	}
}

func (d *device) post(qp *queuePair, post func([]driver.SendWR) (int, error), wrs []driver.SendWR) (int, error) {
	if dialer := qp.dialer.Load(); dialer != nil && !dialer.hasSent.Load() {
		return 0, ErrSentFirst
	}
	qp.hasSent.Store(true)
	if slices.ContainsFunc(wrs, d.hasBadSink) {
		wrs = slices.Clone(wrs)
		for i := range wrs {
			if d.hasBadSink(wrs[i]) {
				const noSuchKey = 1<<32 - 1
				wrs[i].SGL = []driver.SGE{{Addr: wrs[i].SGL[0].Addr, Length: wrs[i].SGL[0].Length, LKey: noSuchKey}}
			}
		}
	}
	return post(wrs)
}

func (d *device) hasBadSink(wr driver.SendWR) bool {
	if wr.Op != driver.OpRead || len(wr.SGL) == 0 {
		return false
	}
	allowed, _ := d.sinks.Load(wr.SGL[0].LKey)
	return allowed == false
}
