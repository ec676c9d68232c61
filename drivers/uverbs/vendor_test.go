//go:build linux && (amd64 || arm64)

package uverbs_test

import (
	"context"
	"encoding/binary"
	"errors"
	"syscall"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/drivers/uverbs"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

const toyID, toyObject, toyMethod = 99, 0x1000, 0x1001

// onToyKernel reports whether the test is to go on. If not, it has run in a child,
// on a device that answers each number in a driver's own data with the next one.
func onToyKernel(t *testing.T) bool {
	if fakekernel.Inside() {
		return true
	}
	backend, err := registry.Open(t.Context(), "rxe:")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, backend.Close()) })
	next := func(in []byte) []byte { return binary.NativeEndian.AppendUint64(nil, binary.NativeEndian.Uint64(in)+1) }
	fakekernel.New(t, fakekernel.Config{Name: "toy0", DriverID: toyID, ABIVersion: 1, Modalias: "pci:v0000AC3Ed00000007", Backend: backend,
		Model: fakekernel.Model{
			Command: func(c *fakekernel.Command, run func() error) error {
				if len(c.DriverIn) > 0 {
					copy(c.DriverOut, next(c.DriverIn))
				}
				err := run()
				if resp, ok := c.Resp.(*abi.ExQueryDeviceResp); ok {
					resp.ODPCaps = abi.ODPCaps{GeneralCaps: 1, RC: 4}
				}
				return err
			},
			Method: func(m *fakekernel.Method) error {
				if m.Object != toyObject || m.Method != toyMethod {
					return syscall.EPROTONOSUPPORT
				}
				in, err := m.In(0)
				if err != nil {
					return err
				}
				return m.Out(1, next(in))
			},
		},
	}).Rerun()
	return false
}

// toy is a driver that sends a number with each command, and notes those that the
// device has answered.
type toy struct {
	answered []string
	lastCQ   *uverbs.CQ
}

func (d *toy) send(name string, command func(uverbs.UData) error) error {
	in, out := uint64(len(d.answered)), uint64(0)
	err := command(uverbs.UData{In: uverbs.Bytes(&in), Out: uverbs.Bytes(&out)})
	if out == in+1 {
		d.answered = append(d.answered, name)
	}
	return err
}

func accept[W any](wrs []W) (int, error) { return len(wrs), nil }

func (d *toy) hooks() uverbs.Hooks {
	return uverbs.Hooks{
		Describe: func(attr *driver.DeviceAttr) {
			attr.Features = driver.FeatureRC | driver.FeatureUD | driver.FeatureRegister
			attr.Opcodes = driver.Opcodes(driver.OpSend, driver.OpAtomicWrite)
		},
		AllocPD:    func(pd *uverbs.PD) error { return d.send("PD", pd.Create) },
		RegisterMR: func(mr *uverbs.MR) error { return d.send("MR", mr.Create) },
		AllocMW:    func(mw *uverbs.MW) error { return d.send("MW", mw.Create) },
		CreateAH:   func(ah *uverbs.AH) error { return d.send("AH", ah.Create) },
		CreateCQ: func(cq *uverbs.CQ) error {
			d.lastCQ = cq
			cq.Poll = func([]driver.WC) (int, error) { return 0, nil }
			return d.send("CQ", cq.Create)
		},
		CreateSRQ: func(srq *uverbs.SRQ) error {
			srq.PostRecv = accept
			srq.Change = func(attr driver.SRQAttr, mask driver.SRQAttrMask) error {
				return d.send("modify SRQ", func(u uverbs.UData) error { return srq.Modify(attr, mask, u) })
			}
			return d.send("SRQ", srq.Create)
		},
		CreateQP: func(qp *uverbs.QP) error {
			qp.PostSend, qp.PostRecv = accept, accept
			qp.Change = func(attr *driver.QPAttr, mask driver.AttrMask) error {
				return d.send("modify QP", func(u uverbs.UData) error { return qp.Modify(attr, mask, u) })
			}
			return d.send("QP", qp.Create)
		},
	}
}

func (d *toy) driver() *uverbs.Driver {
	return &uverbs.Driver{
		Name: "toy", ID: toyID, MinABI: 1, MaxABI: 1, Verbs: iface.V(1, 1),
		Match: func(d uverbs.Device) bool { return d.PCIVendor == 0xac3e && d.PCIDevice == 7 },
		Open: func(c *uverbs.Context) (uverbs.Hooks, error) {
			d.answered = nil
			return d.hooks(), d.send("context", c.Create)
		},
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func openWith(t *testing.T, d *uverbs.Driver) (*registry.Device, *verbs.Context) {
	dev := must(d.Registration().Open(t.Context(), ""))
	hca := must(verbs.Open(dev))
	t.Cleanup(func() { require.NoError(t, errors.Join(hca.Close(), dev.Close())) })
	return dev, hca
}

func TestEachCommandCarriesTheVendorsData(t *testing.T) {
	if !onToyKernel(t) {
		return
	}
	d := new(toy)
	_, hca := openWith(t, d.driver())
	pd := must(hca.AllocPD())
	must(pd.Alloc(64, verbs.LocalWrite))
	must(pd.AllocMW(verbs.MWType2))
	require.NoError(t, must(pd.CreateSRQ(verbs.SRQConfig{Depth: 4})).Modify(verbs.SRQAttr{Limit: 1}, verbs.SRQAttrLimit))
	qp := must(pd.CreateQP(verbs.QPConfig{SendCQ: must(hca.CreateCQ(verbs.CQConfig{}))}))
	must(pd.CreateAH(qp.PathTo(qp.Endpoint())))
	require.Equal(t, []string{"context", "PD", "MR", "MW", "SRQ", "modify SRQ", "CQ", "QP", "modify QP", "AH"}, d.answered)
}

type toyTable struct {
	_    struct{}
	Next func(pd driver.Handle, n uint64) (uint64, error) `since:"1.0"`
}

func TestAnInterfaceOfTheVendorsCallsItsOwnMethod(t *testing.T) {
	if !onToyKernel(t) {
		return
	}
	def := iface.Define[toyTable](uuid.MustParse("0d1f7a52-5d0c-4c43-9a55-3f2c6f1f7e01"), "toy", iface.V(1, 0))
	d := new(toy).driver()
	d.Offers = func(uverbs.Device) []iface.Offer {
		return []iface.Offer{def.Offer(iface.V(1, 0), &toyTable{Next: func(pd driver.Handle, n uint64) (next uint64, err error) {
			call := pd.(*uverbs.PD).Context.NewCall(toyObject, toyMethod).Uint64(0, n).Out(1, uverbs.Bytes(&next))
			if n == 0 {
				call.Out(2, make([]byte, 1<<16))
			}
			err = call.Run()
			return next, err
		}})}
	}
	dev, hca := openWith(t, d)
	ref := must(iface.Query(dev, def, iface.V(1, 0)))
	defer ref.Release()
	require.NoError(t, hca.Borrow(func(handles []driver.Handle) error {
		require.Equal(t, uint64(42), must(ref.Table.Next(handles[0], 41)))
		_, err := ref.Table.Next(handles[0], 0)
		require.ErrorIs(t, err, driver.ErrInvalid, "an attribute that is too long")
		return nil
	}, must(hca.AllocPD())))
}

func TestADriverGetsWhatItsVersionHas(t *testing.T) {
	if !onToyKernel(t) {
		return
	}
	for version, isNew := range map[iface.Version]bool{iface.V(1, 0): false, iface.V(1, 1): true} {
		d := new(toy).driver()
		d.Verbs = version
		_, hca := openWith(t, d)
		attr := must(hca.QueryDevice())
		require.Equal(t, isNew, attr.Opcodes.Has(verbs.OpAtomicWrite))
		require.Equal(t, isNew, attr.OnDemand == driver.OnDemandCaps{Supported: true, RC: driver.OnDemandWrite})
	}
}

func TestNotifyWakesAWaiter(t *testing.T) {
	if !onToyKernel(t) {
		return
	}
	d := new(toy)
	dev, _ := openWith(t, d.driver())
	ref := must(iface.Query(dev, driver.Def, iface.V(1, 0)))
	defer ref.Release()
	hca := must(ref.Table.OpenContext())
	cq := must(ref.Table.CreateCQ(hca, driver.CQConfig{Depth: 1}))
	go d.lastCQ.Notify()
	require.NoError(t, cq.Wait(t.Context()))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, cq.Wait(ended), context.Canceled)
	require.NoError(t, errors.Join(ref.Table.DestroyCQ(cq.Handle), ref.Table.CloseContext(hca)))
}

func TestADriversMistakesAreNamed(t *testing.T) {
	if !onToyKernel(t) {
		return
	}
	d := new(toy).driver()
	openError := func() error {
		_, err := d.Registration().Open(t.Context(), "")
		return err
	}
	d.Open = func(*uverbs.Context) (uverbs.Hooks, error) { return new(toy).hooks(), nil }
	require.ErrorContains(t, openError(), "has not called Context.Create")
	d.Open = func(c *uverbs.Context) (uverbs.Hooks, error) { return uverbs.Hooks{}, c.Create(uverbs.UData{}) }
	require.ErrorContains(t, openError(), "lack Describe")

	released := false
	d.Open = func(c *uverbs.Context) (uverbs.Hooks, error) {
		return uverbs.Hooks{Describe: describe, AllocPD: func(pd *uverbs.PD) error {
			pd.Release = func() { released = true }
			return nil
		}}, c.Create(uverbs.UData{})
	}
	_, hca := openWith(t, d)
	_, err := hca.AllocPD()
	require.ErrorContains(t, err, "has not called Create")
	require.True(t, released)
	_, err = must(hca.CreateCQ(verbs.CQConfig{})).Poll(make([]verbs.WC, 1))
	require.ErrorIs(t, err, errors.ErrUnsupported, "there is no hook for CQs")

	d.Verbs = 0
	require.ErrorContains(t, openError(), "set Driver.Verbs")
}
