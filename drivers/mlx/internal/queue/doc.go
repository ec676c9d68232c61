// Package queue is the data path of an mlx5 device: the rings that the driver
// shares with it, and the doorbells. It makes no system call, and works on
// whatever memory it is given, on amd64 and arm64.
//
//	shape, err := limits.SendShape(driver.RC, size)
//	sq := queue.NewSend(queue.SendConfig{Shape: shape, Ring: ring, Record: record, Register: register, ...})
//	cq := queue.NewCompletion(entries, cqRecord, &owners)
//	index, err := owners.Add(&queue.Owner{Send: sq}) // the device puts index in each CQE
//	n, err := sq.Post(wrs)
//	n, err = cq.Poll(wcs)
//
// Everything in a ring is big-endian. A WQE is a run of 16-byte segments, and
// on a send queue starts on a 64-byte basic block. Bytes that the device ignores
// keep what they held before, as they do under libmlx5, whose bytes are the only
// ones known to work on a card.
//
// The driver reads nothing back from a work queue, and checks each CQE against
// its own account of what is outstanding.
package queue
