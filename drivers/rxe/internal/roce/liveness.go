package roce

// liveness is what a QP knows of whether its peer lives.
type liveness struct {
	heard bool // a packet has come since this was last cleared
}

// noteSilence is called each time that the QP's timer finds packets in flight and no
// progress, which must be at least about once a second.
func (q *QP) noteSilence() {
	if q.e.Silent != nil {
		q.e.Silent(q)
	}
}

func (q *QP) endLiveness() { q.life = liveness{} }
