package thermal_test

import (
	"errors"
	"strings"
	"testing"

	"example.com/thermal"
	_ "example.com/thermal/acme"
	"example.com/thermal/release10"
	"example.com/thermal/thermal2"

	"github.com/verbena/verbena/filter"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/registry"
)

func open(t *testing.T, name string) *registry.Device {
	t.Helper()
	dev, err := registry.Open(t.Context(), name)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = dev.Close() })
	return dev
}

func query[T any](t *testing.T, p iface.Provider, def iface.Def[T], want iface.Version) *iface.Ref[T] {
	t.Helper()
	ref, err := iface.Query(p, def, want)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(ref.Release)
	return ref
}

func expect(t *testing.T, want float64, read func() (float64, error)) {
	t.Helper()
	if got, err := read(); got != want || err != nil {
		t.Errorf("read %v, %v; want %v", got, err, want)
	}
}

func TestOldConsumerRunsOnNewDriver(t *testing.T) {
	ref := query(t, open(t, "acme:gen2"), release10.Def, iface.V(1, 0))
	if ref.Version != iface.V(1, 1) {
		t.Errorf("the driver offers %v, want 1.1", ref.Version)
	}
	expect(t, 61, ref.Table.Read)
}

func TestNewConsumerIsRefusedByOldDriver(t *testing.T) {
	_, err := iface.Query(open(t, "acme:gen1"), thermal.Def, iface.V(1, 1))
	if !errors.Is(err, iface.ErrVersion) || !strings.Contains(err.Error(), "1.1 is needed and the device offers 1.0") {
		t.Errorf("got %v, want ErrVersion naming both versions", err)
	}
}

func TestNewConsumerMayAskForLess(t *testing.T) {
	ref := query(t, open(t, "acme:gen1"), thermal.Def, iface.V(1, 0))
	expect(t, 61, ref.Table.Read)
	if _, err := ref.Table.Peak(); ref.Has("Peak") || !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("Peak on a 1.0 driver: Has is %v and the error is %v", ref.Has("Peak"), err)
	}
}

func TestOneDeviceServesTwoMajors(t *testing.T) {
	dev := open(t, "acme:gen3")
	one, two := query(t, dev, thermal.Def, iface.V(1, 1)), query(t, dev, thermal2.Def, iface.V(2, 0))
	// Each sees what the other did to the same sensors.
	expect(t, 61, one.Table.Read)
	expect(t, 62, func() (float64, error) { return two.Table.Read("asic") })
	expect(t, 62, one.Table.Peak)

	if _, err := iface.Query(open(t, "acme:gen2"), thermal2.Def, iface.V(2, 0)); !errors.Is(err, iface.ErrVersion) {
		t.Errorf("major 2 of a device without it: got %v, want ErrVersion", err)
	}
}

func TestFiltersCoverIt(t *testing.T) {
	counter := filter.Count(open(t, "acme:gen3"))
	expect(t, 61, query(t, counter, release10.Def, iface.V(1, 0)).Table.Read)
	_, _ = query(t, counter, thermal2.Def, iface.V(2, 0)).Table.Read("no such sensor")
	if got := counter.Counts()["thermal.Read"]; got.Calls != 2 || got.Errors != 1 {
		t.Errorf("counted %+v, want 2 calls and 1 error", got)
	}
}
