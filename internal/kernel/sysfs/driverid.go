package sysfs

// Two of the kernel's RDMA_DRIVER_ numbers.
const (
	driverMLX5 = 1
	driverRXE  = 14
)

// DriverID returns the RDMA_DRIVER_ number of the device's kernel driver. Only
// netlink tells it, from Linux 5.3 on. Devices of rdma_rxe and mlx5_ib are also
// recognized without.
func (d Device) DriverID() (id uint32, ok bool) {
	switch {
	case d.IsRXE():
		return driverRXE, true
	case d.IsMLX5():
		return driverMLX5, true
	}
	return d.askDriverID()
}
