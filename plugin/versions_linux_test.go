package plugin_test

import (
	"context"
	"errors"
	"math"
	"net/netip"
	"testing"
	"unsafe"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	cmdriver "github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin"
	"github.com/verbena/verbena/plugin/internal/bridgetest"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

// stating10 is a driver that was written for version 1.0 of every interface.
type stating10 struct{ iface.Provider }

func (p stating10) QueryInterface(guid uuid.UUID, want iface.Version) (iface.Interface, error) {
	answer, err := p.Provider.QueryInterface(guid, want)
	answer.Version = iface.V(answer.Version.Major(), 0)
	return answer, err
}

const (
	oddText = "AB12\xff\xfe"
	oddRank = math.MaxInt
)

// tellMore runs in the plugin, and has the device say what the userspace one never does.
func tellMore(t *driver.Table) {
	query := t.QueryDevice
	t.QueryDevice = func(hca driver.Handle) (driver.DeviceAttr, error) {
		attr, err := query(hca)
		attr.Firmware = oddText
		attr.PCIAddress = "0000:3b:00.0"
		attr.NUMANode = 1
		attr.OnDemand = driver.OnDemandCaps{Supported: true, RC: driver.OnDemandRead}
		attr.Features |= driver.FeatureIWARP
		return attr, err
	}
}

func changeAddress(t *cmdriver.Table) {
	t.NextEvent = func(context.Context, driver.Handle) (cmdriver.Event, error) {
		return cmdriver.Event{Type: cmdriver.EventAddrChange}, nil
	}
}

func (l *loop) atomicWrite(value uint64) error {
	return errorOf(l.a.PostSend(verbs.SendWR{ID: 1, Op: verbs.OpAtomicWrite, Operand: value, Remote: l.to.Remote()}))
}

func (l *loop) bindWithKey(t *testing.T, key uint8) (*verbs.MW, error) {
	mr := must(l.pd.Alloc(4096, verbs.LocalWrite|verbs.WindowBind))(t)
	mw := must(l.pd.AllocMW(verbs.MWType2))(t)
	bind := &verbs.Bind{Window: mw, Region: mr, Length: 8, Access: verbs.RemoteWrite, Key: &key}
	return mw, errorOf(l.a.PostSend(verbs.SendWR{ID: 2, Op: verbs.OpBindMW, Bind: bind}))
}

func TestVersion11Crosses(t *testing.T) {
	l := newLoop(t, loadRXE(t).open(t, "plugin:"), verbs.QPConfig{})
	require.NoError(t, l.atomicWrite(0x0102030405060708))
	l.next(t, 1, verbs.StatusSuccess)
	assert.Equal(t, uint64(0x0102030405060708), *(*uint64)(unsafe.Pointer(&l.to.Bytes()[0]))) // the region is page-aligned

	mw := must(l.bindWithKey(t, 0xa5))(t)
	l.next(t, 2, verbs.StatusSuccess)
	assert.EqualValues(t, 0xa5, mw.RKey()&0xff)
	must(l.b.PostSend(verbs.SendWR{ID: 3, Op: verbs.OpWrite, SGL: []verbs.SGE{l.from.Slice(0, 8)}, Remote: mw.Remote()}))(t)
	l.next(t, 3, verbs.StatusSuccess)
}

func TestNewAndOddAttributesCross(t *testing.T) {
	host := load(t, plugin.Options{}, binary(t, "odd"))
	info := must(host.registry.Devices(deadline(t)))(t)[0]
	assert.Equal(t, []any{oddText, oddRank}, []any{info.Description, info.Rank})

	dev := host.open(t, "plugin:odd:")
	attr := must(openContext(t, dev).QueryDevice())(t)
	assert.Equal(t, []any{oddText, "0000:3b:00.0", 1, driver.OnDemandRead}, []any{attr.Firmware, attr.PCIAddress, attr.NUMANode, attr.OnDemand.RC})
	assert.NotZero(t, attr.Features&driver.FeatureIWARP)

	ref := must(iface.Query(dev, cmdriver.Def, iface.V(1, 1)))(t)
	defer ref.Release()
	listener := must(ref.Table.Listen(cmdriver.ListenConfig{Local: netip.MustParseAddrPort("127.0.0.1:0"), Protocol: cmdriver.ProtocolTCP, Backlog: 1}))(t)
	assert.Equal(t, cmdriver.Event{Type: cmdriver.EventAddrChange}, must(ref.Table.NextEvent(deadline(t), listener.Handle))(t))
	assert.NoError(t, ref.Table.Close(listener.Handle))
}

func TestADriverOf10StaysOne(t *testing.T) {
	l := newLoop(t, load(t, plugin.Options{}, binary(t, "old")).open(t, "plugin:"), verbs.QPConfig{})
	assert.ErrorIs(t, errorOf(iface.Query(l.dev, driver.Def, iface.V(1, 1))), iface.ErrVersion)
	assert.ErrorIs(t, errorOf(iface.Query(l.dev, cmdriver.Def, iface.V(1, 1))), iface.ErrVersion)
	assert.ErrorIs(t, l.atomicWrite(1), errors.ErrUnsupported)
	assert.ErrorIs(t, errorOf(l.bindWithKey(t, 1)), errors.ErrUnsupported)
	assert.NoError(t, l.exchange(deadline(t)))
}

// A host of 1.0 masks nothing itself, and would post an atomic write without its operand.
func TestAHostOf10IsNotToldOfLaterOpcodes(t *testing.T) {
	dev := must(rxe.Driver().Open(deadline(t), "rxe_user"))(t)
	t.Cleanup(func() { assert.NoError(t, dev.Close()) })
	answer := must(bridgetest.Join(t, dev, bridgetest.Options{Old: true}).QueryInterface(driver.Def.GUID(), iface.V(1, 0)))(t)
	assert.Equal(t, iface.V(1, 0), answer.Version)
	table := answer.Table.(*driver.Table)
	hca := must(table.OpenContext())(t)
	opcodes := must(table.QueryDevice(hca))(t).Opcodes
	assert.True(t, opcodes.Has(driver.OpFetchAdd) && !opcodes.Has(driver.OpAtomicWrite), opcodes)
	assert.NoError(t, table.CloseContext(hca))
}
