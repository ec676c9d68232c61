// Grown is a program of today that meets released drivers: examples/loopback, which
// is linked in, and the plugins in the directory that its argument names. It prints a
// line for each thing that went as it must.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	_ "example.com/loopback"
	"example.com/thermal"
	"example.com/thermal/thermal2"
	_ "example.com/thermal/thermalbridge"

	cm "github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/plugin"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[V any](value V, err error) V {
	check(err)
	return value
}

func errorOf[V any](_ V, err error) error { return err }

func expect(what string, err, want error) {
	if !errors.Is(err, want) {
		log.Fatalf("%s: got %v, not %v", what, err, want)
	}
	fmt.Printf("ok %s: %v\n", what, err)
}

func main() {
	ctx := context.Background()
	defer must(plugin.Load(ctx, plugin.Options{}, os.Args[1])).Close()
	for _, name := range []string{"loopback:", "plugin:loopback:", "plugin:rxe:rxe_user"} {
		askForVerbs11(name, must(registry.Open(ctx, name)))
	}
	expect("cm 1.1", errorOf(iface.Query(must(registry.Open(ctx, "plugin:rxe:rxe_user")), cm.Def, iface.V(1, 1))), iface.ErrVersion)

	// The plugin's bridge of this interface was written by hand, and ours is derived.
	gen1 := must(iface.Query(must(registry.Open(ctx, "plugin:acme:gen1")), thermal.Def, iface.V(1, 0))).Table
	expect("a call of thermal 1.1", errorOf(gen1.Peak()), errors.ErrUnsupported)
	gen3 := must(iface.Query(must(registry.Open(ctx, "plugin:acme:gen3")), thermal2.Def, iface.V(2, 0))).Table
	if celsius := must(gen3.Read(must(gen3.Sensors())[1])); celsius != 41 {
		log.Fatalf("the second sensor reads %v", celsius)
	}
	expect("text that it would misread", errorOf(gen3.Read("\xff")), errors.ErrUnsupported)
}

func askForVerbs11(name string, dev *registry.Device) {
	expect(name+" verbs 1.1", errorOf(iface.Query(dev, driver.Def, iface.V(1, 1))), iface.ErrVersion)
	hca := must(verbs.Open(dev))
	attr := must(hca.QueryDevice())
	if attr.NUMANode != -1 {
		log.Fatalf("%s is on NUMA node %d, which it cannot have said", name, attr.NUMANode)
	}
	pd := must(hca.AllocPD())
	qp := must(pd.CreateQP(verbs.QPConfig{SendCQ: must(hca.CreateCQ(verbs.CQConfig{}))}))
	check(qp.Connect(qp.Endpoint()))
	mr := must(pd.Alloc(4096, verbs.LocalWrite|verbs.RemoteWrite|verbs.WindowBind))
	expect(name+" atomic write", errorOf(qp.PostSend(verbs.SendWR{Op: verbs.OpAtomicWrite, Remote: mr.Remote()})), errors.ErrUnsupported)
	if attr.MaxMW > 0 {
		bind := &verbs.Bind{Window: must(pd.AllocMW(verbs.MWType2)), Region: mr, Length: 8, Key: new(uint8(7))}
		expect(name+" the caller's key", errorOf(qp.PostSend(verbs.SendWR{Op: verbs.OpBindMW, Bind: bind})), errors.ErrUnsupported)
	}
}
