package plugin_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/uuid"

	cmdriver "github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/faults"
	"github.com/verbena/verbena/plugin/bridge"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs/driver"
)

// probeTable is an interface through which tests have a plugin misbehave.
type probeTable struct {
	_ struct{}
	// Do carries out one of the deeds of probed.
	Do func(deed string) error `since:"1.0"`
	// Scribble stores random words in every ring.
	Scribble func(seed uint64) error `since:"1.0"`
	// Calls counts the control calls of the device, with this one.
	Calls func() (int64, error) `since:"1.0"`
	// Absent is a call that no driver has.
	Absent func() error `since:"1.0,optional"`
}

var (
	probeDef = iface.Define[probeTable](uuid.MustParse("7c0e52a4-31d9-4b6f-8e27-5a9d1c4f60b3"), "probe", iface.V(1, 0))

	errProbe = errors.New("the probe's own error")
	// socketDir is where this process listens, if it is a plugin.
	socketDir = os.Getenv("PLUGIN_UNIX_SOCKET_DIR")
)

const (
	doMethod       bridge.Method[string, bridge.None] = "Do"
	scribbleMethod bridge.Method[uint64, bridge.None] = "Scribble"
	callsMethod    bridge.Method[bridge.None, int64]  = "Calls"
)

func errorOf[V any](_ V, err error) error { return err }

func init() {
	bridge.RegisterError("probe.errProbe", errProbe)
	bridge.Register(probeDef, func(c *bridge.Client) (*probeTable, error) {
		return &probeTable{
			Do:       func(deed string) error { return errorOf(doMethod.Call(c, deed)) },
			Scribble: func(seed uint64) error { return errorOf(scribbleMethod.Call(c, seed)) },
			Calls:    func() (int64, error) { return callsMethod.Call(c, bridge.None{}) },
			Absent:   func() error { return nil },
		}, nil
	}, func(s *bridge.Server, t *probeTable) error {
		var calls atomic.Int64
		s.BeforeCall(func() { calls.Add(1) })
		doMethod.Serve(s, func(_ *bridge.Call, deed string) (bridge.None, error) { return bridge.None{}, t.Do(deed) })
		scribbleMethod.Serve(s, func(_ *bridge.Call, seed uint64) (bridge.None, error) { return bridge.None{}, t.Scribble(seed) })
		callsMethod.Serve(s, func(*bridge.Call, bridge.None) (int64, error) { return calls.Load(), nil })
		return nil
	})
}

func probe(t testing.TB, dev iface.Provider) *probeTable {
	ref := must(iface.Query(dev, probeDef, iface.V(1, 0)))(t)
	t.Cleanup(ref.Release)
	return ref.Table
}

// testDriver returns the userspace device with the probe, under that driver name:
//
//	rxe      as it is
//	high     as hardware, which ranks higher
//	picky    refuses every send with immediate data, and every receive without SGEs
//	greedy   grants absurd queues
//	telling  sends a connection's peer its KeepAlive
//	literal  takes no IOVA but the memory's own address
//	old      states version 1.0
//	odd      has attributes, events and text that the userspace device has not
//	none     has no device
func testDriver(name string) registry.Driver {
	inner := rxe.Driver()
	info := registry.Info{Name: "rxe_user", Description: "served by " + name, Hardware: name == "high"}
	if name == "odd" {
		info.Description = oddText
		info.Rank = oddRank
	}
	return registry.Driver{
		Name: name, ForAddress: inner.ForAddress,
		Devices: func(context.Context) ([]registry.Info, error) {
			if name == "none" {
				return nil, nil
			}
			return []registry.Info{info}, nil
		},
		Open: func(ctx context.Context, spec string) (*registry.Device, error) {
			if name == "none" {
				return nil, fmt.Errorf("%w: the card is not plugged in", registry.ErrNoDevice)
			}
			dev, err := inner.Open(ctx, spec)
			if err != nil {
				return nil, err
			}
			wrappers := []iface.Wrapper{driver.Def.Wrap(spoil(name))}
			var provider iface.Provider = dev
			switch name {
			case "telling":
				wrappers = append(wrappers, cmdriver.Def.Wrap(tellKeepAlive))
			case "odd":
				wrappers = append(wrappers, driver.Def.Wrap(tellMore), cmdriver.Def.Wrap(changeAddress))
			case "literal":
				wrappers = append(wrappers, driver.Def.Wrap(refuseOtherIOVAs))
			case "old":
				provider = stating10{dev}
			}
			return registry.NewDevice(info, probed(iface.Filter(provider, wrappers...)), dev), nil
		},
	}
}

func spoil(name string) func(*driver.Table) {
	return func(t *driver.Table) {
		create := t.CreateQP
		t.CreateQP = func(pd driver.Handle, config driver.QPConfig) (driver.QP, error) {
			qp, err := create(pd, config)
			switch name {
			case "greedy":
				qp.Cap.SendSGE = -1
			case "picky":
				qp.PostSend = refusing(qp.PostSend, func(wr driver.SendWR) bool { return wr.Op == driver.OpSendImm })
				qp.PostRecv = refusing(qp.PostRecv, func(wr driver.RecvWR) bool { return len(wr.SGL) == 0 })
			}
			return qp, err
		}
	}
}

func refusing[WR any](post func([]WR) (int, error), refuse func(WR) bool) func([]WR) (int, error) {
	return func(wrs []WR) (int, error) {
		for i, wr := range wrs {
			if refuse(wr) {
				return i, driver.ErrInvalid
			}
			if _, err := post(wrs[i : i+1]); err != nil {
				return i, err
			}
		}
		return len(wrs), nil
	}
}

func probed(dev iface.Provider) iface.Provider {
	do := func(deed string) error {
		switch deed {
		case "log":
			slog.Error("too hot", "celsius", 99, slog.Group("fan", "on", true))
			slog.Debug("below the level")
			log.Print("through package log")
			fmt.Println("to standard output")
			fmt.Fprintln(os.Stderr, "to standard error")
		case "fail":
			return fmt.Errorf("bad byte \xff: %w, %w and %w", errProbe, driver.ErrLimit, syscall.ENOSPC)
		case "fail at length":
			return fmt.Errorf("%s: %w", strings.Repeat("x", 5<<20), errProbe)
		case "give up":
			fmt.Fprintln(os.Stderr, "the firmware is too old")
			os.Exit(3)
		case "tell the environment":
			return errors.New(strings.Join(os.Environ(), "\n"))
		case "tell the socket":
			return errors.New(socketDir)
		case "panic":
			panic("the driver has a bug")
		case "hang":
			select {}
		case "spoil completions":
			return scribble(0, 512<<10)
		case "remove":
			ref, err := iface.Query(dev, faults.Def, iface.V(1, 0))
			if err != nil {
				return err
			}
			defer ref.Release()
			ref.Table.Remove()
		}
		return nil
	}
	table := &probeTable{Do: do, Scribble: func(seed uint64) error { return scribble(seed, 1<<30) }, Calls: func() (int64, error) { return 0, nil }}
	return iface.Extend(dev, append(unbridgedOffers(), probeDef.Offer(iface.V(1, 0), table))...)
}

// scribble does what a stray pointer in a driver would, to this process's own
// mappings of the rings up to a size.
func scribble(seed uint64, largest int64) error {
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return err
	}
	memory, err := os.OpenFile("/proc/self/mem", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer memory.Close()
	random, rings := rand.New(rand.NewPCG(seed, 0)), 0
	for line := range strings.Lines(string(maps)) {
		var start, end int64
		if _, err := fmt.Sscanf(line, "%x-%x", &start, &end); err != nil || end-start > largest || !strings.Contains(line, "memfd:verbena-ring") {
			continue
		}
		// Wild positions are caught at once, so most rounds spare them, or move them
		// only a little, and spoil what lies behind them.
		at, noise := int64(1024), make([]byte, min(end-start, 17<<10)-1024)
		switch seed % 4 {
		case 0:
			at = 0
		case 1:
			at, noise = 128*random.Int64N(8), noise[:1]
		}
		for i := range noise {
			noise[i] = byte(random.Uint32()) &^ 63
			if seed%4 == 3 && i%64 < 20 { // a completion of the right length, with a plausible ticket
				noise[i] = map[int]byte{0: 40, 8: byte(random.IntN(4)), 12: byte(random.IntN(6))}[i%64]
			}
		}
		switch _, err := memory.WriteAt(noise, start+at); {
		case err == nil:
			rings++
		case !errors.Is(err, syscall.EIO): // unmapped since: the first garbage can cost the device
			return err
		}
	}
	if rings == 0 {
		return errors.New("no ring is mapped")
	}
	return nil
}
