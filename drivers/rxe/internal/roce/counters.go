package roce

import "github.com/verbena/verbena/verbs/driver"

// counters count what only packets can meet.
type counters struct {
	retransmits, timeouts, probes          uint64
	sequenceNAKsSent, sequenceNAKsReceived uint64
	marks, cnpsSent, cnpsReceived          uint64
	duplicates, outOfSequence, pauses      uint64

	dropNoQP, dropState, dropSource, dropPKey, dropQKey uint64
	dropNoReceive, dropUnreliable, dropResponse         uint64
	dropTooLong                                         uint64
}

// BadKeys returns how many packets had a wrong P_Key, and how many a wrong Q_Key.
func (e *Engine) BadKeys() (pkeys, qkeys uint64) { return e.count.dropPKey, e.count.dropQKey }

// AddCounters adds the engine's counters to sum, by name.
func (e *Engine) AddCounters(sum driver.Counters) {
	c := &e.count
	sum["retransmits"] += c.retransmits
	sum["timeouts"] += c.timeouts
	sum["probes"] += c.probes
	sum["sequence_naks_sent"] += c.sequenceNAKsSent
	sum["sequence_naks_received"] += c.sequenceNAKsReceived
	sum["ecn_marks_received"] += c.marks
	sum["cnps_sent"] += c.cnpsSent
	sum["cnps_received"] += c.cnpsReceived
	sum["tx_pauses"] += c.pauses
	sum["duplicate_requests"] += c.duplicates
	sum["out_of_sequence"] += c.outOfSequence
	sum["drop_no_qp"] += c.dropNoQP
	sum["drop_wrong_state"] += c.dropState
	sum["drop_wrong_source"] += c.dropSource
	sum["drop_bad_pkey"] += c.dropPKey
	sum["drop_bad_qkey"] += c.dropQKey
	sum["drop_no_receive"] += c.dropNoReceive
	sum["drop_too_long"] += c.dropTooLong
	sum["drop_unreliable"] += c.dropUnreliable
	sum["drop_stale_response"] += c.dropResponse
}
