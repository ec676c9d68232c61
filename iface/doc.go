// Package iface lets a consumer ask a device for an interface by GUID and
// version, and get a table of functions. It knows nothing of RDMA.
//
// An interface is a struct of functions, each tagged with the version that
// brought it, and a [Def] that ties the struct to a GUID:
//
//	type Table struct {
//		_     struct{} // unkeyed literals do not compile, so the table can grow
//		Read  func() (float64, error) `since:"1.0"`
//		Reset func() error            `since:"1.1,optional"`
//	}
//
//	var Def = iface.Define[Table](guid, "thermometer", iface.V(1, 1))
//
// A driver answers queries with a [Set] of offers, and a consumer calls [Query]:
//
//	device := iface.NewSet(shutdown, Def.Offer(iface.V(1, 0), &Table{Read: read}))
//	ref, err := iface.Query(device, Def, iface.V(1, 0))
//
// A request is met by the same major version and a minor version at least as
// high. Each major version has its own table type and Def, and a device may
// offer several.
package iface
