package thermal_test

import (
	"errors"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/thermal"
	"example.com/thermal/thermal2"
	_ "example.com/thermal/thermalbridge"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin"
)

func TestThroughAPlugin(t *testing.T) {
	dir := t.TempDir()
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", dir, "./cmd/verbena-driver-acme").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	host, err := plugin.Load(t.Context(), plugin.Options{Timeout: time.Minute}, dir)
	if err != nil {
		t.Fatal(err)
	}
	defer host.Close()

	// A driver of 1.0 is still one beyond the boundary.
	gen1 := open(t, "plugin:gen1")
	old := query(t, gen1, thermal.Def, iface.V(1, 0))
	if celsius, err := old.Table.Read(); celsius != 61 || err != nil || old.Version != iface.V(1, 0) {
		t.Errorf("gen1 has version %v and reads %v, %v", old.Version, celsius, err)
	}
	if _, err := old.Table.Peak(); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("Peak of gen1: %v", err)
	}
	if _, err := iface.Query(gen1, thermal.Def, iface.V(1, 1)); !errors.Is(err, iface.ErrVersion) {
		t.Errorf("querying gen1 for 1.1: %v", err)
	}

	// Both major versions of one device reach the same sensors.
	gen3 := open(t, "plugin:gen3")
	v1, v2 := query(t, gen3, thermal.Def, iface.V(1, 1)).Table, query(t, gen3, thermal2.Def, iface.V(2, 0)).Table
	if names, err := v2.Sensors(); !slices.Equal(names, []string{"asic", "optics"}) || err != nil {
		t.Errorf("Sensors: %v, %v", names, err)
	}
	if celsius, err := v2.Read("optics"); celsius != 41 || err != nil {
		t.Errorf("Read: %v, %v", celsius, err)
	}
	if celsius, err := v1.Peak(); celsius != 41 || err != nil {
		t.Errorf("Peak: %v, %v", celsius, err)
	}
	if _, err := v2.Read("fan"); err == nil || !strings.Contains(err.Error(), `no sensor "fan"`) {
		t.Errorf("reading a sensor that is not there: %v", err)
	}

	pid := host.Processes()[0].PID
	if pid == 0 {
		t.Fatal("the plugin has ended")
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	if _, err := v1.Read(); !errors.Is(err, iface.ErrRemoved) {
		t.Errorf("Read after the plugin's death: %v", err)
	}
}
