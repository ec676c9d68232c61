package madcases_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/verbena/verbena/conformance/internal/cases/madcases"
	"github.com/verbena/verbena/conformance/internal/suite"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/madmux"
	"github.com/verbena/verbena/mad"
	"github.com/verbena/verbena/mad/driver"
)

// loopback returns a device whose datagrams all come back to it, with a fault.
func loopback(fault func(*driver.Table)) suite.Spare {
	var mux *madmux.Mux
	mux = madmux.New(madmux.Link{
		Ports: func() ([]driver.PortAttr, error) {
			return []driver.PortAttr{{Number: 1, GUID: 1, State: mad.PortActive, LinkLayer: mad.LinkEthernet, GID: mad.GID{15: 1}}}, nil
		},
		Admit: func(b driver.BindConfig) error {
			if b.Class == uint8(mad.ClassSubnet) {
				return errors.ErrUnsupported
			}
			return nil
		},
		Transmit: func(port uint8, p *driver.Packet) error { mux.Deliver(port, p); return nil },
	})
	set := iface.NewSet(nil, mux.Offer())
	return suite.Spare{Device: iface.Filter(set, driver.Def.Wrap(fault)), Close: set.Close, Remove: func() error { mux.Fail(iface.ErrRemoved); return nil }}
}

// run runs a case on a fake clock, so that waiting in vain takes no time.
func run(t *testing.T, c suite.Case, fault func(*driver.Table)) (result suite.Result) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		result = suite.Run(t.Context(), &suite.Env{
			Device: loopback(fault).Device,
			Spare:  func(context.Context) (suite.Spare, error) { return loopback(fault), nil },
		}, c)
	})
	return result
}

func onBind(change func(*driver.BindConfig)) func(*driver.Table) {
	return func(table *driver.Table) {
		bind := table.Bind
		table.Bind = func(b driver.BindConfig) (driver.Handle, error) { change(&b); return bind(b) }
	}
}

func onSend(change func([]driver.Packet) []driver.Packet) func(*driver.Table) {
	return func(table *driver.Table) {
		send := table.Send
		table.Send = func(h driver.Handle, packets []driver.Packet) (int, error) {
			_, err := send(h, change(slices.Clone(packets)))
			return len(packets), err
		}
	}
}

func onRecv(change func(*driver.Packet), translate func(error) error) func(*driver.Table) {
	return func(table *driver.Table) {
		recv := table.Recv
		table.Recv = func(ctx context.Context, h driver.Handle, packets []driver.Packet) (int, error) {
			n, err := recv(ctx, h, packets)
			if err != nil && translate != nil {
				return 0, translate(err)
			}
			for i := 0; i < n && change != nil; i++ {
				change(&packets[i])
			}
			return n, err
		}
	}
}

// faults has, for each case, mistakes that a driver could make.
var faults = map[string]map[string]func(*driver.Table){
	"mad/ports": {"the GUID is not filled in": func(table *driver.Table) {
		ports := table.QueryPorts
		table.QueryPorts = func() ([]driver.PortAttr, error) { p, err := ports(); p[0].GUID = 0; return p, err }
	}},
	"mad/bind-no-port": {"the port is ignored": onBind(func(b *driver.BindConfig) { b.Port = 1 })},
	"mad/serve-once": {
		"Unbind frees nothing": func(table *driver.Table) { table.Unbind = func(driver.Handle) error { return nil } },
		"methods are ignored":  onBind(func(b *driver.BindConfig) { b.Methods = driver.MethodSet{} }),
	},
	"mad/round-trip": {
		"the last byte is lost":       onRecv(func(p *driver.Packet) { p.Data[255] ^= 0xff }, nil),
		"the whole ID is overwritten": onSend(func(p []driver.Packet) []driver.Packet { p[0].Data[15]++; return p }),
		"the source QP is not told":   onRecv(func(p *driver.Packet) { p.Addr.QPN = 0 }, nil),
	},
	"mad/answer-to-asker": {"answers are matched by the lower half of the ID": func(table *driver.Table) {
		var owners sync.Map
		onRecv(func(p *driver.Packet) {
			owner, _ := owners.LoadOrStore(uint32(p.TID()), p.TID())
			p.SetTID(owner.(uint64))
		}, nil)(table)
	}},
	"mad/request-to-server": {"the version is ignored": onSend(func(p []driver.Packet) []driver.Packet { p[0].Data[2] = 1; return p })},
	"mad/unserved-get":      {"the refusal has no status": onRecv(func(p *driver.Packet) { p.Data[5] = 0 }, nil)},
	"mad/recv-cancel":       {"Recv returns nothing, and no error": onRecv(nil, func(error) error { return nil })},
	"mad/batch":             {"only the first packet of a call is sent": onSend(func(p []driver.Packet) []driver.Packet { return p[:1] })},
	"mad/rmpp":              {"the RMPP header is cleared": onRecv(func(p *driver.Packet) { clear(p.Data[24:36]) }, nil)},
	"mad/subnet":            {"QP0 is offered on Ethernet": onBind(func(b *driver.BindConfig) { b.Class = uint8(mad.ClassPerformance) })},
	"mad/removal":           {"waiters wake with another error": onRecv(nil, func(error) error { return errors.New("EIO") })},
}

func TestEachCaseCatchesItsFaults(t *testing.T) {
	for _, c := range madcases.Areas()[0].Cases {
		sound := run(t, c, func(*driver.Table) {})
		assert.Equal(t, suite.Passed, sound.Status, "%s: %s", c.ID, sound.Message)
		assert.NotEmpty(t, faults[c.ID], c.ID)
		for name, fault := range faults[c.ID] {
			assert.Equal(t, suite.Failed, run(t, c, fault).Status, "%s, when %s", c.ID, name)
		}
	}
}
