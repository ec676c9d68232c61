// Package memprobe tells whether a device may be given memory that the caller
// mapped. It refuses what Linux refuses when it pins a region (ib_umem_get), so
// that a device in userspace fails at registration, as an adapter does:
//
//	if err := memprobe.Check(mem, access&driver.LocalWrite != 0); err != nil {
//		return err // errors.Is(err, syscall.EFAULT)
//	}
//
// Nothing is pinned, so memory that passed can still be unmapped, protected or
// truncated later.
package memprobe
