package iface_test

import (
	"fmt"
	"log"

	"github.com/google/uuid"

	"github.com/verbena/verbena/iface"
)

type Fan struct {
	_     struct{}
	Speed func() (int, error) `since:"1.0"`
	Stop  func() error        `since:"1.1"`
}

var FanDef = iface.Define[Fan](uuid.MustParse("0e6f1f0c-5b0a-4c57-8a39-c1a7d2b4e6f8"), "fan", iface.V(1, 1))

// A driver that was written for 1.0 serves a consumer that knows 1.1.
func ExampleQuery() {
	speed := func() (int, error) { return 1200, nil }
	device := iface.NewSet(nil, FanDef.Offer(iface.V(1, 0), &Fan{Speed: speed}))
	defer device.Close()

	fan, err := iface.Query(device, FanDef, iface.V(1, 0))
	if err != nil {
		log.Fatal(err)
	}
	defer fan.Release()
	fmt.Println(fan.Table.Speed())
	fmt.Println(fan.Table.Stop())

	_, err = iface.Query(device, FanDef, iface.V(1, 1))
	fmt.Println(err)
	// Output:
	// 1200 <nil>
	// fan.Stop needs version 1.1 and the driver has 1.0: unsupported operation
	// iface: query fan 1.1: interface version not offered: 1.1 is needed and the device offers 1.0
}

// A vendor adds an interface of its own to a device that another driver opened.
func ExampleExtend() {
	var device iface.Provider = iface.NewSet(nil)
	speed := func() (int, error) { return 1200, nil }

	device = iface.Extend(device, FanDef.Offer(iface.V(1, 0), &Fan{Speed: speed}))

	for _, h := range device.Interfaces() {
		fmt.Println(h.Name, h.Version)
	}
	// Output: fan 1.0
}
