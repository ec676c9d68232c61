package queue

import "github.com/verbena/verbena/verbs/driver"

// Counters count what happens on either path. A message in shared memory counts as
// the packets that it would have been.
type Counters struct {
	TxPackets, TxBytes, RxPackets, RxBytes uint64
	RNRSent, RNRReceived                   uint64

	retryExceeded, rnrRetryExceeded         uint64
	accessErrors, invalidRequests, overruns uint64
}

// AddTo adds the counters to sum, by name.
func (c *Counters) AddTo(sum driver.Counters) {
	sum["tx_packets"] += c.TxPackets
	sum["tx_bytes"] += c.TxBytes
	sum["rx_packets"] += c.RxPackets
	sum["rx_bytes"] += c.RxBytes
	sum["rnr_naks_sent"] += c.RNRSent
	sum["rnr_naks_received"] += c.RNRReceived
	sum["retry_exceeded"] += c.retryExceeded
	sum["rnr_retry_exceeded"] += c.rnrRetryExceeded
	sum["access_errors"] += c.accessErrors
	sum["invalid_requests"] += c.invalidRequests
	sum["cq_overruns"] += c.overruns
}
