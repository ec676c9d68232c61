package mad_test

import (
	"context"
	"fmt"
	"log"

	_ "github.com/verbena/verbena/drivers/rxe"
	_ "github.com/verbena/verbena/drivers/umad"
	"github.com/verbena/verbena/mad"
	"github.com/verbena/verbena/registry"
)

func check[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// Read a port's counters. Here the userspace device asks itself.
func Example() {
	ctx := context.Background()
	dev := check(registry.Open(ctx, "rxe:"))
	defer dev.Close()
	port := check(mad.Open(dev, 0, mad.Options{}))
	defer port.Close()
	perf := check(port.Bind(mad.ClassPerformance, 1))

	counters := mad.PortCountersExtended{PortSelect: 1}
	err := perf.Get(ctx, mad.ToPort(check(port.Query())), 0, &counters)
	fmt.Println(counters.RcvPackets > 0, counters.RcvErrors, err)
	// Output: true 0 <nil>
}

func ExampleQueryPorts() {
	dev := check(registry.Open(context.Background(), "rxe:"))
	defer dev.Close()
	for _, p := range check(mad.QueryPorts(dev)) {
		fmt.Println(p.Number, p.State, p.LinkLayer)
	}
	// Output: 1 Active Ethernet
}

// Read port 3 of the node that is two hops away. This needs an InfiniBand port.
func ExampleAgent_Get() {
	ctx := context.Background()
	dev, err := registry.Open(ctx, "umad:mlx5_0") // with drivers/umad imported
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()
	port, err := mad.Open(dev, 0, mad.Options{}) // a port's GUID, or 0 for the first active one
	if err != nil {
		log.Fatal(err)
	}
	defer port.Close()
	smp, err := port.Bind(mad.ClassSubnet, 1)
	if err != nil {
		log.Fatal(err)
	}
	var info mad.PortInfo
	if err := smp.Get(ctx, mad.ToRoute(1, 17), 3, &info); err != nil { // port 3, two hops away
		log.Fatal(err)
	}
	fmt.Println(info.State, info.LinkWidthActive)
}

// Each slot of a batch has its own outcome.
func ExampleAgent_Batch() {
	ctx := context.Background()
	dev := check(registry.Open(ctx, "rxe:"))
	defer dev.Close()
	port := check(mad.Open(dev, 0, mad.Options{}))
	defer port.Close()
	perf, self := check(port.Bind(mad.ClassPerformance, 1)), mad.ToPort(check(port.Query()))

	results := check(perf.Batch(ctx, []*mad.MAD{
		check(mad.NewRequest(self, mad.MethodGet, 0, &mad.PortCounters{PortSelect: 1})),
		check(mad.NewRequest(self, mad.MethodGet, 0, &mad.PortCounters{PortSelect: 7})),
	}))
	for _, r := range results {
		fmt.Println(r.Err, r.Answer.Status)
	}
	// Output:
	// <nil> status 0x0000
	// <nil> status 0x001c (invalid value in the attribute or its modifier)
}

// Answer the requests of a vendor class.
func ExampleWithMethods() {
	const class, oui, attr = 0x30, 0x025642, 0xff00
	ctx := context.Background()
	dev := check(registry.Open(ctx, "rxe:"))
	defer dev.Close()
	port := check(mad.Open(dev, 0, mad.Options{}))
	defer port.Close()

	server, err := port.Bind(class, 1, mad.WithOUI(oui), mad.WithMethods(mad.MethodGet))
	if err != nil {
		log.Fatal(err)
	}
	server.Handle(attr, func(request *mad.MAD) {
		if err := server.Reply(request, 0, make([]byte, request.Modifier)); err != nil {
			log.Print(err)
		}
	})

	client := check(port.Bind(class, 1, mad.WithOUI(oui)))
	answer := check(client.Do(ctx, &mad.MAD{Peer: mad.ToPort(check(port.Query())), Method: mad.MethodGet, Attr: attr, Modifier: 5000}))
	fmt.Println(len(answer.Data), "bytes")
	// Output: 5000 bytes
}

// Ask the subnet manager for every switch. This needs an InfiniBand port.
func ExampleGetTable() {
	ctx := context.Background()
	dev := check(registry.Open(ctx, "umad:"))
	defer dev.Close()
	port := check(mad.Open(dev, 0, mad.Options{}))
	defer port.Close()
	sa := check(port.Bind(mad.ClassSubnetAdmin, 2))

	like := mad.NodeRecord{Info: mad.NodeInfo{Type: mad.NodeSwitch}}
	for _, r := range check(mad.GetTable(ctx, sa, mad.ToSM(check(port.Query())), like, mad.NodeRecordType)) {
		fmt.Printf("%d %v %q\n", r.LID, r.Info.NodeGUID, r.Description)
	}
}
