package thermal_test

import (
	"fmt"
	"log"

	"example.com/thermal"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/registry"
)

func Example() {
	read := func() (float64, error) { return 61, nil }
	peak := func() (float64, error) { return 75, nil }
	shutdown := func() { fmt.Println("shut down") }
	set := iface.NewSet(shutdown, thermal.Def.Offer(iface.V(1, 1), &thermal.Table{Read: read, Peak: peak}))
	device := registry.NewDevice(registry.Info{Name: "board0"}, set, set)
	defer device.Close()

	ref, err := iface.Query(device, thermal.Def, iface.V(1, 0))
	if err != nil {
		log.Fatal(err)
	}
	defer ref.Release()
	fmt.Println(ref.Table.Read())
	if ref.Has("Peak") {
		fmt.Println(ref.Table.Peak())
	}
	// Output:
	// 61 <nil>
	// 75 <nil>
	// shut down
}
