// Package umad offers the mad interface of a kernel device through its
// /dev/infiniband/umadN files. It works for any HCA, and needs no verbs driver.
//
//	if offer, ok := umad.Offer(dev); ok {
//		offers = append(offers, offer)
//	}
//
// Each binding opens the port's file for itself, so an offer holds nothing. The
// kernel's own retries and RMPP stay off: package mad does both.
package umad
