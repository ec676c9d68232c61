package rxe_test

import (
	"encoding/binary"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/xrc"
)

// letterSize is the most that a letter has. A letter is a message whose bytes
// and length follow from its sender and its number, with which it begins.
const letterSize = 10_000

func letter(sender, number int) []byte {
	b := scramble(make([]byte, []int{2, 40, 3000, letterSize}[(sender+number)%4]), byte(sender*31+number))
	b[0] = byte(sender)
	b[1] = byte(number)
	return b
}

// sendLetter uses the sender's own part of h's region.
func sendLetter(t *testing.T, h *host, qp *verbs.QP, sender, number int, srq uint32) {
	size := copy(h.mr.Bytes()[sender*letterSize:], letter(sender, number))
	post(t, qp, verbs.SendWR{Op: verbs.OpSend, SGL: sgl(h.mr, sender*letterSize, size), RemoteSRQ: srq})
	succeeded(t, await(t, qp.SendCQ()))
}

// offer posts the nth buffer of h's region.
func offer(t *testing.T, h *host, srq *verbs.SRQ, n int) {
	_, err := srq.PostRecv(verbs.RecvWR{ID: uint64(n), SGL: sgl(h.mr, n*letterSize, letterSize)})
	require.NoError(t, err)
}

// takeLetter checks the next letter's bytes, and offers its buffer again.
func takeLetter(t *testing.T, h *host, srq *verbs.SRQ, cq *verbs.CQ) (sender, number int) {
	wc := succeeded(t, await(t, cq))
	got := h.mr.Bytes()[wc.ID*letterSize:][:wc.Len]
	sender, number = int(got[0]), int(got[1])
	sameBytes(t, letter(sender, number), got, "a letter")
	offer(t, h, srq, int(wc.ID))
	return sender, number
}

func TestSRQServesQPsOfManyCQs(t *testing.T) {
	const letters, buffers = 60, 8 // fewer buffers than senders, so it runs empty
	onBothPaths(t, func(t *testing.T, options string) {
		a, b := newHost(t, options, manyCQs*letterSize), newHost(t, options, buffers*letterSize)
		srq := must(b.pd.CreateSRQ(verbs.SRQConfig{Depth: buffers}))
		var links []link
		for _, owner := range spread(t, options, a, b, verbs.QPConfig{}) {
			receiver := b.loneQP(verbs.QPConfig{SendCQ: owner.b.SendCQ(), SRQ: srq})
			links = append(links, join(t, options, a.loneQP(verbs.QPConfig{}), receiver))
		}
		for n := range buffers {
			offer(t, b, srq, n)
		}
		concurrently(t, 2*manyCQs, func(t *testing.T, i int) {
			sender, l := i/2, links[i/2]
			for number := range letters {
				if i%2 == 0 {
					sendLetter(t, a, l.a, sender, number, 0)
					continue
				}
				from, got := takeLetter(t, b, srq, l.b.RecvCQ())
				require.Equal(t, [2]int{sender, number}, [2]int{from, got})
			}
		})

		// Every buffer is back, once. The limit counts what all the QPs take.
		require.NoError(t, srq.Modify(verbs.SRQAttr{Limit: 1}, verbs.SRQAttrLimit))
		taken := map[uint64]bool{}
		for sender, l := range links[:buffers] {
			require.Equal(t, 1, must(srq.Query()).Limit)
			sendLetter(t, a, l.a, sender, 0, 0)
			taken[succeeded(t, await(t, l.b.RecvCQ())).ID] = true
		}
		require.Len(t, taken, buffers)
		event := must(b.NextEvent(limited(t)))
		require.Equal(t, verbs.EventSRQLimit, event.Type)
		require.Same(t, srq, event.SRQ)
	})
}

func TestXRCDomainServesSRQsOfManyCQs(t *testing.T) {
	const rounds, buffers = 5, 4
	onBothPaths(t, func(t *testing.T, options string) {
		a, b := newHost(t, options, manyCQs*letterSize), newHost(t, options, manyCQs*buffers*letterSize)
		domain := must(xrc.OpenDomain(b.Context, xrc.DomainConfig{}))
		owners := spread(t, options, a, b, verbs.QPConfig{})
		var srqs []*xrc.SRQ
		var senders []*verbs.QP
		for i, owner := range owners {
			srqs = append(srqs, must(domain.CreateSRQ(b.pd, owner.b.RecvCQ(), verbs.SRQConfig{})))
			for n := range buffers {
				offer(t, b, srqs[i].SRQ, i*buffers+n)
			}
			senders = append(senders, must(xrc.CreateSendQP(a.pd, verbs.QPConfig{SendCQ: owner.a.SendCQ()})))
			connect(t, senders[i], must(domain.CreateRecvQP(verbs.QPConfig{})))
		}
		// Every sender writes to every SRQ in each round.
		concurrently(t, 2*manyCQs, func(t *testing.T, i int) {
			me := i / 2
			var rounded [manyCQs]int
			for number := range rounds * manyCQs {
				if i%2 == 0 {
					sendLetter(t, a, senders[me], me, number, srqs[number%manyCQs].Num())
					continue
				}
				sender, got := takeLetter(t, b, srqs[me].SRQ, owners[me].b.RecvCQ())
				require.Equal(t, rounded[sender]*manyCQs+me, got, "the letter from %d", sender)
				rounded[sender]++
			}
		})
	})
}

// mailbox is a UD QP with a CQ and a region of its own.
type mailbox struct {
	*verbs.QP
	mr *verbs.MR
}

const mailboxDepth, mailboxSlot = 16, verbs.GRHLen + 1000

func newMailboxes(h *host) (boxes []mailbox) {
	for range manyCQs {
		box := mailbox{h.loneQP(verbs.QPConfig{Type: verbs.UD}), must(h.pd.Alloc(mailboxDepth*mailboxSlot, verbs.LocalWrite))}
		for n := range mailboxDepth {
			must(box.PostRecv(verbs.RecvWR{ID: uint64(n), SGL: sgl(box.mr, n*mailboxSlot, mailboxSlot)}))
		}
		boxes = append(boxes, box)
	}
	return boxes
}

func (box mailbox) check(t *testing.T, from *verbs.QP, want []byte) {
	t.Helper()
	wc := succeeded(t, await(t, box.RecvCQ()))
	require.Equal(t, from.Num(), wc.SrcQPN)
	sameBytes(t, want, box.mr.Bytes()[wc.ID*mailboxSlot:][verbs.GRHLen:wc.Len], "a datagram")
}

func datagram(from *verbs.QP, to verbs.Endpoint, payload []byte) verbs.SendWR {
	ah := must(from.PD().CreateAH(from.PathTo(to)))
	return verbs.SendWR{Op: verbs.OpSend, Inline: payload, AH: ah, RemoteQPN: to.QPN, QKey: verbs.DefaultQKey}
}

// Datagrams of one size to one address can leave in one system call, and the
// kernel then hands them all to the socket of the first.
func TestBatchOfDatagramsReachesQPsOfManyCQs(t *testing.T) {
	const each = 4
	orders := map[string]func(n int) (box int){
		"in turn":   func(n int) int { return n % (2 * manyCQs) },
		"in groups": func(n int) int { return n / each },
	}
	onBothPaths(t, func(t *testing.T, options string) {
		for name, order := range orders {
			t.Run(name, func(t *testing.T) {
				a, b := newHost(t, options, 4096), newHost(t, options, 4096)
				boxes := append(newMailboxes(b), newMailboxes(a)...)
				sender := a.loneQP(verbs.QPConfig{Type: verbs.UD, Inline: 200})
				var batch []verbs.SendWR
				for n := range each * len(boxes) {
					batch = append(batch, datagram(sender, boxes[order(n)].Endpoint(), scramble(make([]byte, 200), byte(n))))
				}
				post(t, sender, batch...)
				for n, wr := range batch {
					succeeded(t, await(t, sender.SendCQ()))
					boxes[order(n)].check(t, sender, wr.Inline)
				}
			})
		}
	})
}

// groupOf returns a multicast group on loopback that other tests' devices do not use.
func groupOf(member verbs.Endpoint) verbs.Endpoint {
	address := member.GID.Addr().As4()
	address[0] = 239
	binary.BigEndian.PutUint16(address[2:], binary.BigEndian.Uint16(address[2:])^member.UDPPort)
	return verbs.Endpoint{GID: verbs.GIDFromAddr(netip.AddrFrom4(address)), QPN: verbs.MulticastQPN}
}

func TestMulticastReachesQPsOfManyCQsOnce(t *testing.T) {
	onBothPaths(t, func(t *testing.T, options string) {
		a, b := newHost(t, options, 4096), newHost(t, options, 4096)
		if must(b.QueryDevice()).MaxMulticastGroups == 0 {
			t.Skip("the device has no multicast here")
		}
		boxes := newMailboxes(b)
		group := groupOf(boxes[0].Endpoint())
		for _, box := range boxes {
			require.NoError(t, box.AttachMulticast(group.GID, 0))
		}
		stranger, neighbour := a.loneQP(verbs.QPConfig{Type: verbs.UD}), b.loneQP(verbs.QPConfig{Type: verbs.UD})
		// A second copy would show in place of the next datagram.
		announce := func(from *verbs.QP, text string, members []mailbox) {
			post(t, from, datagram(from, group, []byte(text)))
			succeeded(t, await(t, from.SendCQ()))
			for _, box := range members {
				box.check(t, from, []byte(text))
			}
		}
		announce(stranger, "from another device", boxes)
		announce(neighbour, "from this device", boxes)

		// The first to join leave, one of them by closing.
		gone, members := boxes[1:manyCQs/2], boxes[manyCQs/2:]
		require.NoError(t, boxes[0].Close())
		for _, box := range gone {
			require.NoError(t, box.DetachMulticast(group.GID, 0))
		}
		announce(stranger, "to those who stayed", members)
		for _, box := range boxes[1:] {
			post(t, stranger, datagram(stranger, box.Endpoint(), []byte("to one")))
			box.check(t, stranger, []byte("to one"))
		}
	})
}
