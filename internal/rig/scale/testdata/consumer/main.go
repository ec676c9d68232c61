// Consumer is a program that knows only verbs 1.0. It loads the plugin that its
// argument names, sends a message between two QPs, and prints the version that it got.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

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

func main() {
	ctx := context.Background()
	defer must(plugin.Load(ctx, plugin.Options{}, os.Args[1])).Close()
	dev := must(registry.Open(ctx, "plugin:rxe_user"))
	version := must(iface.Query(dev, driver.Def, iface.V(1, 0))).Version

	hca := must(verbs.Open(dev))
	pd := must(hca.AllocPD())
	cq := must(hca.CreateCQ(verbs.CQConfig{}))
	a, b := must(pd.CreateQP(verbs.QPConfig{SendCQ: cq})), must(pd.CreateQP(verbs.QPConfig{SendCQ: cq}))
	check(a.Connect(b.Endpoint()))
	check(b.Connect(a.Endpoint()))
	mr := must(pd.Alloc(4096, verbs.LocalWrite))
	const message = "from 1.0"
	n := copy(mr.Bytes(), message)
	must(b.PostRecv(verbs.RecvWR{SGL: []verbs.SGE{mr.Slice(n, n)}}))
	must(a.PostSend(verbs.SendWR{Op: verbs.OpSend, SGL: []verbs.SGE{mr.Slice(0, n)}}))
	wcs := make([]verbs.WC, 1)
	for range 2 {
		must(cq.Wait(ctx, wcs))
		check(wcs[0].Err())
	}
	if got := string(mr.Bytes()[n : 2*n]); got != message {
		log.Fatalf("it received %q", got)
	}
	fmt.Println("verbs", version)
}
