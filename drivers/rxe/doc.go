// Package rxe is Soft-RoCE. Importing it registers the driver "rxe", which
// offers a RoCE v2 device in userspace and the kernel's rdma_rxe devices.
//
//	import _ "github.com/verbena/verbena/drivers/rxe"
//
//	dev, err := registry.Open(ctx, "rxe:addr=192.0.2.1")
//
// The userspace device needs no root, module or cgo. It is listed as "rxe_user",
// "rxe:" opens it too, and each opening is a new device. Its options are:
//
//	addr=IP       its address; the default is a free one on loopback
//	port=N        its UDP port; the default is 4791, 0 is any, and auto is 4791
//	              if that can be had, and otherwise any
//	mtu=BYTES     256 to 4096; the default is what the interface carries
//	path=udp      never use shared memory to a device on this host
//	segment=off   send each packet by itself; segment=on sends batches even where
//	              a NIC splits them, and must number their IPv4 IDs as Linux does
//	pcap=FILE     write the traffic to FILE, for Wireshark; implies path=udp
//	rcvbuf=BYTES  the socket's receive buffer; the default is 8 MiB or the
//	              system's limit
//	loss=SHARE    drop that share of the packets that arrive, from 0 to 1
//	seed=N        the seed for loss
package rxe
