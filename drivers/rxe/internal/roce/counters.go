package roce

import "github.com/verbena/verbena/verbs/driver"

// counters count what the transport did. A run of packets counts as its packets.
type counters struct {
	txPackets, txBytes, rxPackets, rxBytes uint64

	retransmits, timeouts, probes, retryExceeded, rnrRetryExceeded uint64
	rnrSent, rnrReceived, sequenceNAKsSent, sequenceNAKsReceived   uint64
	duplicates, outOfSequence, accessErrors, invalidRequests       uint64

	dropNoQP, dropState, dropSource, dropPKey, dropQKey   uint64
	dropNoReceive, dropUnreliable, dropResponse, overruns uint64
}

// Counters returns the transport's counters by name.
func (e *Engine) Counters() driver.Counters {
	c := &e.count
	return driver.Counters{
		"tx_packets": c.txPackets, "tx_bytes": c.txBytes, "rx_packets": c.rxPackets, "rx_bytes": c.rxBytes,
		"retransmits": c.retransmits, "timeouts": c.timeouts, "probes": c.probes,
		"retry_exceeded": c.retryExceeded, "rnr_retry_exceeded": c.rnrRetryExceeded,
		"rnr_naks_sent": c.rnrSent, "rnr_naks_received": c.rnrReceived,
		"sequence_naks_sent": c.sequenceNAKsSent, "sequence_naks_received": c.sequenceNAKsReceived,
		"duplicate_requests": c.duplicates, "out_of_sequence": c.outOfSequence,
		"access_errors": c.accessErrors, "invalid_requests": c.invalidRequests, "cq_overruns": c.overruns,
		"drop_no_qp": c.dropNoQP, "drop_wrong_state": c.dropState, "drop_wrong_source": c.dropSource,
		"drop_bad_pkey": c.dropPKey, "drop_bad_qkey": c.dropQKey, "drop_no_receive": c.dropNoReceive,
		"drop_unreliable": c.dropUnreliable, "drop_stale_response": c.dropResponse,
	}
}

// BadKeys returns how many packets were dropped for their P_Key and their Q_Key.
func (e *Engine) BadKeys() (pkeys, qkeys uint32) {
	return uint32(e.count.dropPKey), uint32(e.count.dropQKey)
}
