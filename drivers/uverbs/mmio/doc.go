// Package mmio has the barriers and stores with which a driver talks to a
// device, on amd64 and arm64.
//
// They are in assembly because Go offers nothing that fits: an atomic store is
// an exchange on amd64, which reads the register, and the compiler may drop,
// split or merge plain stores.
//
//	*wqe = request
//	mmio.Publish32(&ring.tail, next) // the device may now read the request
//	mmio.Store32(doorbell, value)
package mmio
