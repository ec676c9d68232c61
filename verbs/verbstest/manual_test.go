package verbstest_test

// The manual quotes these tests. An Example has no testing.T to give NewPair.

import (
	"errors"
	"testing"
	"time"

	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/verbstest"
)

func TestAWriteSurvivesLoss(t *testing.T) {
	p := verbstest.NewPair(t)
	p.B.DropNext(2)
	if _, err := p.A.QP.PostSend(verbs.SendWR{Op: verbs.OpWrite, Inline: []byte("hello"), Remote: p.B.MR.Remote()}); err != nil {
		t.Fatal(err)
	}
	if err := p.A.Next().Err(); err != nil || string(p.B.MR.Bytes()[:5]) != "hello" {
		t.Fatalf("the write did not arrive: %v", err)
	}
}

func TestAPartitionIsNoticedQuickly(t *testing.T) {
	p := verbstest.Config{
		Options: "path=udp,mtu=1024",
		Connect: []verbs.ConnectOption{verbs.WithACKTimeout(10 * time.Millisecond), verbs.WithRetries(1)},
	}.NewPair(t)
	p.Partition()
	if _, err := p.A.QP.PostSend(verbs.SendWR{Op: verbs.OpSend}); err != nil {
		t.Fatal(err)
	}
	if err := p.A.Next().Err(); !errors.Is(err, verbs.StatusRetryExceeded) {
		t.Fatalf("the send ended with %v", err)
	}
}
