// Package softroce holds what is true of the kernel's rdma_rxe whichever driver
// reaches it: what it can do, and the departures from the specification that can
// be mended from outside. The others are listed in drivers/rxe/waivers.
package softroce
